"""The evaluate stage: annotation measures by blocks of rows, and ranking measures by blocks of words."""

from functools import partial
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.evaluation.queries import Query, protocol_queries, summarise_queries
from tagprop.heads.calibration import check_calibration
from tagprop.heads.folds import score_held_out
from tagprop.heads.held_out import HeldOut
from tagprop.jobs.evaluate.search_loss import NOTABLE_LOSS, estimate_loss
from tagprop.jobs.state import Run
from tagprop.model.likelihood import log_sigmoid
from tagprop.store.snapshot import Snapshot
from tagprop.views.pages import search_loss

_MOST_QUERIES_A_TASK = 500
_MOST_QUERY_SCORES = 10_000_000


def evaluate(run: Run) -> None:
    measured = check_calibration(run.cluster, measure(run.cluster, run.snapshot))
    run.draft = estimate_loss(run.cluster, measured).manifest
    if run.draft.search_loss:
        loss = run.snapshot.summary("search_loss")
        is_notable = loss["loss_intervals"]["map"][0] > NOTABLE_LOSS
        (run.warn if is_notable else run.note)(
            search_loss(loss) + " `--search exact` avoids that." * is_notable
        )
    run.record.measures = run.snapshot.summary("evaluation")["measures"]


def measure(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    snapshot = score_held_out(cluster, snapshot)
    catalog = snapshot.catalog
    truth = catalog.truth[catalog.evaluated]
    piece = snapshot.store.piece_for("evaluation", snapshot.manifest.held_out, truth.indptr, truth.indices)
    if not piece.is_whole():
        words = np.unique(truth.indices)
        held_out = HeldOut(snapshot)
        bands, groups = range(len(held_out.votes.chunking)), held_out.tag_groups(words)
        counts = np.sum(cluster.map("evaluate-tags", partial(_count, snapshot), bands), axis=0)[:, words]
        rankings = cluster.map("evaluate-rankings", partial(_rank, snapshot), [words[own] for own in groups])
        by_tag = measures.tag_measures(counts, np.concatenate(rankings))
        columns = {"word": words, "present": counts[0], "given": counts[1], **by_tag}
        summary = {
            "measured_on": "test" if catalog.has_test_split else "folds",
            "images": truth.shape[0],
            "near_duplicates": snapshot.summary("folds")["near_duplicates"] if snapshot.manifest.folds else 0,
            "measures": measures.summarise(by_tag),
            "intervals": measures.intervals(by_tag),
            "words": {name: values.tolist() for name, values in columns.items()},
        }
        piece.seal(0, summary)
    return snapshot.changed(evaluation=piece.name)


def _count(snapshot: Snapshot, index: int) -> Array:
    counts = np.zeros((3, len(snapshot.catalog.vocabulary)), np.int64)
    for rows, logits in HeldOut(snapshot).block(index):
        counts += measures.annotation_counts(logits, snapshot.catalog.truth[rows].toarray())
    return counts


def _rank(snapshot: Snapshot, words: Array) -> Array:
    held_out = HeldOut(snapshot)
    pairs = zip(held_out.columns(words), map(held_out.relevant, words), strict=True)
    return np.array([measures.ranking_quality(scores, relevant) for scores, relevant in pairs])


def measure_queries(cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    catalog = snapshot.catalog
    piece = snapshot.store.piece_for("queries", snapshot.manifest.evaluation)
    if not piece.is_whole():
        queries, sampled = protocol_queries(catalog.truth[catalog.evaluated])
        batches = _batches(queries, max(1, _MOST_QUERY_SCORES // len(catalog.ids)))
        results = cluster.map("evaluate-queries", partial(_answer, snapshot), batches)
        piece.seal(
            0, {**summarise_queries(np.array([row for rows in results for row in rows])), "sampled": sampled}
        )
    return piece.summary()


def _batches(queries: list[Query], most_tags: int) -> list[list[Query]]:
    batches: list[list[Query]] = []
    words: set[int] = set()
    for query in queries:
        if not batches or len(batches[-1]) == _MOST_QUERIES_A_TASK or len(words.union(query)) > most_tags:
            batches.append([])
            words = set()
        batches[-1].append(query)
        words.update(query)
    return batches


def _answer(snapshot: Snapshot, queries: list[Query]) -> list[tuple[float, ...]]:
    held_out = HeldOut(snapshot)
    words = np.unique(np.concatenate(queries))
    chances = np.array([log_sigmoid(logits)[0] for logits in held_out.columns(words)])
    present = np.array([held_out.relevant(word) for word in words])
    results: list[tuple[float, ...]] = []
    for query in queries:
        columns = np.searchsorted(words, query)
        relevant = np.asarray(present[columns].all(axis=0))
        results.append(
            (len(query), relevant.sum(), *measures.ranking_quality(chances[columns].sum(axis=0), relevant))
        )
    return results
