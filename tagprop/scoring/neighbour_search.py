"""The one entry to neighbour search, for stored images and for new ones, exactly or through the index."""

from collections.abc import Callable, Iterable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple, Self

import numpy as np

from tagprop.compiled import Array, Ids, Mask, Vectors
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, cells, search
from tagprop.neighbours.metric import Prepared
from tagprop.scoring.search_index import SketchIndex
from tagprop.store import cache
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.catalog.catalog import Catalog, IdRange
from tagprop.store.segments import DescriptorReader
from tagprop.store.snapshot import Snapshot

Read = Callable[[Any], Vectors]  # Gives some images' rows, for a descriptor's position or a kind of item.


class Queries:
    """The images whose neighbours are wanted. A stored image is never its own neighbour."""

    def __init__(self, reader: DescriptorReader, ids: Ids, read: Read | None = None) -> None:
        """Stored images have ids that ascend. New ones have the id −1, and `read` gives their vectors."""
        self.ids, self.are_stored, self._reader = ids, read is None, reader
        self.read = read or partial(reader.read, ids)

    @cached_property
    def prepared(self) -> list[Prepared]:
        return [metric.prepare(self.read(position)) for position, metric in enumerate(self._reader.metrics)]


class Pool(NamedTuple):
    """The images among which neighbours are looked for."""

    batches: Callable[[], Iterable[Ids]]  # All their ids, ascending. An exact search reads them all.
    contains: Callable[[Ids], Mask]  # Takes ids that ascend. A search through the index asks this.

    @classmethod
    def of_ids(cls, ids: Ids) -> Self:
        return cls(lambda: [ids], lambda others: np.isin(others, ids))

    @classmethod
    def of_training(cls, catalog: Catalog) -> Self:
        return cls(lambda: [_training_ids(catalog)], partial(catalog.has, flag="training"))


class NeighbourSearch:
    """One task's or one query's searches in a version."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._manifest, self.reader = snapshot, snapshot.manifest, snapshot.descriptors()
        self.n_pairs = 0  # The pairs that `among_training` has compared exactly.

    @property
    def n_lists(self) -> int:
        """How many candidate lists `among_training` gives for each image."""
        return 1 if self._manifest.neighbour_index else candidates.list_count(len(self.reader.metrics))

    def exactly(self, queries: Queries, pool: Pool, depth: int) -> Array:
        """Candidate keys as queries × lists × depth. The last list goes by the mean of the distances."""
        blocks = (block for ids in pool.batches() for block in self._references(ids))
        return search.search(self.reader.metrics, queries.prepared, queries.ids, blocks, depth)

    def through_index(
        self, queries: Queries, pool: Pool, depth: int, dilution: float = 1, n_probes: int = 0
    ) -> Array:
        """Candidate keys as queries × 1 × depth, by the distances of the sketches.

        Where the pool has only one in `dilution` of a cell's images, so many times as many cells are read.
        `n_probes` sets the number of cells instead.
        """
        index = self._index
        sketches = index.sketches(queries.ids) if queries.are_stored else index.sketch(queries.read)
        n_probes = n_probes or cells.probe_count(round(depth * dilution))
        return index.search(sketches, queries.ids, pool.contains, depth, n_probes)

    def among_training(self, queries: Queries, depth: int, only: Ids | None = None) -> Array:
        """Candidate keys, as this version finds neighbours. `only` narrows the training images."""
        catalog = self._snapshot.catalog
        if not len(queries.ids) or (only is not None and not len(only)):
            return candidates.empty(len(queries.ids), self.n_lists, depth)
        pool = Pool.of_training(catalog) if only is None else Pool.of_ids(only)
        if index := self._manifest.neighbour_index:
            return self.through_index(queries, pool, depth, index.dilution)
        self.n_pairs += len(queries.ids) * (catalog.n_training if only is None else len(only))
        return self.exactly(queries, pool, depth)

    def may_meet(self, ids: Ids, in_cells: Array, depth: int) -> Mask:
        """Whether `among_training` may compare each of some stored images with any image in some cells."""
        if not (stored := self._manifest.neighbour_index) or not len(ids):
            return np.ones(len(ids), bool)
        n_probes = cells.probe_count(round(depth * stored.dilution))
        return self._index.finder.may_probe(self._index.sketches(ids), in_cells, n_probes)

    def measure(self, queries: Queries, chosen: Ids, among: Ids | None = None) -> Array:
        """Queries × K × descriptors: the distances to the chosen neighbours, or to those `among` some ids."""
        wanted = np.unique(chosen[chosen >= 0]) if among is None else np.intersect1d(among, chosen)
        return search.measure(self.reader.metrics, queries.prepared, chosen, self._references(wanted))

    def ranked(self, chosen: Ids, distances: Array) -> Neighbourhoods:
        """The index ranks by sketches, so its neighbours are ranked again by their true distances."""
        if self._manifest.neighbour_index:
            chosen, distances = search.nearest_first(chosen, distances)
        return Neighbourhoods(chosen, distances)

    def neighbourhoods(self, queries: Queries) -> Neighbourhoods:
        """Search, select and measure, by the version's plan."""
        plan = self._manifest.neighbour_plan
        assert plan
        keys = self.among_training(
            queries, plan.depth if self._manifest.neighbour_index else plan.n_neighbours
        )
        chosen = search.select(keys, plan.selection, plan.n_neighbours)
        return self.ranked(chosen, self.measure(queries, chosen))

    @cached_property
    def _index(self) -> SketchIndex:
        return SketchIndex(self._snapshot)

    def _references(self, ids: Ids) -> Iterator[search.References]:
        """Few training images lie scattered over many chunks, so a process keeps their vectors together."""
        catalog = self._snapshot.catalog
        n_bytes = 4 * catalog.n_training * sum(descriptor.length for descriptor in self.reader.descriptors)
        is_scattered = 2 * catalog.n_training < catalog.n_images
        if is_scattered and n_bytes < cache.MAX_BYTES / 2 and catalog.has(ids, "training").all():
            for group in self.reader.in_chunks(ids):
                yield search.References(group, partial(self._read_training, group))
        else:
            yield from self.reader.references(ids)

    def _read_training(self, ids: Ids, position: int) -> Vectors:
        catalog = self._snapshot.catalog
        return _training_vectors(catalog, self.reader, position)[np.searchsorted(_training_ids(catalog), ids)]


def neighbourhoods_of(snapshot: Snapshot, ids: Ids, n_neighbours: int | None = None) -> Neighbourhoods:
    """The first neighbours of stored images, whose ids ascend. Those that are not stored are searched for."""
    plan, is_stored = snapshot.manifest.neighbour_plan, np.zeros(len(ids), bool)
    assert plan
    if Neighbours in snapshot:
        flag = snapshot[Neighbours].summary.flag
        is_stored = ~is_stored if flag == "all" else snapshot.catalog.has(ids, flag)
    neighbour_ids = np.empty((len(ids), plan.n_neighbours), np.int32)
    distances = np.empty((*neighbour_ids.shape, len(snapshot.manifest.descriptors)), np.float32)
    if is_stored.any():
        neighbour_ids[is_stored] = snapshot[Neighbours].take("neighbour_ids", ids[is_stored])
        distances[is_stored] = snapshot[Neighbours].take("distances", ids[is_stored])
    if not is_stored.all():
        searching = NeighbourSearch(snapshot)
        found = searching.neighbourhoods(Queries(searching.reader, ids[~is_stored]))
        neighbour_ids[~is_stored], distances[~is_stored] = found
    return Neighbourhoods(np.ascontiguousarray(neighbour_ids[:, :n_neighbours]), distances[:, :n_neighbours])


@cache.cached_read
def _training_ids(catalog: Catalog) -> Ids:
    """For an exact search, which a run chooses only while these are few."""
    return catalog.ids_in(IdRange("training"))


@cache.cached_read
def _training_vectors(catalog: Catalog, reader: DescriptorReader, position: int) -> Vectors:
    return reader.read(_training_ids(catalog), position)
