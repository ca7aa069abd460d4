"""Choosing the neighbours from the candidates, and measuring every base distance to them."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.jobs.base_version import as_base
from tagprop.jobs.planning.search import MIN_MEASURED
from tagprop.neighbours import search
from tagprop.scoring.layer_writing import LayerWriter
from tagprop.scoring.neighbour_search import NeighbourSearch, Queries, neighbourhoods_of
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.neighbours import Candidates, Neighbours, NeighboursSummary
from tagprop.store.manifest import NeighbourPlan
from tagprop.store.snapshot import Snapshot


def select_and_measure(
    cluster: Cluster,
    snapshot: Snapshot,
    selection: search.Selection,
    n_neighbours: int,
    last: Snapshot | None,
) -> Snapshot:
    """The snapshot, which holds its candidates, with its neighbours."""
    if snapshot.manifest.neighbour_index:
        selection, n_neighbours = "combined", max(n_neighbours, MIN_MEASURED)
    lists = snapshot[Candidates]
    plan = NeighbourPlan(
        selection=selection,
        n_neighbours=min(n_neighbours, snapshot.catalog.n_training),
        depth=lists.summary.depth,
    )
    base, changed = as_base(snapshot, last, Neighbours), None
    if base and base.manifest.neighbour_plan == plan and base.has_whole(Candidates):
        changed = lists.ids_written_since(base[Candidates])
    writer = LayerWriter.plan(
        snapshot,
        Neighbours,
        lambda: (lists.name, snapshot.catalog.images_key, plan.model_dump()),
        lists.summary.flag,
        base[Neighbours] if base else None,
        changed,
    )
    snapshot = snapshot.changed(neighbour_plan=plan).holding(writer.artifact)
    write = partial(_write_neighbours, snapshot, base, plan)
    writer.write(cluster, "neighbours-measure", write, NeighboursSummary(flag=lists.summary.flag))
    return snapshot


def _write_neighbours(
    snapshot: Snapshot,
    base: Snapshot | None,
    plan: NeighbourPlan,
    output: TaskOutput,
    ids: Ids,
    shards: Chunking,
) -> None:
    """The distances of the pairs that the base has too are copied."""
    searching, n_metrics = NeighbourSearch(snapshot), len(snapshot.manifest.descriptors)
    chosen = search.select(snapshot[Candidates].take("keys", ids), plan.selection, plan.n_neighbours)
    distances, is_missing = np.zeros((*chosen.shape, n_metrics), np.float32), chosen >= 0
    if base is not None:
        known = np.flatnonzero(base.catalog.has(ids, base[Neighbours].summary.flag))
        old = neighbourhoods_of(base, ids[known])
        _, pairs, old_pairs = np.intersect1d(
            _pair_keys(np.arange(len(ids)), chosen), _pair_keys(known, old.ids), return_indices=True
        )
        distances.reshape(-1, n_metrics)[pairs] = old.distances.reshape(-1, n_metrics)[old_pairs]
        is_missing.flat[pairs] = False
    if (lacks_any := is_missing.any(axis=1)).any():
        wanted = np.where(is_missing, chosen, -1)[lacks_any]
        measured = searching.measure(Queries(searching.reader, ids[lacks_any]), wanted)
        distances[is_missing] = measured[is_missing[lacks_any]]
    chosen, distances = searching.ranked(chosen, distances)
    snapshot[Neighbours].neighbour_ids.write_chunk(output, chosen, shards)
    snapshot[Neighbours].distances.write_chunk(output, distances, shards)


def _pair_keys(positions: Array, neighbour_ids: Ids) -> Array:
    """One number for each pair of an image's position and a neighbour."""
    return positions.astype(np.int64)[:, None] << 32 | neighbour_ids.view(np.uint32)
