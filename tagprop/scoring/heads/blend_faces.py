"""The faces' part in `sigma-kernel`. A tag that names a person goes by the faces, and not by the scene."""

import numpy as np

from tagprop.compiled import Array
from tagprop.model.faces.people import NO_FACE_LOGIT
from tagprop.model.probability.curves import Curves
from tagprop.scoring.faces.known import faces_of, open_people
from tagprop.scoring.head import Images
from tagprop.store.arrays import in_batches
from tagprop.store.artifacts.examples import People
from tagprop.store.snapshot import Snapshot

# The faces give logits, and this curve turns them into evidence and back.
_CURVE = Curves(np.array([-6.0]), np.array([2.0]))
_SCENE_WEIGHT = 0.02  # Among photos on which no face tells, the scene still ranks.
_IMAGES_A_PASS = 512


def person_ids(snapshot: Snapshot) -> list[int]:
    """The tags of people. One that may name either of two is among them, and is proposed for nobody."""
    return (
        sorted([*snapshot[People].summary.people, *snapshot[People].summary.unclear])
        if People in snapshot
        else []
    )


def logits(snapshot: Snapshot, images: Images, tag_ids: list[int]) -> Array:
    """Images × those tags."""
    found = np.full((len(images.ids), len(tag_ids)), NO_FACE_LOGIT)
    if tag_ids and (people := open_people(snapshot)):
        for batch in in_batches(np.arange(len(found)), _IMAGES_A_PASS):
            faces = faces_of(snapshot.manifest, images.reading(batch), images.ids[batch])
            found[batch] = people.logits(faces, len(batch), tag_ids)
    return found


def evidence(face_logits: Array, scene_evidence: Array) -> Array:
    return _CURVE.evidence(face_logits + _SCENE_WEIGHT * scene_evidence.clip(-4, 4), 0)


def with_face_curves(kept: Curves | None, tag_ids: list[int], n_tags: int) -> Curves | None:
    """Add the people's curve to those that a calibration keeps, which has NaN for the others."""
    if not tag_ids:
        return kept
    curves = np.array(kept) if kept else np.full((2, n_tags), np.nan)
    curves[:, tag_ids] = _CURVE
    return Curves(*curves)
