"""Distances between any images of a version, tagged or not. All its descriptors count equally."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property, partial

import numpy as np

from tagprop.compiled import Array
from tagprop.model.names import unit
from tagprop.neighbours import candidates
from tagprop.neighbours.metric import Prepared
from tagprop.scoring.search_index import SketchIndex
from tagprop.scoring.similarity import search_end
from tagprop.store.arrays import shared_positions
from tagprop.store.snapshot import Snapshot

Vectors = Sequence[Array]  # Some images' matrix of each descriptor.

MAX_KEPT_BYTES = 256_000_000
_ALWAYS_SMALL, _NEVER_SMALL, _MAX_SMALL_NUMBERS = 5000, 20_000, 200_000_000
_PAIRS_A_PASS = 512
_SAMPLE_IMAGES = 200


class Space:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self._catalog, self.reader = snapshot, snapshot.catalog, snapshot.descriptors()
        self._length = sum(descriptor.length for descriptor in snapshot.manifest.descriptors)
        self._vectors: dict[int, list[Array]] = {}
        self._columns: dict[int, Array] = {}
        self._unit_vectors = cache(lambda position: unit(self.reader.read(self._catalog.ids, position)))

    @property
    def is_small(self) -> bool:
        """Whether every image's descriptors are kept in memory."""
        return len(self._catalog.ids) <= np.clip(
            _MAX_SMALL_NUMBERS // self._length, _ALWAYS_SMALL, _NEVER_SMALL
        )

    @cached_property
    def max_distance_of_alike(self) -> float:
        """Where a search by likeness ends. It follows the distances within a sample of the collection."""
        sample = self.vectors(self._catalog.sample_of(np.arange(len(self._catalog.ids)), _SAMPLE_IMAGES))
        return search_end.max_distance_of_alike(
            self.between(sample, sample)[np.triu_indices(len(sample[0]), 1)]
        )

    def vectors(self, rows: Array) -> Vectors:
        """Of some rows, in any order. A few rows cost whole chunks, so those that were read are kept."""
        kept = {} if 4 * self._length * len(self._vectors) > MAX_KEPT_BYTES else self._vectors
        if missing := sorted(set(rows.tolist()) - kept.keys()):
            read = [self.reader.read(self._catalog.ids[missing], position) for position in self._positions]
            kept.update(zip(missing, map(list, zip(*read, strict=True)), strict=True))
        self._vectors = kept
        return [np.stack([kept[row][position] for row in rows.tolist()]) for position in self._positions]

    def between(self, queries: Vectors, references: Vectors) -> Array:
        return self._between(self._prepared(queries), self._prepared(references))

    def among(self, rows: Array, others: Array) -> Array:
        """Rows × other rows."""
        if not self.is_small:
            return self.between(self.vectors(rows), self.vectors(others))
        kept = {} if 4 * len(self._catalog.ids) * len(self._columns) > MAX_KEPT_BYTES else self._columns
        if missing := sorted(set(others.tolist()) - kept.keys()):
            found = np.hstack([distances for _, distances in self._scan(self.vectors(np.array(missing)))])
            kept.update(zip(missing, found, strict=True))
        self._columns = kept
        return np.stack([kept[other][rows] for other in others.tolist()], axis=1)

    def of_pairs(self, pairs: Array) -> Array:
        """The distance of each pair of rows."""
        distances = np.zeros(len(pairs), np.float32)
        for first in range(0, len(pairs), _PAIRS_A_PASS):
            batch = slice(first, first + _PAIRS_A_PASS)
            rows, places = np.unique(pairs[batch], return_inverse=True)
            sides = places.reshape(-1, 2).T.copy()
            for metric, prepared in zip(self.reader.metrics, self._prepared(self.vectors(rows)), strict=True):
                distances[batch] += metric.of_pairs(prepared, prepared, (sides[0], sides[1]))
        return distances / len(self._positions)

    def nearest(self, queries: Vectors, depth: int, among: Array | None = None) -> list[Array]:
        """For each query, the nearest rows in order: by the search index, or else from one pass over all."""
        outside = np.full(len(queries[0]), -1)
        n_rows = self._catalog.n_rows if among is None else np.count_nonzero(among)
        if self.snapshot.manifest.search_index and n_rows > _NEVER_SMALL:
            sketches = self._index.sketch(queries.__getitem__)
            are_among = partial(self._catalog.are_chosen, lambda rows: among is None or among[rows])
            keys = self._index.search(sketches, outside, are_among, depth)[:, 0]
        else:
            ids = self._catalog.ids if among is None else self._catalog.ids[among]
            keys = candidates.empty(len(outside), 1, depth)[:, 0]
            for chunk, distances in self._scan(queries, ids):
                found = candidates.pack(distances, np.broadcast_to(chunk, distances.shape))
                keys = candidates.merge(keys, found, depth)
        return [np.searchsorted(self._catalog.ids, row[row >= 0]) for row in candidates.ids_of(keys)]

    def cosines(self, position: int, direction: Array, rows: Array | None = None) -> Array:
        """Of one descriptor's vectors with a direction: for all rows, or for some, which ascend."""
        ids = self._catalog.ids if rows is None else self._catalog.ids[rows]
        if self.is_small and rows is None:
            return self._unit_vectors(position) @ direction
        chunks = (self.reader.read(chunk, position) for chunk in self.reader.in_chunks(ids))
        return np.concatenate([np.empty(0, np.float32), *(unit(vectors) @ direction for vectors in chunks)])

    def along(self, position: int, direction: Array, among: Array, n_rows: int) -> Array:
        """About `n_rows` rows, ascending: those of the index's cells that lie farthest in a direction."""
        found, n_found = [], 0
        for ids in self._index.ids_along(position, direction):
            rows = shared_positions(ids, self._catalog.ids)[1]
            found.append(rows[among[rows]])
            if (n_found := n_found + len(found[-1])) >= n_rows:
                break
        return np.sort(np.concatenate(found))

    def _scan(self, queries: Vectors, ids: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """The ids of a chunk's images, and queries × those images."""
        prepared, ids = self._prepared(queries), self._catalog.ids if ids is None else ids
        if self.is_small:
            for chunk, references in self._everything:
                wanted = np.isin(chunk, ids)
                yield chunk[wanted], self._between(prepared, references)[:, wanted]
        else:
            for chunk in self.reader.in_chunks(ids):
                yield chunk, self._between(prepared, self.reader.prepare(chunk))

    def _prepared(self, vectors: Vectors) -> list[Prepared]:
        return [metric.prepare(matrix) for metric, matrix in zip(self.reader.metrics, vectors, strict=True)]

    def _between(self, queries: Sequence[Prepared], references: Sequence[Prepared]) -> Array:
        sides = zip(self.reader.metrics, queries, references, strict=True)
        return np.mean([metric.between(*pair) for metric, *pair in sides], axis=0)

    @property
    def _positions(self) -> range:
        return range(len(self.reader.metrics))

    @cached_property
    def _everything(self) -> list[tuple[Array, list[Prepared]]]:
        return [(chunk, self.reader.prepare(chunk)) for chunk in self.reader.in_chunks(self._catalog.ids)]

    @cached_property
    def _index(self) -> SketchIndex:
        return SketchIndex(self.snapshot)
