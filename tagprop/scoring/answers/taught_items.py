"""What a taught tag takes from inside its images: the regions of its examples, or a person's face."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tagprop.catalog.image_sets import union
from tagprop.compiled import Array, Ids, Mask
from tagprop.model.regions import Regions, rotated
from tagprop.scoring import tag_names
from tagprop.scoring.faces.fitting import MAX_EXAMPLES, is_a_thing, named_faces
from tagprop.scoring.faces.known import KnownPeople, faces_of, open_people, stored_faces
from tagprop.scoring.neighbour_search import Read
from tagprop.scoring.pictures import regions_of
from tagprop.scoring.similarity.images import ImageSimilarity
from tagprop.store.artifacts.examples import BoxesByImage, People, boxes_at
from tagprop.store.manifest import FACES
from tagprop.store.snapshot import Snapshot

MAX_SEARCHED = 131_072  # Until the next run, a new person is looked for in so many images.
NEW_TAG = -1  # The id of a tag that does not exist yet.
_N_BEST = 4096
# What the best region's z-score adds to a logit with many examples, without boxes and with them.
_SLOPE, _SLOPE_WITH_BOXES, _HALVING_EXAMPLES = 0.5, 1.5, 2
_MAX_REGION_EXAMPLES = 50


@dataclass(frozen=True)
class RegionTerm:
    """It is added to a tag's prior logits. An accepted image is scored without its own region."""

    similarity: ImageSimilarity
    direction: Array
    offset: float
    slope: float
    accepted_ids: Ids
    of_accepted: Array  # Their z-scores.

    @classmethod
    def fit(
        cls, similarity: ImageSimilarity, ids: Ids, boxes: BoxesByImage, name: Array | None, name_trust: float
    ) -> "RegionTerm | None":
        """`ids` are the accepted images, and `name` is the direction of the tag's name."""
        if not (len(ids) and (space := tag_names.region_space(similarity.snapshot))):
            return None
        ids = np.sort(
            ids[np.argsort(np.isnan(boxes_at(boxes, ids)[:, 0]), kind="stable")[:_MAX_REGION_EXAMPLES]]
        )
        regions, its_boxes = cls._regions(similarity, similarity.reading(ids)), boxes_at(boxes, ids)
        by_name = np.zeros_like(space.mean) if name is None else rotated(name)
        picks = space.picks(regions, its_boxes, by_name, name_trust)
        directions, offsets = space.standardised(np.vstack([picks.sum(axis=0) - picks, picks.sum(axis=0)]).T)
        of_accepted = regions.best(directions[:, :-1]).diagonal() + offsets[:-1]
        n_boxes = np.isfinite(its_boxes[:, 0]).sum()
        without_boxes = _SLOPE * tag_names.stored_scene_weight(similarity.snapshot) * (len(ids) - n_boxes)
        slope = (without_boxes + _SLOPE_WITH_BOXES * n_boxes) / (len(ids) + _HALVING_EXAMPLES)
        return cls(similarity, directions[:, -1], float(offsets[-1]), float(slope), ids, of_accepted)

    def at(self, ids: Ids) -> Array:
        z_scores = self.similarity.all_regions(ids).best(self.direction) + self.offset
        z_scores[np.searchsorted(ids, self.accepted_ids)] = self.of_accepted
        return self.slope * z_scores

    def of_images(self, read: Read) -> Array:
        return self.slope * (self._regions(self.similarity, read).best(self.direction) + self.offset)

    @staticmethod
    def _regions(similarity: ImageSimilarity, read: Read) -> Regions:
        regions = regions_of(similarity.snapshot.manifest, read)
        assert regions
        return regions


@dataclass(frozen=True)
class FacePrior:
    """The logits of a tag that names a person. Its methods are those of `ModelPrior`."""

    snapshot: Snapshot
    people: KnownPeople  # With the taught person.
    tag_id: int

    @classmethod
    def learn(
        cls,
        snapshot: Snapshot,
        tag_id: int,
        tag: str,
        answers: tuple[Ids, Ids, BoxesByImage],
        name_support: float,
    ) -> "FacePrior | None":
        """Give None unless the tag names a person. `answers` has the accepted and rejected ids, and boxes."""
        if not (snapshot.manifest.item(FACES) and (people := open_people(snapshot))):
            return None
        accepted, rejected, boxes = answers
        earlier = people.by_tag.get(tag_id)
        if earlier:  # The run's examples stay, each with the face that it chose.
            of_run = np.setdiff1d(earlier.ids, rejected)
            chosen = {
                one: people.where(stored_faces(snapshot, of_run[of_run == one]), tag_id).box
                for one in of_run.tolist()
            }
            accepted, boxes = (
                union(of_run, accepted),
                {**{one: box for one, box in chosen.items() if box}, **boxes},
            )
        accepted = np.sort(
            accepted[np.argsort(np.isnan(boxes_at(boxes, accepted)[:, 0]), kind="stable")[: 2 * MAX_EXAMPLES]]
        )
        named = named_faces(stored_faces(snapshot, union(accepted, rejected)), accepted, boxes, rejected)
        if not earlier and is_a_thing(tag, named, name_support):
            return None
        others = [person for other_id, person in people.by_tag.items() if other_id != tag_id]
        person, is_ambiguous = people.learner.learn(named, others)
        if person := person or earlier:
            return cls(snapshot, people.with_person(tag_id, person), tag_id)
        return (
            cls(snapshot, people, tag_id)
            if is_ambiguous or tag_id in snapshot[People].summary.unclear
            else None
        )

    def best_ids(self) -> Ids:
        ids = self.snapshot.catalog.sample("true", MAX_SEARCHED)
        logits = self.at(ids)[0]
        return ids[np.argpartition(-logits, min(_N_BEST, len(ids) - 1))[:_N_BEST]]

    def at(self, ids: Ids) -> tuple[Array, Mask]:
        reader = self.snapshot.descriptors()
        by_chunk = [self._logits(partial(reader.read, chunk), chunk) for chunk in reader.in_chunks(ids)]
        logits = np.concatenate([np.empty(0), *by_chunk])
        return logits, logits >= 0

    def of_images(self, read: Read, model_logits: Array) -> Array:
        return self._logits(read, np.full(len(model_logits), -1))

    def _logits(self, read: Read, ids: Ids) -> Array:
        return self.people.logits(faces_of(self.snapshot.manifest, read, ids), len(ids), [self.tag_id])[:, 0]
