"""The guard against publishing a model that measures worse than the last."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation import measures
from tagprop.heads.head import Head
from tagprop.heads.held_out import HeldOut
from tagprop.heads.registry import open_head
from tagprop.jobs.context import Context
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import HeldOutVotes
from tagprop.store.snapshot import Snapshot

LEAST_SHARED_IMAGES = 20
GREATEST_DROP = 0.1  # Of the published model's mAP.


def check_quality(context: Context, new: Snapshot) -> None:
    """Compare the two models' mAP on the images and tags that both were measured on."""
    old = context.baseline(Catalog, FittedModel, HeldOutVotes, Folds)
    if old is None or old.manifest.evaluation == new.manifest.evaluation:
        return
    if HeldOutVotes not in old or HeldOutVotes not in new:
        return
    n_images = len(_shared_rows(old, new)[0])
    tag_ids = np.stack(_shared(np.array(old.catalog.vocabulary), np.array(new.catalog.vocabulary)), axis=1)
    if n_images < LEAST_SHARED_IMAGES or not len(tag_ids):
        return
    old_head, new_head, tag_ids = open_head(old), open_head(new), tag_ids[np.argsort(tag_ids[:, 1])]
    groups = [tag_ids[positions] for positions in HeldOut(new_head).tag_groups(tag_ids[:, 1])]
    pairs = np.concatenate(
        context.cluster.map("publish-compare", partial(_compare, old_head, new_head), groups)
    )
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
    if is_alike and not context.settings.allow_worse:
        raise InputError(f"{finding} It was not published. To publish it, run again with --allow-worse.")
    context.journal.warn(f"{finding} `tagprop rollback` returns to the earlier one.")


def _shared(old: Array, new: Array) -> tuple[Array, Array]:
    return np.intersect1d(old, new, assume_unique=True, return_indices=True)[1:]


def _shared_rows(old: Snapshot, new: Snapshot) -> tuple[Array, Array]:
    return _shared(*(side.catalog.hash_prefixes[side.catalog.evaluated] for side in (old, new)))


def _compare(old: Head, new: Head, tag_ids: Array) -> Array:
    """Each tag's average precision under both. The columns of `tag_ids` ascend, as vocabularies do."""
    sides, rows, precisions = (HeldOut(old), HeldOut(new)), _shared_rows(old.snapshot, new.snapshot), []
    columns = (side.columns(side_ids) for side, side_ids in zip(sides, tag_ids.T, strict=True))
    for pair, *scores in zip(tag_ids, *columns, strict=True):
        truths = [sides[side].relevant(pair[side])[rows[side]] for side in (0, 1)]
        # Test tags are the judge of both models. In folds the tags are also what is learnt, and spoilt tags
        # would fail the published model as well, so each model answers to its own.
        if new.snapshot.catalog.has_test_split:
            truths[0] = truths[1]
        if truths[0].any() and truths[1].any():
            precisions.append(
                [measures.ranking_quality(scores[side][rows[side]], truths[side])[0] for side in (0, 1)]
            )
    return np.reshape(precisions, (-1, 2))
