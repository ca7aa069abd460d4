"""The evaluate stage: annotation measures by blocks of rows, and ranking measures by blocks of words."""

from functools import partial
from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.evaluation.queries import Query, protocol_queries, summarise_queries
from tagprop.jobs.calibrate import check_calibration
from tagprop.jobs.cluster import Cluster
from tagprop.jobs.held_out import score_held_out
from tagprop.jobs.state import Run
from tagprop.model.likelihood import log_sigmoid
from tagprop.store.held_out import HeldOut
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

_MOST_QUERIES_A_TASK = 500
_MOST_QUERY_SCORES = 20_000_000


def evaluate(run: Run) -> None:
    run.draft = check_calibration(run.cluster, measure(run.cluster, run.snapshot)).manifest
    run.record.measures = run.snapshot.summary("evaluation")["measures"]


def measure(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    snapshot = score_held_out(cluster, snapshot)
    catalog = snapshot.catalog
    truth = catalog.truth[catalog.evaluated]
    piece = snapshot.store.piece_for("evaluation", snapshot.manifest.held_out, truth.indptr, truth.indices)
    if not piece.is_whole():
        words = np.unique(truth.indices)
        blocks = range(len(snapshot.array("neighbours", "ids").chunking))
        counts = np.sum(cluster.map("evaluate-tags", partial(_count, snapshot), blocks), axis=0)[:, words]
        rankings = cluster.map("evaluate-rankings", partial(_rank, snapshot), slabs(words, len(catalog.ids)))
        by_word = measures.word_measures(counts, np.concatenate(rankings))
        columns = {"word": words, "present": counts[0], "given": counts[1], **by_word}
        summary = {
            "measured_on": "test" if catalog.has_test_split else "folds",
            "images": truth.shape[0],
            "near_duplicates": snapshot.summary("folds")["near_duplicates"] if snapshot.manifest.folds else 0,
            "measures": measures.summarise(by_word),
            "intervals": measures.intervals(by_word),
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
    pairs = zip(held_out.columns(words).T, held_out.truth[:, words].toarray().T, strict=True)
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


def _batches(queries: list[Query], most_words: int) -> list[list[Query]]:
    batches: list[list[Query]] = []
    words: set[int] = set()
    for query in queries:
        if not batches or len(batches[-1]) == _MOST_QUERIES_A_TASK or len(words.union(query)) > most_words:
            batches.append([])
            words = set()
        batches[-1].append(query)
        words.update(query)
    return batches


def _answer(snapshot: Snapshot, queries: list[Query]) -> list[tuple[float, ...]]:
    held_out = HeldOut(snapshot)
    words = np.unique(np.concatenate(queries))
    chances, present = log_sigmoid(held_out.columns(words))[0], held_out.truth[:, words].toarray()
    results: list[tuple[float, ...]] = []
    for query in queries:
        columns = np.searchsorted(words, query)
        relevant = present[:, columns].all(axis=1)
        results.append(
            (len(query), relevant.sum(), *measures.ranking_quality(chances[:, columns].sum(axis=1), relevant))
        )
    return results
