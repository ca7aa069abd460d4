"""Finding re-saved and resized copies of tagged images, by their distances under any descriptors."""

import numpy as np

from tagprop.compiled import Array, Ids

# On Corel 5k, a copy at half the size lies within these under the paper's descriptors.
GREATEST_DISTANCE, GREATEST_RATIO = 0.35, 0.6
# Where vectors have few dimensions, a nearest neighbour is often that much nearer than the next by chance.
GREATEST_CHANCE = 0.002
_MAX_COPIES, _ORDINARY_RANK = 8, 32
_MIN_FOR_DIMENSION, _USUAL_DIMENSION = 4, 5.0
_TINY = 1e-9
_SAME_PIXELS, _GREATEST_EDIT, _EDIT_RATIO = 0.02, 0.6, 0.8


def is_edit(to_old: float, to_others: Array) -> bool:
    """Whether an image is an edit of an old one: near it, and clearly nearer than to a sample of others.

    The nearest of the others is ignored, as it may be another edit of the same picture.
    """
    second_nearest = np.sort(np.append(to_others, [1, 1]))[1]
    return bool(to_old <= max(_SAME_PIXELS, min(_GREATEST_EDIT, _EDIT_RATIO * second_nearest)))


def originals(ids: Ids, distances: Array) -> Array:
    """Find the id of the neighbour that each image is a copy of, or −1. `ids` is images × K.

    The nearest neighbour is the original if it, or the nearest few, stand apart from the rest. In d
    dimensions, j points fall within the fraction r of the next one's distance with the probability r^(jd).
    """
    if not ids.shape[1]:
        return np.full(len(ids), -1, np.int32)
    combined = np.where(ids >= 0, distances.mean(axis=2), np.nan)
    order = np.argsort(combined, axis=1)[:, : _MAX_COPIES + _ORDINARY_RANK]
    nearest = np.maximum(np.take_along_axis(combined, order, axis=1), _TINY)
    is_copy = np.zeros(len(ids), bool)
    for n_copies in range(1, min(_MAX_COPIES, nearest.shape[1]) + 1):
        others = nearest[:, n_copies : n_copies + _ORDINARY_RANK]
        n_others = np.isfinite(others).sum(axis=1)
        # With no other image to go by, the next lies at the mean distance.
        following = np.where(n_others > 0, np.fmin.reduce(others, axis=1, initial=np.inf), 1)
        spread = np.nansum(  # The spread of the other neighbours' distances gives an estimate of d.
            np.log(np.fmax.reduce(others, axis=1, initial=_TINY, keepdims=True) / others), axis=1
        )
        dimension = np.where(
            n_others >= _MIN_FOR_DIMENSION, (n_others - 2) / np.maximum(spread, _TINY), _USUAL_DIMENSION
        )
        last = nearest[:, n_copies - 1]
        is_close = (last <= GREATEST_DISTANCE) & (last <= GREATEST_RATIO * following)
        # Several images may also be a tight class, so the gap must be as unlikely as it would be for one.
        is_copy |= is_close & (dimension * np.log(last / following) <= np.log(GREATEST_CHANCE / n_copies**2))
    return np.where(is_copy, np.take_along_axis(ids, order[:, :1], axis=1)[:, 0], -1).astype(np.int32)
