"""What approximate search lost: a sample of the measured images, scored again from their exact neighbours."""

from functools import partial
from typing import Any

import numpy as np
from distributed import Future

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.heads.voter import Voter
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, search
from tagprop.neighbours.metric import Prepared
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 1000
NOTABLE_LOSS = 0.02  # Of mAP.
_MOST_REFERENCES_A_TASK = 65_536


def estimate_loss(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    if snapshot.manifest.index is None:
        return snapshot.changed(search_loss="")
    piece = snapshot.store.piece_for("search-loss", snapshot.manifest.evaluation)
    if not piece.is_whole():
        catalog = snapshot.catalog
        rows = catalog.sample(catalog.evaluated, SAMPLE_IMAGES)
        batches = np.array_split(rows, -(-len(rows) // snapshot.manifest.most_block_rows))
        exact = [_exact(cluster, snapshot, own) for own in batches]
        [summary] = cluster.results(
            cluster.submit("evaluate-loss", partial(_compare, snapshot, rows), [exact])
        )
        piece.seal(0, summary)
    return snapshot.changed(search_loss=piece.name)


def _exact(cluster: Cluster, snapshot: Snapshot, rows: Array) -> tuple[Future, Future]:
    """Ids and distances. Each task takes a stretch of the references, and the results stay on the workers."""
    ids, n_references = snapshot.catalog.ids[rows], len(snapshot.catalog.reference_ids)
    count = max(cluster.threads, -(-n_references // _MOST_REFERENCES_A_TASK))
    spans = [slice(n_references * own // count, n_references * (own + 1) // count) for own in range(count)]
    [queries] = cluster.submit("evaluate-exact-load", partial(_prepare, snapshot), [ids])
    lists = cluster.submit(
        "evaluate-exact", partial(_search, snapshot, ids), [(queries, span) for span in spans]
    )
    merged = cluster.reduce("evaluate-exact-merge", _merge, lists)
    [chosen] = cluster.submit("evaluate-exact-select", partial(_select, snapshot), [merged])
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


def _search(snapshot: Snapshot, ids: Array, task: tuple[list[Prepared], slice]) -> Array:
    (queries, span), reader = task, snapshot.descriptors()
    blocks = reader.references(snapshot.catalog.reference_ids[span])
    return search.search(reader.metrics, queries, ids, blocks, snapshot.summary("model")["count"])


def _merge(lists: list[Array]) -> Array:
    merged = lists[0]
    for keys in lists[1:]:
        merged = candidates.merge(merged, keys, keys.shape[-1])
    return np.ascontiguousarray(merged)


def _select(snapshot: Snapshot, keys: Array) -> Array:
    return search.select(keys, snapshot.model().variant.selection, keys.shape[-1])


def _measure(snapshot: Snapshot, task: tuple[list[Prepared], Array, slice]) -> Array:
    (queries, chosen, span), reader = task, snapshot.descriptors()
    blocks = reader.references(np.intersect1d(snapshot.catalog.reference_ids[span], chosen))
    return search.measure(reader.metrics, queries, chosen, blocks)


def _compare(snapshot: Snapshot, rows: Array, batches: list[tuple[Array, Array]]) -> dict[str, Any]:
    exact = Neighbourhoods(*map(np.concatenate, zip(*batches, strict=True)))
    catalog, model, voter = snapshot.catalog, snapshot.model(), Voter(snapshot)
    found, truth = snapshot.neighbourhoods(rows, exact.ids.shape[1]), catalog.truth[rows].toarray()
    sides = {
        name: measures.by_tag(model.all_logits(voter.of_rows(rows, own)), truth)
        for name, own in (("exact", exact), ("approximate", found))
    }
    weights = model.neighbour_weights(exact, catalog.labels)
    kept = np.array([np.isin(own, others) for own, others in zip(exact.ids, found.ids, strict=True)])
    losses = measures.intervals(sides["exact"], sides["approximate"])
    return {
        "images": len(rows),
        "weight_found": float(weights[kept].sum() / weights.sum()) if weights.any() else 1.0,
        **{name: measures.summarise(own) for name, own in sides.items()},
        "loss_intervals": {name: losses[name] for name in ("f1", "map")},
    }
