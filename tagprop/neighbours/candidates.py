"""Lists of each query's nearest candidates, which can be merged across blocks of references.

A candidate is one uint64 *key*: the bits of its float32 distance above its id. Non-negative floats order as
their bits do, so sorting keys sorts by distance and breaks ties by id, whatever the order of the blocks.
"""

import numpy as np

from tagprop.compiled import Array, Ids, jit

EMPTY = np.uint64(2**64 - 1)
_QUERIES_PER_PASS = 64  # Their keys stay in the CPU's cache from one step to the next.


def list_count(n_metrics: int) -> int:
    """Count a query's lists: one for each base distance and, if there are several, one for their mean."""
    return n_metrics + 1 if n_metrics > 1 else 1


def empty(n_queries: int, n_lists: int, depth: int) -> Array:
    return np.full((n_queries, n_lists, depth), EMPTY)


def pack(distances: Array, ids: Ids) -> Array:
    """Pack distances and ids into keys of the same shape. An id of −1 gives EMPTY."""
    bits = np.abs(distances, dtype=np.float32).view(np.uint32).astype(np.uint64)
    return np.where(ids < 0, EMPTY, bits << np.uint64(32) | ids.astype(np.uint32))


def ids_of(keys: Array) -> Array:
    """Unpack the ids of keys. EMPTY gives −1."""
    return keys.astype(np.uint32).view(np.int32)


def distances_of(keys: Array) -> Array:
    """Unpack the distances of keys. EMPTY gives NaN."""
    return (keys >> np.uint64(32)).astype(np.uint32).view(np.float32)


def merge(first: Array, second: Array, depth: int) -> Array:
    return np.sort(np.concatenate([first, second], axis=-1), axis=-1)[..., :depth]


def absorb(kept: Array, distances: Array, query_ids: Ids, reference_ids: Ids) -> None:
    """Merge distances, queries × references, into sorted keys, queries × depth. A query skips itself."""
    depth = kept.shape[1]
    for first in range(0, len(kept), _QUERIES_PER_PASS):
        rows = slice(first, first + _QUERIES_PER_PASS)
        keys = _contenders(kept[rows], distances[rows].view(np.uint32), query_ids[rows], reference_ids)
        if keys.shape[1] > 2 * depth:
            keys.partition(depth - 1, axis=1)
            keys = keys[:, :depth]
        keys.sort(axis=1)
        kept[rows] = keys[:, :depth]


@jit
def _contenders(kept: Array, distance_bits: Array, query_ids: Ids, reference_ids: Ids) -> Array:
    """Append to each list the keys that beat its last. After the first blocks, few keys do."""
    n_queries, depth = kept.shape
    keys = np.empty((n_queries, depth + len(reference_ids) + 1), np.uint64)
    lengths = np.empty(n_queries, np.int64)
    for query in range(n_queries):
        row, worst, length = keys[query], kept[query, -1], np.uint64(depth)
        for rank in range(depth):
            row[rank] = kept[query, rank]
        for column in range(len(reference_ids)):
            key = np.uint64(distance_bits[query, column]) << np.uint64(32) | np.uint64(reference_ids[column])
            row[length] = key
            length += np.uint64((key < worst) & (reference_ids[column] != query_ids[query]))
        lengths[query] = length
    longest = lengths.max()
    for query in range(n_queries):
        keys[query, lengths[query] : longest] = EMPTY
    return keys[:, :longest]


def carry_over(old: Array, old_counts: Array, remaining_ids: Ids, newcomers: Array, depth: int) -> Array:
    """Bring lists up to date without searching the references that they already cover.

    `old` was searched among `old_counts` references (one count for each query), of which `remaining_ids`
    still are references. `newcomers` lists the references added since. The result is exact as far as it
    goes, and may be shorter than `depth`.
    """
    filled = (old != EMPTY).sum(axis=-1, keepdims=True)
    # Beyond a list's last entry lie references that were never recorded, unless it held them all.
    horizon = np.take_along_axis(old, np.maximum(filled - 1, 0), axis=-1)
    horizon[filled >= old_counts[:, None, None]] = EMPTY
    merged = merge(np.where(np.isin(ids_of(old), remaining_ids), old, EMPTY), newcomers, depth)
    return np.where(merged <= horizon, merged, EMPTY)
