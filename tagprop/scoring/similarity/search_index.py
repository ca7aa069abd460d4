"""The index of approximate search, opened for reading. A search loads only the shards that it probes."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache

import numpy as np

from tagprop.compiled import Array
from tagprop.neighbours import candidates, cells, sketch
from tagprop.store.arrays import ranges
from tagprop.store.artifacts.neighbours import Cells, Centroids, Sketcher
from tagprop.store.manifest import SearchIndex, Segment
from tagprop.store.root import Store
from tagprop.store.segments import DescriptorReader, segment_ids
from tagprop.store.snapshot import Snapshot

SHARD_ROWS = 65_536
_CELLS_A_STEP = 16


class SketchIndex:
    def __init__(self, snapshot: Snapshot) -> None:
        assert snapshot.manifest.search_index
        self._store, self._manifest = snapshot.store, snapshot.manifest
        self._stored = snapshot.manifest.search_index

    def sketch(self, read: Callable[[int], Array]) -> Array:
        """The sketches of some images. `read(m)` gives their vectors for descriptor m."""
        descriptors = self._manifest.descriptors
        *projections, joint = _projections(
            self._store.open(Sketcher, self._stored.sketcher), len(descriptors)
        )
        parts = [
            projection.apply(sketch.euclidean_form(descriptors[position].metric, read(position)))
            for position, projection in enumerate(projections)
        ]
        return sketch.sketches(parts, joint)

    def sketches(self, ids: Array) -> Array:
        """The sketches of stored rows, whose ids ascend."""
        return self._reader.read(ids, 0)

    @property
    def finder(self) -> cells.CellFinder:
        return _cell_finder(self._store.open(Centroids, self._stored.centroids))

    def search(
        self, queries: Array, query_ids: Array, are_usable: Callable[[Array], Array], depth: int
    ) -> Array:
        """The nearest sketches, as candidate keys: queries × 1 × depth. `are_usable` gets ascending ids."""
        kept = candidates.empty(len(query_ids), 1, depth)
        if not kept.size:
            return kept
        probes = self.finder.nearest(queries, cells.probe_count(depth))
        ids, row_cells = self._rows_in(np.unique(probes))
        usable = np.flatnonzero(are_usable(ids))
        for first in range(0, len(usable), SHARD_ROWS):
            rows = usable[first : first + SHARD_ROWS]
            shard = ids[rows], row_cells[rows], self.sketches(ids[rows])
            found = cells.search_shard(queries, query_ids, probes, shard, depth)[:, None]
            kept = candidates.merge(kept, found, depth) if first else found
        return kept

    def ids_along(self, position: int, direction: Array) -> Iterator[Array]:
        """The ids in a few cells at a time, from those whose vectors lie farthest in a direction."""
        sketcher = self._store.open(Sketcher, self._stored.sketcher)
        restoring = _restoring(sketcher, len(self._manifest.descriptors), position)
        order = np.argsort(-(self.finder.centroids @ (restoring @ direction)))
        for first in range(0, len(order), _CELLS_A_STEP):
            yield self._rows_in(order[first : first + _CELLS_A_STEP])[0]

    def _rows_in(self, wanted: Array) -> tuple[Array, Array]:
        """The ids of the rows in the given cells, ascending, and the cell of each."""
        runs = _runs_by_cell(self._store, self._stored, tuple(self._manifest.segments))
        starts, stops = (
            np.searchsorted(runs[0], wanted.astype(np.int32), side) for side in ("left", "right")
        )
        chosen = ranges(starts, stops - starts)
        run_cells, first_ids, lengths = runs[:, chosen[np.argsort(runs[1, chosen])]]
        return ranges(first_ids, lengths).astype(np.int32), np.repeat(run_cells, lengths)

    @cached_property
    def _reader(self) -> DescriptorReader:
        return DescriptorReader(self._store, self._manifest.segments, [self._stored.sketch])


def cells_of(store: Store, search_index: SearchIndex, segments: Sequence[Segment]) -> Array:
    """The cell of each row of the segments."""
    return np.concatenate(
        [store.open(Cells, search_index.cells_piece(segment)).cells.whole() for segment in segments]
    )


# Pieces never change, so a process may keep these from task to task.
@lru_cache(maxsize=1)
def _projections(sketcher: Sketcher, n_descriptors: int) -> list[sketch.Projection]:
    arrays = [*map(sketcher.projection, range(n_descriptors)), sketcher.joint]
    return [sketch.Projection(array.whole()) for array in arrays]


@lru_cache(maxsize=1)
def _cell_finder(centroids: Centroids) -> cells.CellFinder:
    return cells.CellFinder(centroids.centroids.whole())


@lru_cache(maxsize=1)
def _restoring(sketcher: Sketcher, n_descriptors: int, position: int) -> Array:
    *projections, joint = _projections(sketcher, n_descriptors)
    parts = [sketcher.projected_sample(other).whole() for other in range(n_descriptors)]
    return sketch.restoring(sketch.sketches(parts, joint), parts[position], projections[position])


@lru_cache(maxsize=1)
def _runs_by_cell(store: Store, search_index: SearchIndex, segments: tuple[Segment, ...]) -> Array:
    """3 × runs of ids that share a cell: that cell, the first id and the length, in the order of the cells.

    A segment's rows lie in that order too, so there are far fewer runs than rows.
    """
    found = []
    for segment in segments:
        stored = store.open(Cells, search_index.cells_piece(segment)).cells
        for number in range(len(stored.chunking)):
            row_cells, ids = (
                stored.chunk(number),
                segment_ids(store, segment).at(stored.chunking.rows_of(number)),
            )
            starts = np.flatnonzero((np.diff(row_cells, prepend=-1) != 0) | (np.diff(ids, prepend=-1) != 1))
            found.append(
                np.array([row_cells[starts], ids[starts], np.diff(starts, append=len(ids))], np.int32)
            )
    runs = np.concatenate(found, axis=1)
    return np.ascontiguousarray(runs[:, np.argsort(runs[0], kind="stable")])
