"""The index of approximate search, opened for reading. A search loads only the shards that it probes."""

from collections.abc import Callable, Iterator
from functools import cached_property

import numpy as np

from tagprop.compiled import Array, Ids, Mask, Vectors
from tagprop.neighbours import candidates, cells, sketch
from tagprop.store.artifacts.neighbours import Centroids, InvertedLists, Sketcher
from tagprop.store.cache import cached_model
from tagprop.store.segments import DescriptorReader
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
        """The sketches of stored images, whose ids ascend."""
        return self._reader.read(ids, 0)

    def cells_of(self, ids: Ids) -> Array:
        """The cell of each stored image."""
        return self.finder.nearest(self.sketches(ids), 1)[:, 0]

    @property
    def finder(self) -> cells.CellFinder:
        return _cell_finder(self._store.open(Centroids, self._stored.centroids))

    def search(
        self, queries: Vectors, query_ids: Ids, are_usable: Callable[[Ids], Mask], depth: int, n_probes: int
    ) -> Array:
        """The nearest sketches, as candidate keys: queries × 1 × depth. `are_usable` gets ascending ids."""
        kept = candidates.empty(len(query_ids), 1, depth)
        if not kept.size:
            return kept
        probes = self.finder.nearest(queries, n_probes)
        ids, of_ids = self.in_cells(probes)
        usable = np.flatnonzero(are_usable(ids))
        for first in range(0, len(usable), SHARD_ROWS):
            rows = usable[first : first + SHARD_ROWS]
            shard = ids[rows], of_ids[rows], self.sketches(ids[rows])
            found = cells.search_shard(queries, query_ids, probes, shard, depth)[:, None]
            kept = candidates.merge(kept, found, depth) if first else found
        return kept

    def ids_along(self, position: int, direction: Array) -> Iterator[Ids]:
        """The ids in a few cells at a time, from the cells whose vectors lie farthest in a direction."""
        sketcher = self._store.open(Sketcher, self._stored.sketcher)
        reconstruction = _reconstruction(sketcher, len(self._manifest.descriptors), position)
        order = np.argsort(-(self.finder.centroids @ (reconstruction @ direction)))
        for first in range(0, len(order), _CELLS_A_STEP):
            yield self.in_cells(order[first : first + _CELLS_A_STEP])[0]

    def in_cells(self, wanted: Array) -> tuple[Ids, Array]:
        """The ids in some cells, ascending, and the cell of each. Some may be of deleted images."""
        ids, of_ids = np.concatenate([lists.in_cells(np.unique(wanted)) for lists in self._lists], axis=1)
        order = np.argsort(ids)
        return ids[order], of_ids[order]

    @cached_property
    def _lists(self) -> list[InvertedLists]:
        names = map(self._stored.lists_name, self._manifest.segments)
        return [self._store.open(InvertedLists, name) for name in names]

    @cached_property
    def _reader(self) -> DescriptorReader:
        return DescriptorReader(self._store, self._manifest.segments, [self._stored.sketch])


@cached_model
def _projections(sketcher: Sketcher, n_descriptors: int) -> list[sketch.Projection]:
    arrays = [*map(sketcher.projection, range(n_descriptors)), sketcher.joint]
    return [sketch.Projection(array.whole()) for array in arrays]


@cached_model
def _cell_finder(centroids: Centroids) -> cells.CellFinder:
    return cells.CellFinder(centroids.centroids.whole())


@cached_model
def _reconstruction(sketcher: Sketcher, n_descriptors: int, position: int) -> Array:
    *projections, joint = _projections(sketcher, n_descriptors)
    parts = [sketcher.projected_sample(other).whole() for other in range(n_descriptors)]
    return sketch.fit_reconstruction(sketch.sketches(parts, joint), parts[position], projections[position])
