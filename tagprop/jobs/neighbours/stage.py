"""The neighbours stage: scales, then search, selection and measuring, each building on the last version's."""

from functools import lru_cache, partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.neighbours.compaction import compact
from tagprop.jobs.neighbours.search_index import file_segments, order_by_index
from tagprop.jobs.state import Run
from tagprop.model.variants import variant_named
from tagprop.neighbours import candidates, duplicates, search
from tagprop.neighbours.metric import Metric, mean_distance
from tagprop.query.search_index import SketchIndex
from tagprop.store.arrays import Chunking, write_block
from tagprop.store.catalog import Catalog, shared_positions
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

SCALE_SAMPLE = 750
LEAST_MEASURED = 100  # The sketch ranks roughly, so a small K is chosen from more by the true distances.
SPARE_DEPTH = 1.25  # Lists are kept longer than needed, so that a few deletions do not force a new search.


def neighbours(run: Run) -> None:
    _estimate_scales(run)
    run.save_draft()
    order_by_index(run)
    compact(run)
    file_segments(run.cluster, run.snapshot, run.draft.segments)
    count = run.settings.neighbours
    searched, pairs = find_candidates(run.cluster, run.snapshot, count, run.previous)
    selection = variant_named(run.settings.variant).selection
    run.draft = select_and_measure(run.cluster, searched, selection, count, run.previous).manifest
    run.record.searched_pairs += pairs


def _estimate_scales(run: Run) -> None:
    missing = [index for index, descriptor in enumerate(run.draft.descriptors) if descriptor.scale is None]
    if not missing:
        return
    catalog = run.snapshot.catalog
    rows = catalog.sample(catalog.training, SCALE_SAMPLE)
    scales = run.cluster.map("neighbours-scales", partial(_scale, run.snapshot, catalog.ids[rows]), missing)
    for index, scale in zip(missing, scales, strict=True):
        run.draft.descriptors[index].scale = scale
    run.draft.fit.remember(catalog.sha256s(rows))


def _scale(snapshot: Snapshot, ids: Array, index: int) -> float:
    descriptor = snapshot.manifest.descriptors[index]
    return mean_distance(
        Metric(descriptor.distance, descriptor.histogram), snapshot.descriptors().read(ids, index)
    )


def _as_base(snapshot: Snapshot, earlier: Snapshot | None, kind: str) -> Snapshot | None:
    """An earlier version's results can be built on if they are whole and have the same distances."""
    usable = (
        earlier
        and earlier.manifest.search_key() == snapshot.manifest.search_key()
        and earlier.is_whole("catalog", kind)
    )
    return earlier if usable else None


def find_candidates(
    cluster: Cluster, snapshot: Snapshot, count: int, earlier: Snapshot | None
) -> tuple[Snapshot, int]:
    """The snapshot with lists that serve up to `count` neighbours, and the number of pairs compared."""
    catalog, manifest = snapshot.catalog, snapshot.manifest
    needed = max(count, LEAST_MEASURED if manifest.index else duplicates.ORDINARY_RANK)
    chunking = Chunking.of(len(catalog.ids), manifest.settings["block_size"], manifest.most_block_rows)
    piece = snapshot.store.piece_for(
        "candidates", manifest.search_key(), catalog.rows_key, needed, chunking.block_rows
    )
    pairs = 0
    if not piece.is_whole():
        write = partial(_search_block, snapshot, _as_base(snapshot, earlier, "candidates"), chunking, needed)
        pairs = sum(cluster.fill("neighbours-search", piece, len(chunking), write))
        piece.seal(len(chunking), {"serves": needed})
    return snapshot.changed(candidates=piece.name), pairs


def _search_block(
    snapshot: Snapshot, base: Snapshot | None, chunking: Chunking, needed: int, part: Part
) -> int:
    catalog, reader = snapshot.catalog, snapshot.descriptors()
    ids, references = catalog.ids[chunking.row_range(part.number)], catalog.reference_ids
    depth, pairs = min(int(needed * SPARE_DEPTH), len(references)), 0
    index = SketchIndex(snapshot) if snapshot.manifest.index else None
    keys = candidates.empty(len(ids), 1 if index else candidates.list_count(len(reader.metrics)), depth)

    def search_among(query_ids: Array, reference_ids: Array) -> Array:
        nonlocal pairs
        if index:
            return index.search(index.sketches(query_ids), query_ids, reference_ids, depth)
        pairs += len(query_ids) * len(reference_ids)
        queries = reader.prepare(query_ids) if len(query_ids) and len(reference_ids) else []
        return search.search(reader.metrics, queries, query_ids, reader.references(reference_ids), depth)

    if base is not None:
        known, old_rows = shared_positions(ids, base.catalog.ids)
        keys[known] = candidates.carry_over(
            base.array("candidates", "keys").take(old_rows),
            len(base.catalog.reference_ids) - base.catalog.training[old_rows],
            references,
            search_among(ids[known], _new_references(base.catalog, catalog)),
            depth,
        )
    possible = len(references) - catalog.training[chunking.row_range(part.number)]
    short = (keys != candidates.EMPTY).sum(axis=2).min(axis=1) < np.minimum(needed, possible)
    keys[short] = search_among(ids[short], references)
    write_block(part, "keys", keys, chunking)
    return pairs


@lru_cache(maxsize=1)
def _new_references(before: Catalog, after: Catalog) -> Array:
    return np.setdiff1d(after.reference_ids, before.reference_ids, assume_unique=True)


def select_and_measure(
    cluster: Cluster, snapshot: Snapshot, selection: search.Selection, count: int, earlier: Snapshot | None
) -> Snapshot:
    if snapshot.manifest.index:
        selection, count = "combined", max(count, LEAST_MEASURED)
    count = min(count, len(snapshot.catalog.reference_ids))
    piece = snapshot.store.piece_for("neighbours", snapshot.manifest.candidates, selection, count)
    if not piece.is_whole():
        n_parts = len(snapshot.array("candidates", "keys").chunking)
        write = partial(_measure_block, snapshot, _as_base(snapshot, earlier, "neighbours"), selection, count)
        cluster.fill("neighbours-measure", piece, n_parts, write)
        piece.seal(n_parts, {"selection": selection, "count": count})
    return snapshot.changed(neighbours=piece.name)


def _measure_block(
    snapshot: Snapshot, base: Snapshot | None, selection: search.Selection, count: int, part: Part
) -> None:
    keys, reader = snapshot.array("candidates", "keys"), snapshot.descriptors()
    ids = snapshot.catalog.ids[keys.chunking.row_range(part.number)]
    chosen = search.select(keys.block(part.number), selection, count)
    distances = np.zeros((*chosen.shape, len(reader.metrics)), np.float32)
    missing = chosen >= 0
    if base is not None:
        known, old_rows = shared_positions(ids, base.catalog.ids)
        old = base.neighbourhoods(old_rows, base.summary("neighbours")["count"])
        _, places, old_places = np.intersect1d(
            _pair_keys(np.arange(len(ids)), chosen), _pair_keys(known, old.ids), return_indices=True
        )
        distances.reshape(-1, len(reader.metrics))[places] = old.distances.reshape(-1, len(reader.metrics))[
            old_places
        ]
        missing.flat[places] = False
    if missing.any():
        rows = missing.any(axis=1)
        wanted = np.where(missing, chosen, -1)[rows]
        references = reader.references(np.unique(chosen[missing]))
        distances[missing] = search.measure(reader.metrics, reader.prepare(ids[rows]), wanted, references)[
            missing[rows]
        ]
    if snapshot.manifest.index:
        chosen, distances = search.nearest_first(chosen, distances)
    write_block(part, "ids", chosen, keys.chunking)
    write_block(part, "distances", distances, keys.chunking)


def _pair_keys(rows: Array, neighbour_ids: Array) -> Array:
    return rows.astype(np.int64)[:, None] << 32 | neighbour_ids.view(np.uint32)
