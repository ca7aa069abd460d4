"""The three steps from vectors to neighbourhoods: search, select and measure."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from tagprop.compiled import Array, Ids, jit
from tagprop.neighbours import candidates
from tagprop.neighbours.metric import Metric, Prepared

Selection = Literal["in-turn", "combined"]


@dataclass(frozen=True)
class References:
    """A block of tagged images. `read(m)` gives their vectors for metric m, so only one is held at a time."""

    ids: Ids
    read: Callable[[int], Array]


def search(
    metrics: Sequence[Metric],
    queries: Sequence[Prepared],
    query_ids: Ids,
    blocks: Iterable[References],
    depth: int,
) -> Array:
    """Find each query's nearest references, as keys: queries × lists × depth. New images have the id −1."""
    kept = candidates.empty(len(query_ids), candidates.list_count(len(metrics)), depth)
    if not len(query_ids):  # Spares the reading of every block.
        return kept
    query_ids = query_ids.astype(np.int64)
    for block in blocks:
        reference_ids = block.ids.astype(np.int64)
        combined = np.zeros((len(query_ids), len(reference_ids)), np.float32)
        for position, metric in enumerate(metrics):
            distances = metric.between(queries[position], metric.prepare(block.read(position)))
            candidates.absorb(kept[:, position], distances, query_ids, reference_ids)
            combined += distances
        if len(metrics) > 1:
            combined /= len(metrics)
            candidates.absorb(kept[:, -1], combined, query_ids, reference_ids)
    return kept


def select(keys: Array, selection: Selection, n_neighbours: int) -> Ids:
    """Choose the neighbours' ids: queries × n_neighbours, padded with −1. Asking for fewer gives a prefix.

    "combined" takes the nearest under the equal combination. "in-turn" takes every base distance's nearest,
    then every one's second nearest, and so on, as metric learning cannot know its metric beforehand.
    """
    ids = candidates.ids_of(keys[:, :, :n_neighbours])
    if selection == "combined" or keys.shape[1] == 1:
        return np.ascontiguousarray(ids[:, -1])
    return _take_in_turn(np.ascontiguousarray(ids[:, :-1]), n_neighbours)


@jit
def _take_in_turn(ranked: Ids, n_neighbours: int) -> Ids:
    """Take ids from `ranked`, queries × lists × depth, from each list in turn, and skip repeats."""
    n_queries, n_lists, depth = ranked.shape
    chosen = np.full((n_queries, n_neighbours), -1, np.int32)
    if n_queries == 0:
        return chosen
    taken_by = np.full(ranked.max() + 1, -1, np.int32)
    for query in range(n_queries):
        taken = 0
        for turn in range(n_lists * depth):
            candidate = ranked[query, turn % n_lists, turn // n_lists]
            if candidate >= 0 and taken_by[candidate] != query:
                taken_by[candidate] = query
                chosen[query, taken] = candidate
                taken += 1
                if taken == n_neighbours:
                    break
    return chosen


def measure(
    metrics: Sequence[Metric], queries: Sequence[Prepared], neighbours: Ids, blocks: Iterable[References]
) -> Array:
    """Measure every base distance to each neighbour: queries × neighbours × metrics, 0 where the id is −1.

    Ids must ascend within a block, and the blocks' ranges of ids must not overlap.
    """
    wanted = neighbours.ravel()
    by_reference = np.argsort(wanted, kind="stable")
    sorted_ids = wanted[by_reference]
    distances = np.zeros((wanted.size, len(metrics)), np.float32)
    for block in blocks:
        pairs = by_reference[slice(*np.searchsorted(sorted_ids, [block.ids[0], block.ids[-1] + 1]))]
        if not pairs.size:
            continue
        used, reference_rows = np.unique(np.searchsorted(block.ids, wanted[pairs]), return_inverse=True)
        rows = (pairs // neighbours.shape[1], reference_rows)
        for position, metric in enumerate(metrics):
            references = metric.prepare(block.read(position)[used])
            distances[pairs, position] = metric.of_pairs(queries[position], references, rows)
    return distances.reshape(*neighbours.shape, len(metrics))


def nearest_first(neighbours: Ids, distances: Array) -> tuple[Ids, Array]:
    """Sort each query's neighbours, with their distances, by the equal combination."""
    order = np.argsort(candidates.pack(distances.mean(axis=2), neighbours), axis=1)
    rows = np.arange(len(order))[:, None]
    return neighbours[rows, order], distances[rows, order]
