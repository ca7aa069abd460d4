"""The index of approximate search, opened for reading. A search loads only the shards that it probes."""

from collections.abc import Callable
from functools import cached_property, lru_cache

import numpy as np

from tagprop.compiled import Array
from tagprop.neighbours import candidates, cells, sketch
from tagprop.store.arrays import StoredArray
from tagprop.store.catalog import shared_positions
from tagprop.store.pieces import Piece
from tagprop.store.segments import DescriptorReader, segment_ids
from tagprop.store.snapshot import Snapshot

JOINT = "joint"
SHARD_ROWS = 65_536


class SketchIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.manifest.index
        self._store, self._manifest, self._index = snapshot.store, snapshot.manifest, snapshot.manifest.index

    def sketch(self, read: Callable[[int], Array]) -> Array:
        """`read(m)` gives some images' vectors for descriptor m."""
        *projections, joint = _projections(
            self._store.piece(self._index.sketcher), len(self._manifest.descriptors)
        )
        parts = [
            projection.apply(sketch.euclidean_form(descriptor.metric, read(number)))
            for number, (descriptor, projection) in enumerate(
                zip(self._manifest.descriptors, projections, strict=True)
            )
        ]
        return sketch.sketches(parts, joint)

    def sketches(self, ids: Array) -> Array:
        """Of stored rows, whose ids ascend."""
        return self._reader.read(ids, 0)

    @cached_property
    def centroids(self) -> Array:
        return StoredArray(self._store.piece(self._index.centroids), "centroids").whole()

    def search(self, queries: Array, query_ids: Array, reference_ids: Array, depth: int) -> Array:
        """The references with the nearest sketches, as candidate keys: queries × 1 × depth."""
        kept = candidates.empty(len(query_ids), 1, depth)
        if not kept.size or not len(reference_ids):
            return kept
        probes = cells.nearest_cells(queries, self.centroids, cells.probe_count(depth))
        ids, own_cells = self._rows_in(np.unique(probes))
        usable = shared_positions(ids, reference_ids)[0]
        for first in range(0, len(usable), SHARD_ROWS):
            rows = usable[first : first + SHARD_ROWS]
            shard = ids[rows], own_cells[rows], self.sketches(ids[rows])
            found = cells.search_shard(queries, query_ids, probes, shard, depth)[:, None]
            kept = candidates.merge(kept, found, depth) if first else found
        return kept

    def _rows_in(self, wanted: Array) -> tuple[Array, Array]:
        """The ids of the rows in the given cells, ascending, and the cell of each."""
        pieces = tuple(
            (self._store.piece(segment.name), self._store.piece(self._index.cells_piece(segment)))
            for segment in self._manifest.segments
        )
        sorted_cells, ids = _by_cell(pieces)
        starts, stops = (
            np.searchsorted(sorted_cells, wanted.astype(np.int32), side) for side in ("left", "right")
        )
        places = np.concatenate(list(map(np.arange, starts, stops)))
        places = places[np.argsort(ids[places])]
        return ids[places], sorted_cells[places]

    @cached_property
    def _reader(self) -> DescriptorReader:
        return DescriptorReader(self._store, self._manifest.segments, [self._index.sketch])


# Pieces never change, so a process may keep these from task to task.
@lru_cache(maxsize=1)
def _projections(piece: Piece, n_descriptors: int) -> list[sketch.Projection]:
    names = [*(f"part-{number}" for number in range(n_descriptors)), JOINT]
    return [sketch.Projection(StoredArray(piece, name).whole()) for name in names]


@lru_cache(maxsize=1)
def _by_cell(pieces: tuple[tuple[Piece, Piece], ...]) -> tuple[Array, Array]:
    ids = np.concatenate([segment_ids(segment) for segment, _ in pieces])
    own_cells = np.concatenate([StoredArray(piece, "cells").whole() for _, piece in pieces])
    order = np.argsort(own_cells, kind="stable")
    return own_cells[order], ids[order]
