"""The one test that suspects near-duplicates from ranked distances. `miniatures` confirms them on the pixels.

An image's nearest few neighbours are its near-duplicates if they are close, and a gap follows them. Without
the gap, a dense class or a cloud of few dimensions would chain into one group. The mean distance is 1.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tagprop.compiled import Array, Ids, Mask
from tagprop.neighbours import candidates

ORDINARY_RANK = 32  # A neighbour of this rank is taken to be no near-duplicate.


class Strictness(NamedTuple):
    """Limits on the farthest of an image's near-duplicates."""

    max_distance: float
    max_ratio_to_next: float
    max_count: int = ORDINARY_RANK
    max_ratio_to_last: float = 1  # To the last neighbour that is given. It keeps a tight class apart.
    max_probability: float = 1  # That such a gap arises by chance.
    missing_distance: float = np.nan  # Stands for the next neighbour's where a list has ended.


# For images that share a fold, and those that are listed as similar. No pixels confirm these.
FOR_GROUPS = Strictness(0.4, 0.7, max_ratio_to_last=0.5)
# A copy gets its original's tags, even where no pixels can confirm it. One of half the size is within 0.35.
FOR_TAGS = Strictness(0.35, 0.6, max_count=8, max_probability=0.002, missing_distance=1)
# These two are lenient, as the pixels are compared next.
FOR_EDITS, FOR_COPIES = Strictness(0.6, 0.8, max_count=1), Strictness(0.4, 0.8)
# Under embeddings, other photos of one subject come as near as 0.15, and a small copy may be as far as 0.3.
_MAX_EMBEDDED_DISTANCE, _STANDING_ALONE = 0.1, Strictness(0.3, 0.5, max_count=1)
_MIN_DISTANCE_TO_OTHERS = 0.025  # The same pixels pass as an edit, however many other copies there are.
_MIN_FOR_DIMENSION, _USUAL_DIMENSION = 4, 5.0
_TINY = 1e-9


def are_near(distances: Array, strictness: Strictness) -> Mask:
    """Mark the near-duplicates in images × K ascending distances, which NaN may pad. The last is never one.

    >>> are_near(np.array([[0.01, 0.02, 0.8, 0.9], [0.3, 0.35, 0.4, 0.45]]), FOR_GROUPS).sum(axis=1)
    array([2, 0])
    """
    distances = np.maximum(distances, _TINY)
    following = np.nan_to_num(distances[:, 1 : strictness.max_count + 1], nan=strictness.missing_distance)
    limit = np.minimum(strictness.max_distance, strictness.max_ratio_to_next * following)
    last = np.fmax.reduce(distances, axis=1, initial=0, keepdims=True)
    limit = np.minimum(limit, strictness.max_ratio_to_last * last)
    rows, ranks = np.nonzero(distances[:, : limit.shape[1]] <= limit)
    if strictness.max_probability < 1:
        # In d dimensions, a point falls within r times the next one's distance with the probability r^d.
        ratios = distances[rows, ranks] / following[rows, ranks]
        probabilities = ratios ** _dimensions(distances[rows], ranks + 1)
        # Several images may also be a tight class, so their gap must be less likely still.
        is_unlikely = probabilities <= strictness.max_probability / (ranks + 1) ** 2
        rows, ranks = rows[is_unlikely], ranks[is_unlikely]
    counts = np.zeros(len(distances), int)
    np.maximum.at(counts, rows, ranks + 1)
    return np.arange(distances.shape[1]) < counts[:, None]


def _dimensions(distances: Array, first_ranks: Array) -> Array:
    """Estimate the dimension around each image from the spread of its distances, from a rank on."""
    steps = np.arange(distances.shape[1]) - first_ranks[:, None]
    others = np.where((steps >= 0) & (steps < ORDINARY_RANK), distances, np.nan)
    farthest = np.fmax.reduce(others, axis=1, initial=_TINY, keepdims=True)
    spread, n_others = np.nansum(np.log(farthest / others), axis=1), np.isfinite(others).sum(axis=1)
    estimates = (n_others - 2) / np.maximum(spread, _TINY)
    return np.where(n_others >= _MIN_FOR_DIMENSION, estimates, _USUAL_DIMENSION)


def links(keys: Array, ids: Ids, n_searched: int, strictness: Strictness, embeddings: bool = False) -> Ids:
    """List near-duplicates as pairs × 2, from each image's sorted candidate keys, images × depth."""
    # In a small collection the 32nd neighbour is of another class, so look no further than a tenth of it.
    keys = keys[:, : min(ORDINARY_RANK, max(3, n_searched // 10))]
    distances = candidates.distances_of(keys)
    is_near = are_near(distances, strictness)
    if embeddings:
        is_near &= (distances <= _MAX_EMBEDDED_DISTANCE) | are_near(distances, _STANDING_ALONE)
    rows, ranks = np.nonzero(is_near)
    return np.stack([ids[rows], candidates.ids_of(keys)[rows, ranks]], axis=1)


def originals(ids: Ids, distances: Array) -> Ids:
    """Find the neighbour that each image is a copy of, or −1. `distances` is images × K × descriptors."""
    keys = np.sort(candidates.pack(distances.mean(axis=2), ids))[:, : FOR_TAGS.max_count + ORDINARY_RANK]
    keys = np.hstack([keys, candidates.empty(len(ids), 1, 1)[:, 0]])  # A lone neighbour can be an original.
    is_copy = are_near(candidates.distances_of(keys), FOR_TAGS)[:, 0]
    return np.where(is_copy, candidates.ids_of(keys[:, 0]), -1)


def is_edit(to_old: float, to_others: Array) -> bool:
    """Whether an image is an edit of an old one, given its distances to that and to a sample of others.

    The nearest of the others is ignored, as it may be another edit of the same picture.
    """
    following = max(np.sort(np.append(to_others, [1, 1]))[1], _MIN_DISTANCE_TO_OTHERS)
    return bool(are_near(np.array([[to_old, following]]), FOR_EDITS)[0, 0])


def groups(pairs: Ids, ids: Ids) -> Array:
    """Number the connected groups that pairs × 2 form. Returns the group of each of `ids`, in any shape.

    >>> groups(np.array([[70, 30], [30, 90]]), np.array([30, 50, 90]))
    array([0, 1, 0], dtype=int32)
    """
    nodes = np.union1d(pairs, ids)
    edges = tuple(np.searchsorted(nodes, pairs).T)
    graph = sparse.coo_array((np.ones(len(pairs), bool), edges), shape=(len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][np.searchsorted(nodes, ids)]
