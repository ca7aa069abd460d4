"""Groups of faces that have no name yet, and the faces whose names the owner has confirmed."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.model.boxes import overlap
from tagprop.model.faces.grouping import group_faces
from tagprop.model.faces.space import Faces
from tagprop.query.images import ImageLookup
from tagprop.scoring.faces.known import KnownPeople, open_people, stored_faces
from tagprop.scoring.locating import Where
from tagprop.scoring.scorer import Scorer
from tagprop.store.arrays import in_batches
from tagprop.store.manifest import FACES

MAX_GROUPED = 4000  # Faces. In a larger collection, those of a sample of the images are grouped.
NO_FACES = "This store has no faces. `tagprop run --faces default` finds them."
_MAX_IMAGES, _IMAGES_A_PASS = 50_000, 2048
_PERHAPS_KNOWN = -2  # A logit. Such a face is better reviewed under that name.
_SAME_FACE = 0.4  # The overlap of two boxes.


def unnamed_groups(scorer: Scorer) -> list[list[dict[str, Any]]]:
    """Groups of faces that seem to be one person's, largest first. Each face is an image with a box."""
    snapshot = scorer.head.snapshot
    if not snapshot.manifest.item(FACES):
        raise InputError(NO_FACES)
    if not (people := open_people(snapshot)):
        return []
    ids, by_tag, parts = scorer.catalog.sample("true", _MAX_IMAGES), _people_by_tag(scorer), list[Faces]()
    for batch in in_batches(ids[np.argsort(scorer.catalog.at(ids).hash_prefixes)], _IMAGES_A_PASS):
        if sum(len(part.ids) for part in parts) < MAX_GROUPED:
            faces = stored_faces(snapshot, np.sort(batch))
            parts.append(faces.take(~_are_named(scorer, by_tag, faces)))
    faces = Faces(*(np.concatenate(arrays)[:MAX_GROUPED] for arrays in zip(*parts, strict=True)))
    images = ImageLookup(snapshot)
    return [
        [
            image | Where.at(*record).as_data()
            for image, record in zip(
                images.named(faces.ids[group]), faces.records[group][["box", "time"]], strict=True
            )
        ]
        for group in group_faces(people.space.points(faces), faces.ids)
    ]


def confirmed_faces(scorer: Scorer) -> dict[int, list[tuple[str, list[float]]]]:
    """By a photo's id, the name and the box of each person whom the owner has accepted on it."""
    found = defaultdict(list)
    for tag_id, people in _people_by_tag(scorer).items():
        labels, drawn = scorer.decisions.of_tag(tag_id), scorer.decisions.boxes(tag_id)
        for image_id, faces in _faces_of_each(
            scorer, labels["id"][labels["is_accepted"] & labels["is_seen"]]
        ):
            where = people.where(faces, tag_id)
            # Among several faces, a guess is written only if it is probably right.
            is_clear = len(faces.ids) == 1 or (people.face_logits(faces, [tag_id]) > 0).any()
            if where.time is None and (box := drawn.get(image_id) or (is_clear and where.box)):
                found[image_id].append((scorer.tags[tag_id], box))
    return found


def faces_on(scorer: Scorer, image_id: int) -> list[dict[str, Any]]:
    """Each face of one image, with the name that it has or probably has, or an empty one."""
    if not scorer.head.snapshot.manifest.item(FACES):
        return []
    ids = np.array([image_id], np.int32)
    faces, [given] = stored_faces(scorer.head.snapshot, ids), scorer.owner_tag_ids(ids)
    found = [Where.at(*record).as_data() | {"name": ""} for record in faces.records[["box", "time"]]]
    for tag_id, people in _people_by_tag(scorer).items() if found else ():
        is_open = image_id not in scorer.decisions.rejected_ids(tag_id) and tag_id not in scorer.retired_ids
        is_there = tag_id in given or (is_open and (people.face_logits(faces, [tag_id]) > 0).any())
        if is_there and (position := people.likeliest(faces, tag_id)) is not None:
            found[position]["name"] = scorer.tags[tag_id] + "?" * (tag_id not in given)
    return found


def _people_by_tag(scorer: Scorer) -> dict[int, KnownPeople]:
    if not scorer.head.snapshot.manifest.item(FACES):
        return {}
    tag_ids = sorted({*scorer.head.person_ids, *scorer.taught_ids})
    return {tag_id: people for tag_id in tag_ids if (people := scorer.people_with(tag_id))}


def _faces_of_each(scorer: Scorer, ids: Ids) -> Iterator[tuple[int, Faces]]:
    for batch in in_batches(ids, _IMAGES_A_PASS):
        faces = stored_faces(scorer.head.snapshot, batch)
        yield from ((image_id, faces.take(faces.ids == image_id)) for image_id in batch.tolist())


def _are_named(scorer: Scorer, by_tag: dict[int, KnownPeople], faces: Faces) -> Array:
    """Whether each face is a person's example, has the owner's box, or may well be a known person's."""
    is_named = np.zeros(len(faces.ids), bool)
    space_points = next(iter(by_tag.values())).space.points(faces) if by_tag else None
    for tag_id, people in by_tag.items():
        if (person := people.by_tag.get(tag_id)) and space_points is not None:
            is_named |= person.logits(space_points, faces.ids) > _PERHAPS_KNOWN
        drawn = scorer.decisions.boxes(tag_id)
        for image_id in np.intersect1d(scorer.ids_tagged(tag_id), faces.ids).tolist():
            rows = np.flatnonzero(faces.ids == image_id)
            if image_id in drawn:
                is_named[rows] |= overlap(faces.records["box"][rows], np.array(drawn[image_id])) > _SAME_FACE
            elif person and space_points is not None:
                is_named[rows[person.z_scores(space_points[:, rows], np.full(len(rows), -1)).argmax()]] = True
    return is_named
