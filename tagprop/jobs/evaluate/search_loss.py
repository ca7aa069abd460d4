"""What approximate search lost: a sample of the measured images, scored again from their exact neighbours."""

from functools import partial
from typing import Any

import numpy as np
from distributed import Future

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.jobs.planning.search import EXACT_SAMPLE
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, search
from tagprop.neighbours.metric import Prepared
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.store.artifacts.evaluation import SearchLoss
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.snapshot import Snapshot

NOTABLE_LOSS = 0.02  # Of mAP.
_MAX_REFERENCES_A_TASK = 65_536


def estimate_loss(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    loss = snapshot.store.artifact_for(SearchLoss, snapshot.manifest.evaluation)
    if not loss.is_whole():
        head, rows = open_head(snapshot), snapshot.catalog.sample(snapshot.catalog.evaluated, EXACT_SAMPLE)
        batches = np.array_split(rows, -(-len(rows) // snapshot.manifest.max_block_rows))
        exact = [_exact(cluster, head, batch) for batch in batches]
        [summary] = cluster.results(cluster.submit("evaluate-loss", partial(_compare, head, rows), [exact]))
        loss.seal(0, summary)
    return snapshot.holding(loss)


def _exact(cluster: Cluster, head: Head, rows: Array) -> tuple[Future, Future]:
    """The rows' exact neighbours and distances, which stay on the workers. A task takes some references."""
    snapshot = head.snapshot
    ids, references = snapshot.catalog.ids[rows], snapshot.catalog.reference_ids
    spans = np.array_split(references, max(cluster.threads, -(-len(references) // _MAX_REFERENCES_A_TASK)))
    [queries] = cluster.submit("evaluate-exact-load", partial(_prepare, snapshot), [ids])
    lists = cluster.submit(
        "evaluate-exact", partial(_search, snapshot, ids), [(queries, span) for span in spans]
    )
    merged = cluster.reduce("evaluate-exact-merge", _merge, lists)
    [chosen] = cluster.submit("evaluate-exact-select", partial(_select, head.variant.selection), [merged])
    del lists, merged
    parts = cluster.submit(
        "evaluate-exact-measure", partial(_measure, snapshot), [(queries, chosen, span) for span in spans]
    )
    total = cluster.reduce("evaluate-exact-merge", sum, parts)
    del parts
    # Waiting here keeps one batch at a time in the workers' memory.
    cluster.results(cluster.submit("evaluate-exact-count", len, [total]), "evaluate-exact")
    return chosen, total


def _prepare(snapshot: Snapshot, ids: Array) -> list[Prepared]:
    return snapshot.descriptors().prepare(ids)


def _search(snapshot: Snapshot, ids: Array, task: tuple[list[Prepared], Array]) -> Array:
    (queries, span), reader = task, snapshot.descriptors()
    blocks = reader.references(span)
    return search.search(reader.metrics, queries, ids, blocks, snapshot[FittedModel].summary.n_neighbours)


def _merge(lists: list[Array]) -> Array:
    merged = lists[0]
    for keys in lists[1:]:
        merged = candidates.merge(merged, keys, keys.shape[-1])
    return np.ascontiguousarray(merged)


def _select(selection: search.Selection, keys: Array) -> Array:
    return search.select(keys, selection, keys.shape[-1])


def _measure(snapshot: Snapshot, task: tuple[list[Prepared], Array, Array]) -> Array:
    (queries, chosen, span), reader = task, snapshot.descriptors()
    blocks = reader.references(np.intersect1d(span, chosen))
    return search.measure(reader.metrics, queries, chosen, blocks)


def _compare(head: Head, rows: Array, batches: list[tuple[Array, Array]]) -> dict[str, Any]:
    exact = head.images(rows, Neighbourhoods(*map(np.concatenate, zip(*batches, strict=True))))
    found, truth = head.images(rows), head.snapshot.catalog.at(rows).truth.toarray()
    sides = {
        name: measures.by_tag(head.all_logits(head.votes(images)), truth)
        for name, images in (("exact", exact), ("approximate", found))
    }
    weights = head.neighbour_weights(exact)
    kept = np.array(list(map(np.isin, exact.neighbourhoods.ids, found.neighbourhoods.ids)))
    losses = measures.intervals(sides["exact"], sides["approximate"])
    return {
        "images": len(rows),
        "weight_found": float(weights[kept].sum() / weights.sum()) if weights.any() else 1.0,
        **{name: measures.summarise(by_tag) for name, by_tag in sides.items()},
        "loss_intervals": {name: losses[name] for name in ("f1", "map")},
    }
