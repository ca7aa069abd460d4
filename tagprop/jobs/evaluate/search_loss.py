"""What approximate search lost: a sample of the measured images, scored again from their exact neighbours."""

from functools import partial
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids, Vectors
from tagprop.evaluation import measures
from tagprop.jobs.planning.search import EXACT_SAMPLE
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, search
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.neighbour_search import NeighbourSearch, Pool, Queries
from tagprop.store.artifacts.evaluation import SearchLoss
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot

NOTABLE_LOSS = 0.02  # Of mAP.
_MAX_REFERENCES_A_TASK = 65_536


def estimate_loss(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    loss = snapshot.store.artifact_for(SearchLoss, snapshot.manifest.evaluation)
    if not loss.is_whole():
        head, ids = open_head(snapshot), snapshot.catalog.sample(snapshot.catalog.evaluated, EXACT_SAMPLE)
        batches = np.array_split(ids, -(-len(ids) // snapshot.manifest.max_block_rows))
        exact = [_exact(cluster, head, batch) for batch in batches]
        [summary] = cluster.results(cluster.submit("evaluate-loss", partial(_compare, head, ids), [exact]))
        loss.seal(0, summary)
    return snapshot.holding(loss)


def _exact(cluster: Cluster, head: Head, ids: Ids) -> tuple[Any, Any]:
    """The futures of some images' exact neighbours and distances. A task takes a range of training images."""
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    n_tasks = max(cluster.threads, -(-catalog.n_training // _MAX_REFERENCES_A_TASK))
    id_ranges = catalog.id_ranges("training", -(-catalog.n_training // n_tasks))
    [vectors] = cluster.submit("evaluate-exact-load", snapshot.descriptors().read_all, [ids])
    tasks = [(vectors, number) for number in range(len(id_ranges))]
    lists = cluster.submit("evaluate-exact", partial(_search, snapshot, ids, id_ranges), tasks)
    merged = cluster.reduce("evaluate-exact-merge", _merge, lists)
    [chosen] = cluster.submit("evaluate-exact-select", partial(_select, head.variant.selection), [merged])
    del lists, merged
    measure = partial(_measure, snapshot, ids, id_ranges)
    by_range = cluster.submit("evaluate-exact-measure", measure, [(*task, chosen) for task in tasks])
    total = cluster.reduce("evaluate-exact-merge", sum, by_range)
    del by_range
    # Waiting here keeps one batch at a time in the workers' memory.
    cluster.results(cluster.submit("evaluate-exact-count", len, [total]), "evaluate-exact")
    return chosen, total


def _search(snapshot: Snapshot, ids: Ids, id_ranges: list[IdRange], task: tuple[list[Vectors], int]) -> Array:
    (vectors, number), searching = task, NeighbourSearch(snapshot)
    pool = Pool.of_ids(snapshot.catalog.ids_in(id_ranges[number]))
    queries = Queries(searching.reader, ids, vectors.__getitem__)
    return searching.exactly(queries, pool, snapshot[FittedModel].summary.n_neighbours)


def _merge(lists: list[Array]) -> Array:
    merged = lists[0]
    for keys in lists[1:]:
        merged = candidates.merge(merged, keys, keys.shape[-1])
    return np.ascontiguousarray(merged)


def _select(selection: search.Selection, keys: Array) -> Array:
    return search.select(keys, selection, keys.shape[-1])


def _measure(
    snapshot: Snapshot, ids: Ids, id_ranges: list[IdRange], task: tuple[list[Vectors], int, Ids]
) -> Array:
    (vectors, number, chosen), searching = task, NeighbourSearch(snapshot)
    queries = Queries(searching.reader, ids, vectors.__getitem__)
    return searching.measure(queries, chosen, snapshot.catalog.ids_in(id_ranges[number]))


def _compare(head: Head, ids: Ids, batches: list[tuple[Array, Array]]) -> dict[str, Any]:
    exact = head.images(ids, Neighbourhoods(*map(np.concatenate, zip(*batches, strict=True))))
    found, truth = head.images(ids), head.snapshot.catalog.at(ids).truth.toarray()
    sides = {
        name: measures.by_tag(head.all_logits(head.votes(images)), truth)
        for name, images in (("exact", exact), ("approximate", found))
    }
    weights = head.neighbour_weights(exact)
    kept = np.array(list(map(np.isin, exact.neighbourhoods.ids, found.neighbourhoods.ids)))
    losses = measures.intervals(sides["exact"], sides["approximate"])
    return {
        "images": len(ids),
        "weight_found": float(weights[kept].sum() / weights.sum()) if weights.any() else 1.0,
        **{name: measures.summarise(by_tag) for name, by_tag in sides.items()},
        "loss_intervals": {name: losses[name] for name in ("f1", "map")},
    }
