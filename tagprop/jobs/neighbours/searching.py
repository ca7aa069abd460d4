"""Search, selection and measuring, each building on an earlier version's."""

from functools import lru_cache, partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.planning.search import MIN_MEASURED, SPARE_DEPTH
from tagprop.jobs.sharing import Unchanged, Writing, as_base, earlier_rows_of
from tagprop.neighbours import candidates, duplicates, search
from tagprop.scoring.search_index import SketchIndex
from tagprop.store.arrays import Chunking
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.neighbours import Candidates, CandidatesSummary, Neighbours, NeighboursSummary
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

# Past this many expected changes to a list, looking for the lists that stay would cost more than it saves.
_MAX_CHANGES_A_LIST = 0.4


def find_candidates(
    cluster: Cluster, snapshot: Snapshot, n_neighbours: int, earlier: Snapshot | None
) -> tuple[Snapshot, int]:
    """The snapshot with lists that serve up to `n_neighbours`, and the number of pairs compared."""
    manifest, base = snapshot.manifest, as_base(snapshot, earlier, Candidates)
    needed = max(n_neighbours, MIN_MEASURED if manifest.search_index else duplicates.ORDINARY_RANK)
    unchanged, n_pairs = _unchanged_lists(cluster, snapshot, base, needed)
    inputs = manifest.search_key(), snapshot.catalog.rows_key, needed
    writing = Writing.plan(snapshot, Candidates, inputs, unchanged)
    snapshot, blocks = snapshot.holding(writing.artifact), snapshot.blocks_of(len(writing.rows))
    write, summary = partial(_search_block, snapshot, base, needed, blocks), CandidatesSummary(serves=needed)
    return snapshot, n_pairs + sum(writing.finish(cluster, "neighbours-search", blocks, write, summary))


def _unchanged_lists(
    cluster: Cluster, snapshot: Snapshot, base: Snapshot | None, needed: int
) -> tuple[Unchanged[Candidates] | None, int]:
    """The lists that no reference has entered or left, and the pairs that were compared to find them."""
    if base is None:
        return None, 0
    earlier, references, depth = base[Candidates], snapshot.catalog.reference_ids, _depth(snapshot, needed)
    n_lists, earlier_depth = earlier.keys.row_shape
    n_changed = len(np.setxor1d(references, base.catalog.reference_ids, assume_unique=True))
    # An image's lists have many references in common, so they count as the root of their number.
    reaches_many = n_changed * depth * n_lists**0.5 > _MAX_CHANGES_A_LIST * len(references)
    if reaches_many or (earlier.summary.serves, earlier_depth) != (needed, depth):
        return None, 0
    earlier_rows, n_pairs = earlier_rows_of(snapshot, base), 0
    blocks = snapshot.blocks.group(np.flatnonzero(earlier_rows >= 0)) if n_changed else []
    for rows, n_compared in cluster.map(
        "neighbours-reach", partial(_reached, snapshot, base, needed), blocks
    ):
        earlier_rows[rows], n_pairs = -1, n_pairs + n_compared
    return Unchanged(earlier, earlier_rows), n_pairs


def _depth(snapshot: Snapshot, needed: int) -> int:
    return min(int(needed * SPARE_DEPTH), snapshot.catalog.n_references)


def _reached(snapshot: Snapshot, base: Snapshot, needed: int, rows: Array) -> tuple[Array, int]:
    search, ids = _Search(snapshot, _depth(snapshot, needed)), snapshot.catalog.at(rows).ids
    old_rows = base.catalog.find(ids)[1]
    old = base[Candidates].keys.take(old_rows)
    return rows[(search.carried_over(base, old_rows, old) != old).any(axis=(1, 2))], search.n_pairs


def _search_block(
    snapshot: Snapshot, base: Snapshot | None, needed: int, blocks: Chunking, part: Part, rows: Array
) -> int:
    catalog, search = snapshot.catalog, _Search(snapshot, _depth(snapshot, needed))
    block = catalog.at(rows)
    ids = block.ids
    keys = candidates.empty(len(ids), search.n_lists, search.depth)
    if base is not None:
        known, old_rows = base.catalog.find(ids)
        keys[known] = search.carried_over(base, old_rows, base[Candidates].keys.take(old_rows))
    possible = catalog.n_references - block.training
    short = (keys != candidates.EMPTY).sum(axis=2).min(axis=1) < np.minimum(needed, possible)
    keys[short] = search.among(ids[short])
    snapshot[Candidates].keys.write_chunk(part, keys, blocks)
    return search.n_pairs


class _Search:
    """One task's search, exact or through the index. It counts the pairs that it compares exactly."""

    def __init__(self, snapshot: Snapshot, depth: int) -> None:
        self._catalog, self._reader, self.depth = snapshot.catalog, snapshot.descriptors(), depth
        self._index = SketchIndex(snapshot) if snapshot.manifest.search_index else None
        self.n_lists, self.n_pairs = 1 if self._index else candidates.list_count(len(self._reader.metrics)), 0

    def among(self, ids: Array, reference_ids: Array | None = None) -> Array:
        """By default among all references."""
        catalog, reader = self._catalog, self._reader
        n_references = catalog.n_references if reference_ids is None else len(reference_ids)
        if not len(ids) or not n_references:
            return candidates.empty(len(ids), self.n_lists, self.depth)
        if self._index:
            are_usable = catalog.are_references if reference_ids is None else partial(_are_in, reference_ids)
            return self._index.search(self._index.sketches(ids), ids, are_usable, self.depth)
        self.n_pairs += len(ids) * n_references
        references = reader.references(catalog.reference_ids if reference_ids is None else reference_ids)
        return search.search(reader.metrics, reader.prepare(ids), ids, references, self.depth)

    def carried_over(self, base: Snapshot, old_rows: Array, old_keys: Array) -> Array:
        """Some of the base's lists, less the references that have left, and with the new ones."""
        old, listed = base.catalog.at(old_rows), np.unique(candidates.ids_of(old_keys))
        return candidates.carry_over(
            old_keys,
            base.catalog.n_references - old.training,
            listed[self._catalog.are_references(listed)],
            self.among(old.ids, _new_references(base.catalog, self._catalog)),
            self.depth,
        )


def _are_in(wanted: Array, ids: Array) -> Array:
    return np.isin(ids, wanted)


@lru_cache(maxsize=1)
def _new_references(before: Catalog, after: Catalog) -> Array:
    shared = set(before.borrowed())
    changed = (rows.reference_ids for rows in after.by_partition() if rows.piece.name not in shared)
    return np.concatenate([np.empty(0, np.int32), *(ids[~before.are_references(ids)] for ids in changed)])


def select_and_measure(
    cluster: Cluster,
    snapshot: Snapshot,
    selection: search.Selection,
    n_neighbours: int,
    earlier: Snapshot | None,
) -> Snapshot:
    if snapshot.manifest.search_index:
        selection, n_neighbours = "combined", max(n_neighbours, MIN_MEASURED)
    n_neighbours = min(n_neighbours, snapshot.catalog.n_references)
    base, unchanged = as_base(snapshot, earlier, Neighbours), None
    summary = NeighboursSummary(selection=selection, n_neighbours=n_neighbours)
    before = base and base.has_whole(Candidates) and base[Neighbours].summary
    if base and before and (before.selection, before.n_neighbours) == (selection, n_neighbours):
        earlier_rows = snapshot[Candidates].rows_shared_with(
            base[Candidates], earlier_rows_of(snapshot, base)
        )
        unchanged = Unchanged(base[Neighbours], earlier_rows)
    inputs = snapshot.manifest.candidates, selection, n_neighbours
    writing = Writing.plan(snapshot, Neighbours, inputs, unchanged)
    snapshot, blocks = snapshot.holding(writing.artifact), snapshot.blocks_of(len(writing.rows))
    write = partial(_measure_block, snapshot, base, selection, n_neighbours, blocks)
    writing.finish(cluster, "neighbours-measure", blocks, write, summary)
    return snapshot


def _measure_block(
    snapshot: Snapshot,
    base: Snapshot | None,
    selection: search.Selection,
    n_neighbours: int,
    blocks: Chunking,
    part: Part,
    block: Array,
) -> None:
    reader, ids = snapshot.descriptors(), snapshot.catalog.at(block).ids
    chosen = search.select(snapshot[Candidates].keys.take(block), selection, n_neighbours)
    n_metrics, missing = len(reader.metrics), chosen >= 0
    distances = np.zeros((*chosen.shape, n_metrics), np.float32)
    if base is not None:
        known, old_rows = base.catalog.find(ids)
        old = base[Neighbours].of_rows(old_rows, base[Neighbours].summary.n_neighbours)
        _, pairs, old_pairs = np.intersect1d(
            _pair_keys(np.arange(len(ids)), chosen), _pair_keys(known, old.ids), return_indices=True
        )
        distances.reshape(-1, n_metrics)[pairs] = old.distances.reshape(-1, n_metrics)[old_pairs]
        missing.flat[pairs] = False
    if missing.any():
        rows = missing.any(axis=1)
        wanted, references = (
            np.where(missing, chosen, -1)[rows],
            reader.references(np.unique(chosen[missing])),
        )
        measured = search.measure(reader.metrics, reader.prepare(ids[rows]), wanted, references)
        distances[missing] = measured[missing[rows]]
    if snapshot.manifest.search_index:
        chosen, distances = search.nearest_first(chosen, distances)
    snapshot[Neighbours].ids.write_chunk(part, chosen, blocks)
    snapshot[Neighbours].distances.write_chunk(part, distances, blocks)


def _pair_keys(rows: Array, neighbour_ids: Array) -> Array:
    return rows.astype(np.int64)[:, None] << 32 | neighbour_ids.view(np.uint32)
