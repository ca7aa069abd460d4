"""The estimator's neighbour search, for samples that are all in memory: by vectors, or by given distances."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids, Vectors
from tagprop.errors import unknown
from tagprop.neighbours import candidates, search
from tagprop.neighbours.metric import DISTANCES, Metric, Prepared, mean_distance

_ALIASES = {"euclidean": "l2", "manhattan": "l1", "cityblock": "l1"}
_REFERENCE_BLOCK = 1024
_SCALE_SAMPLE = 1000


@dataclass(frozen=True)
class FunctionMetric(Metric):
    """A distance of the user's own, from two matrices to the distances between their rows."""

    function: Callable[[Array, Array], Array] = np.inner

    def between(self, queries: Prepared, references: Prepared) -> Array:
        distances = np.array(self.function(queries.data, references.data), np.float32, order="C")
        has_shape = distances.shape == (len(queries.data), len(references.data))
        if not (has_shape and np.isfinite(distances).all() and (distances >= 0).all()):
            raise ValueError(
                "A distance function must give a finite, non-negative number for each pair of rows."
            )
        return np.abs(distances) / np.float32(self.scale)  # The sign bit of −0.0 would sort it last.

    def of_pairs(self, queries: Prepared, references: Prepared, rows: tuple[Array, Array]) -> Array:
        return self.between(queries, references)[rows]


class VectorIndex:
    """Searches training samples × features. `groups` is the estimator's `metric`."""

    def __init__(self, vectors: Any, groups: Any) -> None:
        self._vectors = vectors
        groups = [(slice(None), groups)] if isinstance(groups, str) or callable(groups) else groups
        is_list = isinstance(groups, list | tuple) and len(groups) > 0
        if not (is_list and all(isinstance(group, list | tuple) and len(group) == 2 for group in groups)):
            raise ValueError("metric must be a distance, or a list of (columns, distance).")
        try:
            self._columns = [np.arange(vectors.shape[1])[columns].ravel() for columns, _ in groups]
        except IndexError as error:
            raise ValueError(f"A group of columns does not fit X: {error}") from None
        if not all(map(len, self._columns)):
            raise ValueError("A group of columns is empty.")
        self._metrics = [_metric_named(distance) for _, distance in groups]
        sample = vectors[np.random.default_rng(0).permutation(vectors.shape[0])[:_SCALE_SAMPLE]]
        for group, metric in enumerate(self._metrics):
            self._metrics[group] = replace(metric, scale=mean_distance(metric, self._take(sample, group)))

    def neighbours(
        self, vectors: Any, query_ids: Ids, selection: search.Selection, n_neighbours: int
    ) -> tuple[Ids, Array]:
        """Return the neighbours' ids, queries × K, and their distances, queries × K × groups."""
        queries = [metric.prepare(self._take(vectors, group)) for group, metric in enumerate(self._metrics)]
        ids, blocks = np.arange(self._vectors.shape[0]), []
        for first in range(0, len(ids), _REFERENCE_BLOCK):
            rows = slice(first, first + _REFERENCE_BLOCK)
            blocks.append(search.References(ids[rows], partial(self._take, self._vectors[rows])))
        keys = search.search(self._metrics, queries, query_ids, blocks, n_neighbours)
        chosen = search.select(keys, selection, n_neighbours)
        return chosen, search.measure(self._metrics, queries, chosen, blocks)

    def _take(self, vectors: Any, group: int) -> Vectors:
        """Take one group's columns, as a dense matrix."""
        taken = vectors[:, self._columns[group]]
        taken = taken.toarray() if sparse.issparse(taken) else taken
        if self._metrics[group].distance == "chi2" and (taken < 0).any():
            raise ValueError("Negative values in data passed to the χ² distance.")
        return taken


class MatrixIndex:
    """Searches given distances: samples × training samples, with a last axis for several base distances."""

    def __init__(self, distances: Array) -> None:
        if distances.ndim > 3 or distances.shape[0] != distances.shape[1]:
            raise ValueError(f"Precomputed distances must be square to fit on, and are {distances.shape}.")
        stack = np.atleast_3d(distances)
        totals = stack.sum(axis=(0, 1), dtype=np.float64) - np.trace(stack, dtype=np.float64)
        n_pairs = max(len(stack) ** 2 - len(stack), 1)
        self._scales = np.where(totals > 0, totals / n_pairs, 1).astype(np.float32)

    def neighbours(
        self, distances: Array, query_ids: Ids, selection: search.Selection, n_neighbours: int
    ) -> tuple[Array, Array]:
        """Return the neighbours' ids, queries × K, and their distances, queries × K × base distances."""
        stack = np.atleast_3d(distances)
        if stack.shape[2:] != self._scales.shape:
            raise ValueError(f"X has {stack.shape[2]} base distances, and the model {len(self._scales)}.")
        stack = np.abs(stack) / self._scales
        keys = candidates.empty(len(stack), candidates.list_count(stack.shape[2]), n_neighbours)
        reference_ids = np.arange(stack.shape[1])
        for position in range(keys.shape[1]):
            matrix = stack[:, :, position] if position < stack.shape[2] else stack.mean(axis=2)
            candidates.absorb(keys[:, position], np.ascontiguousarray(matrix), query_ids, reference_ids)
        chosen = search.select(keys, selection, n_neighbours)
        return chosen, np.take_along_axis(stack, chosen[:, :, None], axis=1)


def checked_neighbourhoods(ids: Ids, distances: Array, query_ids: Ids, n_training: int) -> tuple[Ids, Array]:
    """Validate a user's own neighbours. The kernels trust their indices, so no bad one may reach them."""
    if not np.issubdtype(ids.dtype, np.integer) or ids.min() < -1 or ids.max() >= n_training:
        raise ValueError(f"Neighbours must be row numbers below {n_training}, or −1 in empty places.")
    if ((ids == query_ids[:, None]) & (ids >= 0)).any():
        raise ValueError("A training sample must not be its own neighbour.")
    distances = np.where(ids[:, :, None] >= 0, distances, 0)
    if not np.isfinite(distances).all():
        raise ValueError("The distances to neighbours must be finite.")
    return ids, distances


def _metric_named(distance: Any) -> Metric:
    if callable(distance):
        return FunctionMetric("function", function=distance)
    name = _ALIASES.get(distance, distance)
    if name not in DISTANCES:
        raise unknown("distance", str(distance), DISTANCES)
    return Metric(name)
