"""The blend's input from the regions of a tag's examples, fitted once without each fold and once with all."""

from collections.abc import Callable
from functools import cache, partial

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.model.regions import rotated
from tagprop.scoring import tag_names
from tagprop.scoring.head import Fitting
from tagprop.scoring.heads.regression import ALL_FOLDS, BlendModel, fits_for
from tagprop.scoring.pictures import regions_of
from tagprop.store.artifacts.examples import Boxes, boxes_at
from tagprop.store.artifacts.model import TagNames
from tagprop.store.cache import cached_model
from tagprop.store.manifest import REGIONS
from tagprop.store.snapshot import Snapshot

MAX_EXAMPLES = 50  # Of each tag.
_MAX_BOXED_IMAGES = 5000
# The input's weight beside that of the vote and the regression together, without boxes and with them.
_WEIGHT, _WEIGHT_WITH_BOXES = 0.4, 1.0


def fit_regions(fitting: Fitting, digest: str, name_trust: Array) -> Array | None:
    """Write the directions, and give each tag's weight for the input. None if the model has no such input.

    The examples are the regression's landmarks, and the images with boxes. `digest` is the regression's.
    """
    snapshot = fitting.snapshot
    if not (digest and snapshot.manifest.item(REGIONS) and TagNames in snapshot):
        return None
    boxes, stored = snapshot[Boxes].by_tag() if Boxes in snapshot else {}, BlendModel.of(snapshot)
    boxed = np.array(sorted(set().union(*boxes.values())), np.int32)
    ids = np.union1d(stored.landmarks.whole(), snapshot.catalog.sample_of(boxed, _MAX_BOXED_IMAGES))
    fit = partial(_fit, snapshot, ids, fits_for(stored, digest, ids), name_trust)
    for number, directions in enumerate(fitting.cluster.map("train-regions", fit, range(ALL_FOLDS + 1))):
        stored.region_directions(number).write_whole(fitting.output, directions)
    n_boxes = np.array([len(boxes.get(tag_id, ())) for tag_id in range(len(name_trust))])
    boxed_fraction = np.minimum(n_boxes / snapshot.catalog.example_counts.clip(1, MAX_EXAMPLES), 1)
    return (
        _WEIGHT * tag_names.stored_scene_weight(snapshot) * (1 - boxed_fraction)
        + _WEIGHT_WITH_BOXES * boxed_fraction
    )


def open_directions(stored: BlendModel, fit: int, digest: str) -> tuple[Array, Array]:
    """Length × tags directions, and each tag's offset. `digest` tells two fits of one model apart."""
    both = _directions(stored, digest)(fit)
    return both[:-1], both[-1]


@cached_model
def _directions(stored: BlendModel, digest: str) -> Callable[[int], Array]:
    return cache(lambda fit: stored.region_directions(fit).whole())


def _fit(snapshot: Snapshot, ids: Ids, folds: Array, name_trust: Array, left_out: int) -> Array:
    regions = regions_of(snapshot.manifest, partial(snapshot.descriptors().read, ids))
    space, images = tag_names.region_space(snapshot), snapshot.catalog.at(ids)
    boxes = snapshot[Boxes].by_tag() if Boxes in snapshot else {}
    names, examples = rotated(snapshot[TagNames].directions.whole().T), images.examples.tocsc()
    assert regions and space
    sums = np.zeros(names.shape, np.float32)
    for tag_id in np.flatnonzero(np.diff(examples.indptr)).tolist():
        rows = examples.indices[slice(*examples.indptr[tag_id : tag_id + 2])]
        rows = rows[folds[rows] != left_out]
        its_boxes = boxes_at(boxes.get(tag_id, {}), ids[rows])
        if len(chosen := np.lexsort((images.hash_prefixes[rows], np.isnan(its_boxes[:, 0])))[:MAX_EXAMPLES]):
            picks = space.picks(
                regions.take(rows[chosen]), its_boxes[chosen], names[tag_id], name_trust[tag_id]
            )
            sums[tag_id] = picks.sum(axis=0)
    return np.vstack(space.standardised(sums.T)).astype(np.float32)
