"""The paper's measures: of annotation by bands of rows, and of ranking by groups of tags."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.jobs.evaluate.ranking import rank_tags
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut, score_held_out
from tagprop.store.artifacts.evaluation import Evaluation, EvaluationSummary
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.snapshot import Snapshot


def measure(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    catalog = snapshot.catalog
    truth = catalog.truth[catalog.evaluated]
    if not catalog.is_measurable:
        return _unmeasured(snapshot)
    snapshot = score_held_out(cluster, open_head(snapshot))
    evaluation = snapshot.store.artifact_for(
        Evaluation, snapshot.manifest.held_out, truth.indptr, truth.indices
    )
    if not evaluation.is_whole():
        head, tag_ids = open_head(snapshot), np.flatnonzero(np.bincount(truth.indices))
        held_out = HeldOut(head)
        bands = held_out.votes.bands.split(held_out.rows)
        shares = [(rows, held_out.places_of(rows)) for rows in bands]
        counts = np.sum(cluster.map("evaluate-tags", partial(_count, head), shares), axis=0)[:, tag_ids]
        quality = rank_tags(cluster, "evaluate-rankings", head, held_out.rows, tag_ids, truth[:, tag_ids])
        by_tag = measures.tag_measures(counts, quality)
        columns = {"word": tag_ids, "present": counts[0], "given": counts[1], **by_tag}
        summary = EvaluationSummary(
            measured_on="test" if catalog.has_test_split else "folds",
            images=truth.shape[0],
            near_duplicates=snapshot[Folds].summary.near_duplicates if Folds in snapshot else 0,
            measures=measures.summarise(by_tag),
            intervals={name: list(bounds) for name, bounds in measures.intervals(by_tag).items()},
            by_tag={name: values.tolist() for name, values in columns.items()},
        )
        evaluation.seal(0, summary)
    return snapshot.holding(evaluation)


def _unmeasured(snapshot: Snapshot) -> Snapshot:
    evaluation = snapshot.store.artifact_for(Evaluation)
    if not evaluation.is_whole():
        nothing = dict.fromkeys(measures.TITLES)
        summary = EvaluationSummary(
            measured_on="nothing", images=0, near_duplicates=0, measures=nothing, intervals={}, by_tag={}
        )
        evaluation.seal(0, summary)
    return snapshot.holding(evaluation).changed(held_out="")


def _count(head: Head, share: tuple[Array, Array]) -> Array:
    catalog = head.snapshot.catalog
    counts = np.zeros((3, len(catalog.vocabulary)), np.int64)
    for rows, logits in HeldOut(head).in_batches(*share):
        counts += measures.annotation_counts(logits, catalog.at(rows).truth.toarray())
    return counts
