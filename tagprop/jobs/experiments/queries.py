"""Measuring retrieval by several tags at once. As in the paper, all evaluated images are ranked in memory."""

from functools import partial
from itertools import chain
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.evaluation import measures
from tagprop.evaluation.queries import Query, protocol_queries, summarise_queries
from tagprop.model.likelihood import log_sigmoid
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut
from tagprop.store.artifacts.evaluation import QueryMeasures
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot

_MAX_QUERIES_A_TASK = 500
_MAX_QUERY_SCORES = 10_000_000


def measure_queries(cluster: Cluster, snapshot: Snapshot) -> dict[str, Any]:
    catalog = snapshot.catalog
    measured = snapshot.store.artifact_for(QueryMeasures, snapshot.manifest.evaluation)
    if not measured.is_whole():
        queries, sampled = protocol_queries(catalog.at(catalog.ids_in(IdRange(catalog.evaluated))).truth)
        batches = _batches(queries, max(1, _MAX_QUERY_SCORES // catalog.n_images))
        results = cluster.map("evaluate-queries", partial(_answer, open_head(snapshot)), batches)
        measured.seal(0, {**summarise_queries(np.array(list(chain(*results)))), "sampled": sampled})
    return measured.summary


def _batches(queries: list[Query], max_tags: int) -> list[list[Query]]:
    batches: list[list[Query]] = []
    tag_ids: set[int] = set()
    for query in queries:
        if not batches or len(batches[-1]) == _MAX_QUERIES_A_TASK or len(tag_ids.union(query)) > max_tags:
            batches.append([])
            tag_ids = set()
        batches[-1].append(query)
        tag_ids.update(query)
    return batches


def _answer(head: Head, queries: list[Query]) -> list[tuple[float, ...]]:
    catalog, tag_ids = head.snapshot.catalog, np.unique(np.concatenate(queries))
    ids = catalog.ids_in(IdRange(catalog.evaluated))
    log_scores = np.array([log_sigmoid(logits)[0] for logits in HeldOut(head).of_tags(tag_ids, ids)])
    present = catalog.at(ids).truth[:, tag_ids].T.toarray()
    results: list[tuple[float, ...]] = []
    for query in queries:
        columns = np.searchsorted(tag_ids, query)
        relevant = np.asarray(present[columns].all(axis=0))
        results.append(
            (len(query), relevant.sum(), *measures.ranking_quality(log_scores[columns].sum(axis=0), relevant))
        )
    return results
