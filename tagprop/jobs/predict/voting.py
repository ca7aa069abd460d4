"""Every image's votes. While the model stays, only those that a change reaches are written again."""

from functools import partial

import numpy as np

from tagprop.catalog.changes import relabelled_ids
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.sharing import Unchanged, Writing, as_base, earlier_rows_of
from tagprop.scoring.head import Head
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.artifacts.votes import AllVotesSummary, Votes, bands
from tagprop.store.snapshot import Snapshot
from tagprop.store.strips import strip_rows


def write_votes(cluster: Cluster, head: Head, earlier: Snapshot | None) -> Votes:
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    inputs = (
        head.summary.digest,
        snapshot.images_key,
        catalog.training_key,
        strip_rows(len(catalog.vocabulary)),
    )
    writing = Writing.plan(snapshot, Votes, inputs, _unchanged(cluster, head, earlier))
    blocks = snapshot.blocks_of(len(writing.rows))
    chunking = bands(blocks)
    summary = AllVotesSummary(
        rows=chunking.rows,
        block_rows=chunking.block_rows,
        n_tags=len(catalog.vocabulary),
        has_originals=True,
        has_peaks=True,
        model_digest=head.summary.digest,
    )
    write = partial(head.write_band, writing.artifact, blocks)
    writing.finish(cluster, "predict-votes", chunking, write, summary)
    return writing.artifact


def _unchanged(cluster: Cluster, head: Head, earlier: Snapshot | None) -> Unchanged[Votes] | None:
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    base = as_base(snapshot, earlier, Votes, FittedModel, *[Neighbours] * head.has_neighbours)
    if not base or base[Votes].summary.model_digest != head.summary.digest:
        return None
    has_same_labels = base.catalog.training_key == catalog.training_key
    if base.catalog.vocabulary != catalog.vocabulary or not (has_same_labels or head.votes_are_local):
        return None
    earlier_rows = earlier_rows_of(snapshot, base)
    if head.has_neighbours:
        earlier_rows = snapshot[Neighbours].rows_shared_with(base[Neighbours], earlier_rows)
        if not has_same_labels and len(relabelled := relabelled_ids(base.catalog, catalog)):
            blocks = snapshot.blocks.group(np.flatnonzero(earlier_rows >= 0))
            reached = cluster.map("predict-reach", partial(_with_any_neighbour, snapshot, relabelled), blocks)
            earlier_rows[np.concatenate(reached)] = -1
    elif Neighbours in base:
        return None
    return Unchanged(base[Votes], earlier_rows)


def _with_any_neighbour(snapshot: Snapshot, ids: Array, rows: Array) -> Array:
    return rows[np.isin(snapshot[Neighbours].ids.take(rows), ids).any(axis=1)]
