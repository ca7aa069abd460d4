"""Grouping the encoder's last tokens into regions, and giving each region a box."""

import numpy as np
from scipy import ndimage
from scipy.cluster.hierarchy import fcluster, linkage

from tagprop.compiled import Array
from tagprop.model.blending.names import unit

_WITH_CORNERS = np.ones((3, 3))


def group_tokens(values: Array, patches: Array, n_regions: int) -> tuple[Array, Array]:
    """Join similar tokens by Ward's method. Gives each region's mean value, and its box.

    `values` is tokens × width, and `patches` is tokens × patches, with 1 where a token holds a patch.
    """
    tokens = unit(values).astype(float)
    distances = np.sqrt(np.maximum(2 - 2 * tokens @ tokens.T, 0))[np.triu_indices(len(tokens), 1)]
    labels = fcluster(linkage(distances, "ward"), n_regions, "maxclust")
    members = (labels == np.unique(labels)[:, None]).astype(np.float32)
    weights, side = members * patches.sum(axis=1), round(patches.shape[1] ** 0.5)
    masks = (members @ patches).reshape(-1, side, side) > 0.5
    return weights @ values / weights.sum(axis=1, keepdims=True), np.array(list(map(_box, masks)))


def _box(mask: Array) -> Array:
    """The box of the largest connected part. Stray patches would stretch a box over the whole picture."""
    parts, _ = ndimage.label(mask, _WITH_CORNERS)
    down, across = ndimage.find_objects(parts)[np.bincount(parts[mask]).argmax() - 1]
    return np.array([across.start, down.start, across.stop, down.stop]) / len(mask)
