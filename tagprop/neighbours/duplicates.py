"""Near-duplicates, such as bursts and re-saved copies, which would flatter a leave-one-out measure."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from tagprop.compiled import Array, Ids
from tagprop.neighbours import candidates

# Near-duplicates are close in absolute terms, where 1 is the mean distance, and far closer than ordinary
# neighbours, so that a tight class does not count as one burst. A gap must also follow them: where vectors
# have few dimensions, every nearest neighbour passes the first two tests, and all would chain into one group.
GREATEST_DISTANCE = 0.4
GREATEST_RATIO = 0.5
GAP = 0.7
ORDINARY_RANK = 32


def links(keys: Array, ids: Ids, n_references: int) -> Array:
    """List the near-duplicates' ids, pairs × 2, from the images' candidate keys, images × lists × depth."""
    # In a small collection the 32nd neighbour is of another class, so look no further than a tenth of it.
    nearest = keys[:, -1, : min(ORDINARY_RANK, max(3, n_references // 10))]
    distances = candidates.distances_of(nearest)
    ordinary = np.fmax.reduce(distances, axis=1, initial=0, keepdims=True)
    closer, following = distances[:, :-1], distances[:, 1:]
    is_last = closer <= np.minimum(np.minimum(GREATEST_DISTANCE, GREATEST_RATIO * ordinary), GAP * following)
    rows, ranks = np.nonzero(np.logical_or.accumulate(is_last[:, ::-1], axis=1)[:, ::-1])
    return np.stack([ids[rows], candidates.ids_of(nearest)[rows, ranks]], axis=1)


def groups(pairs: Ids, ids: Ids) -> Array:
    """Number the connected groups that pairs × 2 form. Returns the group of each of `ids`, in any shape.

    >>> groups(np.array([[70, 30], [30, 90]]), np.array([30, 50, 90]))
    array([0, 1, 0], dtype=int32)
    """
    nodes = np.union1d(pairs, ids)
    edges = tuple(np.searchsorted(nodes, pairs).T)
    graph = sparse.coo_array((np.ones(len(pairs), bool), edges), shape=(len(nodes), len(nodes)))
    return connected_components(graph, directed=False)[1][np.searchsorted(nodes, ids)]
