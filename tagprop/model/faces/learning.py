"""Finding which face a name means, from photos that have the name and may show several people."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array, Ids, Mask
from tagprop.model.boxes import overlap
from tagprop.model.faces.people import USUAL_LEVEL, Person, face_logits, similarities, strangers_spread
from tagprop.model.faces.space import Faces, FaceSpace

# The examples of a tag that is no person stand out less from other faces. Among several faces on each photo,
# some are alike by chance.
_MIN_LEVEL, _MIN_LEVEL_ALONE, _MAX_FACES_ALONE = 3.0, 2.0, 1.5
_MIN_COVERAGE = 0.6  # So many of a person's photos show their face.
_FACE_BOX = 0.4  # A box that overlaps a face so far was drawn around it.
_FAINT = 1.0  # A face with a lower z-score is not the person's, who may be turned away in that photo.
_RIVAL_LEVEL = 0.7  # Another face recurs as well, if it reaches this fraction of the level.
_WHITENING_GAIN = 1.25  # A weaker whitening must do so much better, as a few examples judge it roughly.
_SAME_PHOTO = 0.97  # A cosine. Copies and bursts do not show how much a person's faces differ.
_ROUNDS = 3


class Named(NamedTuple):
    """The faces of the photos that have one tag."""

    faces: Faces
    boxes: Array  # Photos × 4: the owner's box for the tag, on each photo.
    rejected: Faces  # Those of the photos on which the tag was rejected.

    @property
    def overlaps(self) -> Array:
        return overlap(self.faces.records["box"], self.boxes[self.faces.images])

    @property
    def has_face_boxes(self) -> bool:
        """Whether most of the owner's boxes are around faces."""
        n_on_faces = len(np.unique(self.faces.images[self.overlaps > _FACE_BOX]))
        return 2 * n_on_faces > np.isfinite(self.boxes[:, 0]).sum()


class Learnt(NamedTuple):
    person: Person | None
    is_ambiguous: bool = False  # Two people are on all the photos, so the name may be either's.


class Learner:
    def __init__(self, space: FaceSpace, sample: Faces) -> None:
        self.space, self.sample, self.sample_points = space, sample, space.points(sample)

    def learn(self, named: Named, known: Sequence[Person]) -> Learnt:
        """Learn the person whom a tag names, if it names one. The faces of `known` people are not theirs."""
        faces, points, overlaps = named.faces, self.space.points(named.faces), named.overlaps
        has_box = np.isfinite(named.boxes[faces.images, 0])
        is_marked = has_box & (overlaps > 0) & _best_of_each_photo(overlaps, faces.images)
        is_free = ~has_box | is_marked
        if known and len(is_free):
            is_free &= is_marked | (face_logits(known, points, faces.ids).max(axis=1) < 0)
        person, chosen = self._recurring(faces, points, is_free, is_marked)
        if person is None:
            return Learnt(None)
        if not named.has_face_boxes:
            is_alone = len(faces.ids) <= _MAX_FACES_ALONE * len(named.boxes)
            # To leave out the faces that fit least raises any tag's level.
            level = person.level * len(chosen) / len(np.unique(faces.images))
            is_frequent = len(chosen) >= max(2, _MIN_COVERAGE * len(named.boxes))
            if level < (_MIN_LEVEL_ALONE if is_alone else _MIN_LEVEL) or not is_frequent:
                return Learnt(None)
            is_free[chosen] = False
            other, its_faces = self._recurring(faces, points, is_free, is_marked & False)
            if (
                other
                and len(its_faces) >= len(chosen)
                and other.level > max(_RIVAL_LEVEL * person.level, _MIN_LEVEL)
            ):
                return Learnt(None, is_ambiguous=True)
        level = ((len(chosen) - 1) * person.level + USUAL_LEVEL) / len(chosen)  # As if of one more example.
        return Learnt(self._with_rejected(person._replace(level=level), named.rejected))

    def _recurring(
        self, faces: Faces, points: Array, is_free: Mask, is_marked: Mask
    ) -> tuple[Person | None, Array]:
        """The free face that recurs among some photos, as a person and as positions among the faces."""
        best: tuple[Person | None, Array] = None, np.empty(0, int)
        free = np.flatnonzero(is_free)
        for whitening, its_points in enumerate(points if len(free) else ()):
            chosen = free[_likeliest(its_points[free], faces.images[free], is_marked[free])]
            if person := self._person(whitening, its_points[chosen], faces.take(chosen)):
                z_scores = person.z_scores(points[:, chosen], faces.ids[chosen])
                chosen = chosen[is_marked[chosen] | (z_scores > _FAINT) | (len(chosen) == 1)]
                person = (
                    self._person(whitening, its_points[chosen], faces.take(chosen)) if len(chosen) else None
                )
            if person and (not best[0] or person.level > _WHITENING_GAIN * max(best[0].level, 0)):
                best = person, chosen
        return best

    def _person(self, whitening: int, points: Array, faces: Faces) -> Person | None:
        others = ~np.isin(self.sample.ids, faces.ids)
        of_sample = similarities(
            self.sample_points[whitening, others], self.sample.ids[others], points, faces.ids
        )
        vectors = faces.records["vector"].astype(np.float32)
        shots = (vectors @ vectors.T > _SAME_PHOTO).argmax(axis=1)  # The first face that each is a copy of.
        own = float(np.median(similarities(points, shots, points, shots)))
        if not (usual := strangers_spread(of_sample, own)):
            return None
        level = (own - usual[0]) / usual[1]
        return Person(whitening, points, faces.ids, *usual, float(np.nan_to_num(level)), points[:0])

    def _with_rejected(self, person: Person, rejected: Faces) -> Person:
        """Of each rejected photo, the face that was mistaken for the person's speaks against others."""
        points = self.space.points(rejected)
        is_mistaken = _best_of_each_photo(person.z_scores(points, rejected.ids), rejected.images)
        return person._replace(rejected=points[person.whitening, is_mistaken])


def _likeliest(points: Array, images: Ids, is_marked: Mask) -> Array:
    """One face of each photo, so that they are alike. It starts from the marked faces, if there are any."""
    products = np.where(images[:, None] == images, 0, points @ points.T)
    by_photo = np.maximum.reduceat(products, np.unique(images, return_index=True)[1], axis=1)
    is_chosen = is_marked if is_marked.any() else np.arange(len(images)) == by_photo.sum(axis=1).argmax()
    for _ in range(_ROUNDS):
        # The first face has no other to be like yet, and must not lose its place for that.
        is_chosen = _best_of_each_photo(products @ is_chosen + 1e-9 * is_chosen, images)
    return np.flatnonzero(is_chosen)


def _best_of_each_photo(scores: Array, images: Ids) -> Mask:
    is_best = np.zeros(len(scores), bool)
    is_best[np.lexsort((-scores, images))[np.unique(images, return_index=True)[1]]] = True
    return is_best
