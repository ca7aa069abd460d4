"""The paper's measures: of annotation by ranges of images, and of ranking by groups of tags."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import measures
from tagprop.jobs.base_version import examples_key
from tagprop.jobs.evaluate.ranking import rank_tags
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut, score_held_out
from tagprop.store.artifacts.evaluation import Evaluation, EvaluationSummary
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Candidates, Folds
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.snapshot import Snapshot


def measure(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    catalog = snapshot.catalog
    if not catalog.is_measurable:
        return _unmeasured(snapshot)
    snapshot = score_held_out(cluster, open_head(snapshot))
    model = snapshot[FittedModel].summary.digest, snapshot.manifest.search_key()
    inputs = *model, Candidates in snapshot, examples_key(snapshot), open_head(snapshot).evaluated_key
    evaluation = snapshot.store.artifact_for(Evaluation, *inputs)
    if not evaluation.is_whole():
        head, tag_ids = open_head(snapshot), np.flatnonzero(catalog.evaluated_counts)
        counted = cluster.map("evaluate-tags", partial(_count, head), HeldOut(head).id_ranges())
        counts = np.sum(counted, axis=0)[:, tag_ids]
        quality = rank_tags(cluster, "evaluate-rankings", head, tag_ids)
        by_tag = measures.tag_measures(counts, quality)
        columns = {"word": tag_ids, "present": counts[0], "given": counts[1], **by_tag}
        summary = EvaluationSummary(
            measured_on="test" if catalog.has_test_split else "folds",
            images=catalog.count(catalog.evaluated),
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


def _count(head: Head, id_range: IdRange) -> Array:
    catalog = head.snapshot.catalog
    counts = np.zeros((3, len(catalog.vocabulary)), np.int64)
    for ids, logits in HeldOut(head).in_batches(catalog.ids_in(id_range)):
        counts += measures.annotation_counts(logits, catalog.at(ids).truth.toarray())
    return counts
