"""Learning which tags name people, and which faces they mean."""

from collections.abc import Mapping
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model.faces.learning import Named
from tagprop.model.faces.people import Person
from tagprop.model.faces.space import Faces, FaceSpace
from tagprop.model.probability.curves import SUPPORTED
from tagprop.scoring import tag_names
from tagprop.scoring.faces.known import KnownPeople, stored_faces
from tagprop.scoring.faces.words import is_ordinary_word
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.examples import Boxes, BoxesByImage, People, PeopleSummary, boxes_at
from tagprop.store.artifacts.model import TagNames
from tagprop.store.manifest import FACES
from tagprop.store.snapshot import Snapshot

MAX_EXAMPLES, MAX_TAGS = 30, 2000
SAMPLE_FACES = 1024
_ANSWERS = "SELECT id, tag_id, example, rejected FROM labels JOIN images USING (id) WHERE NOT test"
_REJECTIONS = f"""
    SELECT tag_id, min_by(id, hash_prefix, {MAX_EXAMPLES}) AS ids
    FROM labels JOIN images USING (id) WHERE rejected AND NOT test GROUP BY tag_id
"""


def learn_people(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """The snapshot with its people, where it has faces."""
    manifest, catalog = snapshot.manifest, snapshot.catalog
    if not manifest.item(FACES) or People in snapshot:
        return snapshot
    sampled = tag_names.sample_ids(catalog)
    inputs = manifest.item_hashes(FACES), catalog.fingerprint(_ANSWERS), tag_names.sample_key(catalog)
    people = snapshot.store.artifact_for(
        People, *inputs, catalog.vocabulary, manifest.boxes, manifest.tag_names
    )
    if not people.is_whole():
        examples = catalog.sample_of_examples(MAX_EXAMPLES)
        by_tag = examples.group_by("tag_id", use_threads=False).aggregate([("id", "list")])
        support = tag_names.name_support(cluster, snapshot, sampled) if TagNames in snapshot else None
        fit = partial(
            _fit,
            snapshot,
            people,
            sampled,
            _ids_by_tag(by_tag),
            _ids_by_tag(catalog.tables.sql(_REJECTIONS)),
            support,
        )
        [summary] = cluster.fill("train-people", people, 1, fit)
        people.seal(1, PeopleSummary(**summary))
    return snapshot.holding(people)


def named_faces(faces: Faces, ids: Ids, boxes: BoxesByImage, rejected_ids: Ids) -> Named:
    """`faces` has those of all the accepted images `ids` and of the rejected ones. All ids ascend."""

    def on(wanted: Ids) -> Faces:
        chosen = faces.take(np.isin(faces.ids, wanted))
        return chosen._replace(images=np.searchsorted(wanted, chosen.ids))

    return Named(on(ids), boxes_at(boxes, ids), on(rejected_ids))


def is_a_thing(tag: str, named: Named, name_support: float) -> bool:
    """Whether a tag is a word that describes its photos. All photos of a beach may show the same person."""
    return name_support >= SUPPORTED and is_ordinary_word(tag) and not named.has_face_boxes


def _ids_by_tag(table: pa.Table) -> dict[int, Ids]:
    tag_ids, lists = table.to_pydict().values()
    return {tag_id: np.sort(np.array(ids, np.int32)) for tag_id, ids in zip(tag_ids, lists, strict=True)}


def _fit(
    snapshot: Snapshot,
    stored: People,
    sampled: Ids,
    examples: Mapping[int, Ids],
    rejections: Mapping[int, Ids],
    support: Array | None,
    output: TaskOutput,
) -> dict[str, object]:
    catalog, none = snapshot.catalog, np.empty(0, np.int32)
    boxes = snapshot[Boxes].by_tag() if Boxes in snapshot else {}
    by_use = sorted(
        examples, key=lambda tag_id: (tag_id not in boxes, -catalog.example_counts[tag_id], tag_id)
    )
    chosen = {
        tag_id: _with_boxes_first(examples[tag_id], boxes.get(tag_id, {})) for tag_id in by_use[:MAX_TAGS]
    }
    rejected = {tag_id: rejections.get(tag_id, none) for tag_id in chosen}
    faces = stored_faces(snapshot, np.unique(np.concatenate([sampled, *chosen.values(), *rejected.values()])))
    if not len(faces.ids):
        return {"people": {}, "unclear": [], "has_sample": False}
    # Those of the collection's sample come first, as the examples show the same few people.
    order = np.lexsort((_hashes(snapshot, faces.ids), ~np.isin(faces.ids, sampled)))
    sample = faces.take(np.sort(order[:SAMPLE_FACES]))
    known, by_tag, waiting = KnownPeople(FaceSpace.of(sample), sample, {}), dict[int, Person](), {}
    for tag_id, ids in chosen.items():
        named = named_faces(faces, ids, boxes.get(tag_id, {}), rejected[tag_id])
        if not is_a_thing(catalog.vocabulary[tag_id], named, 1 if support is None else support[tag_id]):
            waiting[tag_id] = named
    # Where two people are always together, the one who is also seen alone decides it for the other.
    for _ in range(2):
        unclear = {}
        for tag_id, named in waiting.items():
            learnt = known.learner.learn(named, list(by_tag.values()))
            if learnt.person and not _is_contradicted(snapshot, known, tag_id, named, learnt.person):
                by_tag[tag_id] = learnt.person
            elif learnt.is_ambiguous:
                unclear[tag_id] = named
        waiting = unclear
    people = KnownPeople(known.space, sample, dict(sorted(by_tag.items()))).write(stored, output)
    return {"people": people, "unclear": sorted(waiting), "has_sample": True}


def _hashes(snapshot: Snapshot, ids: Ids) -> Array:
    distinct, positions = np.unique(ids, return_inverse=True)
    return snapshot.catalog.at(distinct).hash_prefixes[positions]


def _with_boxes_first(ids: Ids, boxes: BoxesByImage) -> Ids:
    return np.sort(np.array(list(dict.fromkeys([*boxes, *ids.tolist()]))[:MAX_EXAMPLES], np.int32))


def _is_contradicted(
    snapshot: Snapshot, known: KnownPeople, tag_id: int, named: Named, person: Person
) -> bool:
    """Whether most tagged photos with that face lack an ordinary word, such as `favourite`."""
    if named.has_face_boxes or not is_ordinary_word(snapshot.catalog.vocabulary[tag_id]):
        return False
    learner = known.learner
    found = snapshot.catalog.at(
        np.unique(known.sample.ids[person.logits(learner.sample_points, known.sample.ids) > 0])
    )
    has_tag = found.truth[:, [tag_id]].toarray()[found.training, 0]
    return 2 * has_tag.sum() < len(has_tag)
