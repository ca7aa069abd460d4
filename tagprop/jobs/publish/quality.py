"""The guard against publishing a model that measures worse than the last."""

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation import measures
from tagprop.jobs.context import Context
from tagprop.jobs.evaluate.ranking import rank_tags
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import HeldOutVotes
from tagprop.store.snapshot import Snapshot

MIN_SHARED_IMAGES = 20
GREATEST_DROP = 0.1  # Of the published model's mAP.


def check_quality(context: Context, new: Snapshot) -> None:
    """Compare the two models' mAP on the images and tags that both were measured on."""
    old = context.baseline(Catalog, FittedModel, HeldOutVotes, Folds)
    if old is None or old.manifest.evaluation == new.manifest.evaluation:
        return
    if HeldOutVotes not in old or HeldOutVotes not in new:
        return
    shared = _shared(*(side.catalog.hash_prefixes[side.catalog.evaluated] for side in (old, new)))
    if (n_images := len(shared[0])) < MIN_SHARED_IMAGES:
        return
    old_head, new_head = open_head(old), open_head(new)
    pairs = _compare(context.cluster, (old_head, new_head), shared)
    if not len(pairs):
        return
    before, after = pairs.mean(axis=0)
    if after >= (1 - GREATEST_DROP) * before or measures.mean_interval(pairs[:, 1] - pairs[:, 0])[1] >= 0:
        return
    finding = (
        f"The new model's mAP is {after:.1%}, and the published one's {before:.1%}, on the same "
        f"{n_images:,} images."
    )
    # To ask for another variant by name is to choose it, and so it is to take all the tags away.
    is_alike = (old_head.variant, old_head.name) == (
        new_head.variant,
        new_head.name,
    ) and new.catalog.examples.nnz
    has_other_words = old.catalog.summary.has_everyday_words != new.catalog.summary.has_everyday_words
    if is_alike and not has_other_words and not context.settings.allow_worse:
        raise InputError(f"{finding} It was not published. To publish it, run again with --allow-worse.")
    context.journal.warn(f"{finding} `tagprop rollback` returns to the earlier one.")


def _shared(old: Array, new: Array) -> tuple[Array, Array]:
    return np.intersect1d(old, new, assume_unique=True, return_indices=True)[1:]


def _compare(cluster: Cluster, heads: tuple[Head, Head], shared: tuple[Array, Array]) -> Array:
    """Tags × 2: the average precision under each. `shared` has positions among each one's evaluated rows."""
    old, new = catalogs = [head.snapshot.catalog for head in heads]
    rows = [HeldOut(head).rows[positions] for head, positions in zip(heads, shared, strict=True)]
    tag_ids = _shared(np.array(old.vocabulary), np.array(new.vocabulary))
    truths = [catalogs[side].truth[rows[side]][:, tag_ids[side]] for side in (0, 1)]
    # Test tags are the judge of both models. In folds the tags are also what is learnt, and spoilt tags
    # would fail the published model as well, so each model answers to its own.
    if new.has_test_split:
        truths[0] = truths[1]
    judged = np.flatnonzero(truths[0].sum(axis=0) * truths[1].sum(axis=0))
    precisions = np.empty((len(judged), 2))
    for side, head in enumerate(heads) if len(judged) else ():
        row_order, tag_order = np.argsort(rows[side]), np.argsort(tag_ids[side][judged])
        columns = judged[tag_order]
        ranked = rows[side][row_order], tag_ids[side][columns], truths[side][row_order][:, columns]
        precisions[tag_order, side] = rank_tags(cluster, "publish-compare", head, *ranked)[:, 0]
    return precisions
