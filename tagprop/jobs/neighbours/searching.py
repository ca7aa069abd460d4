"""Search, selection and measuring, each building on an earlier version's."""

from functools import lru_cache, partial
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.planning.search import LEAST_MEASURED, SPARE_DEPTH
from tagprop.neighbours import candidates, duplicates, search
from tagprop.query.search_index import SketchIndex
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.base import Artifact
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.neighbours import Candidates, CandidatesSummary, Neighbours, NeighboursSummary
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot


def _as_base(snapshot: Snapshot, earlier: Snapshot | None, kind: type[Artifact[Any]]) -> Snapshot | None:
    """An earlier version's results can be built on if they are whole, and today's would be the same."""
    usable = (
        earlier
        and earlier.manifest.search_key() == snapshot.manifest.search_key()
        and earlier.manifest.is_current(kind)
        and earlier.has_whole(Catalog, kind)
    )
    return earlier if usable else None


def find_candidates(
    cluster: Cluster, snapshot: Snapshot, n_neighbours: int, earlier: Snapshot | None
) -> tuple[Snapshot, int]:
    """The snapshot with lists that serve up to `n_neighbours`, and the number of pairs compared."""
    manifest, blocks = snapshot.manifest, snapshot.blocks
    needed = max(n_neighbours, LEAST_MEASURED if manifest.search_index else duplicates.ORDINARY_RANK)
    found = snapshot.store.artifact_for(
        Candidates, manifest.search_key(), snapshot.catalog.rows_key, needed, blocks.block_rows
    )
    snapshot, n_pairs = snapshot.holding(found), 0
    if not found.is_whole():
        write = partial(_search_block, snapshot, _as_base(snapshot, earlier, Candidates), needed)
        n_pairs = sum(cluster.fill("neighbours-search", found, len(blocks), write))
        found.seal(len(blocks), CandidatesSummary(serves=needed))
    return snapshot, n_pairs


def _search_block(snapshot: Snapshot, base: Snapshot | None, needed: int, part: Part) -> int:
    catalog, reader, rows = snapshot.catalog, snapshot.descriptors(), snapshot.blocks.row_range(part.number)
    ids, references = catalog.ids[rows], catalog.reference_ids
    depth, n_pairs = min(int(needed * SPARE_DEPTH), len(references)), 0
    search_index = SketchIndex(snapshot) if snapshot.manifest.search_index else None
    keys = candidates.empty(
        len(ids), 1 if search_index else candidates.list_count(len(reader.metrics)), depth
    )

    def search_among(query_ids: Array, reference_ids: Array) -> Array:
        nonlocal n_pairs
        if search_index:
            return search_index.search(search_index.sketches(query_ids), query_ids, reference_ids, depth)
        n_pairs += len(query_ids) * len(reference_ids)
        queries = reader.prepare(query_ids) if len(query_ids) and len(reference_ids) else []
        return search.search(reader.metrics, queries, query_ids, reader.references(reference_ids), depth)

    if base is not None:
        known, old_rows = shared_positions(ids, base.catalog.ids)
        keys[known] = candidates.carry_over(
            base[Candidates].keys.take(old_rows),
            len(base.catalog.reference_ids) - base.catalog.training[old_rows],
            references,
            search_among(ids[known], _new_references(base.catalog, catalog)),
            depth,
        )
    possible = len(references) - catalog.training[rows]
    short = (keys != candidates.EMPTY).sum(axis=2).min(axis=1) < np.minimum(needed, possible)
    keys[short] = search_among(ids[short], references)
    snapshot[Candidates].keys.write_chunk(part, keys, snapshot.blocks)
    return n_pairs


@lru_cache(maxsize=1)
def _new_references(before: Catalog, after: Catalog) -> Array:
    return np.setdiff1d(after.reference_ids, before.reference_ids, assume_unique=True)


def select_and_measure(
    cluster: Cluster,
    snapshot: Snapshot,
    selection: search.Selection,
    n_neighbours: int,
    earlier: Snapshot | None,
) -> Snapshot:
    if snapshot.manifest.search_index:
        selection, n_neighbours = "combined", max(n_neighbours, LEAST_MEASURED)
    n_neighbours = min(n_neighbours, len(snapshot.catalog.reference_ids))
    measured = snapshot.store.artifact_for(Neighbours, snapshot.manifest.candidates, selection, n_neighbours)
    snapshot = snapshot.holding(measured)
    if not measured.is_whole():
        write = partial(
            _measure_block, snapshot, _as_base(snapshot, earlier, Neighbours), selection, n_neighbours
        )
        cluster.fill("neighbours-measure", measured, len(snapshot.blocks), write)
        measured.seal(len(snapshot.blocks), NeighboursSummary(selection=selection, n_neighbours=n_neighbours))
    return snapshot


def _measure_block(
    snapshot: Snapshot, base: Snapshot | None, selection: search.Selection, n_neighbours: int, part: Part
) -> None:
    reader, ids = snapshot.descriptors(), snapshot.catalog.ids[snapshot.blocks.row_range(part.number)]
    chosen = search.select(snapshot[Candidates].keys.chunk(part.number), selection, n_neighbours)
    n_metrics, missing = len(reader.metrics), chosen >= 0
    distances = np.zeros((*chosen.shape, n_metrics), np.float32)
    if base is not None:
        known, old_rows = shared_positions(ids, base.catalog.ids)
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
    snapshot[Neighbours].ids.write_chunk(part, chosen, snapshot.blocks)
    snapshot[Neighbours].distances.write_chunk(part, distances, snapshot.blocks)


def _pair_keys(rows: Array, neighbour_ids: Array) -> Array:
    return rows.astype(np.int64)[:, None] << 32 | neighbour_ids.view(np.uint32)
