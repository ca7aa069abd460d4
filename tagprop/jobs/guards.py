"""Checks that keep an accident from replacing good results."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation import measures
from tagprop.heads.held_out import HeldOut
from tagprop.jobs.state import Run
from tagprop.store.snapshot import Snapshot

LEAST_LOSS = 5  # Losing fewer images or tags is never "many".
LEAST_SHARED_IMAGES = 20
GREATEST_DROP = 0.1  # Of the published model's mAP.


def check_losses(run: Run) -> None:
    """An image that has moved, or was edited in place, is not lost."""
    baseline = run.baseline("catalog")
    if baseline is None or run.settings.allow_loss:
        return
    after = [file for file in run.files if not file.problem]
    paths, contents = {file.path for file in after}, {file.content for file in after}
    known: set[str] = set()
    images_before = images_kept = tags_before = 0
    for file in baseline.catalog.files():
        if not file.problem:
            images_before, tags_before = images_before + 1, tags_before + len(set(file.tags))
            images_kept += file.path in paths or file.content in contents
            known.update((file.path, file.content))
    # New images must not make up for tags that the old ones have lost.
    tags_now = sum(len(set(file.tags)) for file in after if file.path in known or file.content in known)
    for what, old, new in (("images", images_before, images_kept), ("tags", tags_before, tags_now)):
        if old - new >= LEAST_LOSS and old - new > run.settings.max_loss * old:
            raise InputError(
                f"{old - new:,} of the {old:,} {what} of the last run are gone, so nothing was published. "
                "If that is intended, run again with --allow-loss."
            )


def check_quality(run: Run) -> None:
    """Compare the two models' mAP on the images and words that both were measured on."""
    old, new = run.baseline("catalog", "model", "held_out", "folds"), run.snapshot
    if old is None or old.manifest.evaluation == new.manifest.evaluation:
        return
    rows = _shared_rows(old, new)
    words = np.stack(_shared(np.array(old.catalog.vocabulary), np.array(new.catalog.vocabulary)), axis=1)
    if len(rows[0]) < LEAST_SHARED_IMAGES or not len(words):
        return
    words = words[np.argsort(words[:, 1])]
    batches = [words[own] for own in HeldOut(new).tag_groups(words[:, 1])]
    pairs = np.concatenate(run.cluster.map("publish-compare", partial(_compare, old, new), batches))
    if not len(pairs):
        return
    before, after = pairs.mean(axis=0)
    if after >= (1 - GREATEST_DROP) * before or measures.mean_interval(pairs[:, 1] - pairs[:, 0])[1] >= 0:
        return
    finding = (
        f"The new model's mAP is {after:.1%}, and the published one's {before:.1%}, on the same "
        f"{len(rows[0]):,} images."
    )
    # To ask for another variant by name is to choose it.
    if not run.settings.allow_worse and old.model().variant == new.model().variant:
        raise InputError(f"{finding} It was not published. To publish it, run again with --allow-worse.")
    run.warn(f"{finding} `tagprop rollback` returns to the earlier one.")


def _shared(old: Array, new: Array) -> tuple[Array, Array]:
    return np.intersect1d(old, new, assume_unique=True, return_indices=True)[1:]


def _shared_rows(old: Snapshot, new: Snapshot) -> tuple[Array, Array]:
    return _shared(*(side.catalog.hash_prefixes[side.catalog.evaluated] for side in (old, new)))


def _compare(old: Snapshot, new: Snapshot, words: Array) -> Array:
    """Both columns of `words` ascend, as vocabularies are sorted."""
    sides, rows, precisions = (HeldOut(old), HeldOut(new)), _shared_rows(old, new), []
    columns = (side.columns(own) for side, own in zip(sides, words.T, strict=True))
    for pair, *scores in zip(words, *columns, strict=True):
        truths = [sides[side].relevant(pair[side])[rows[side]] for side in (0, 1)]
        # Test tags are the judge of both models. In folds the tags are also what is learnt, and spoilt tags
        # would fail the published model as well, so each model answers to its own.
        if new.catalog.has_test_split:
            truths[0] = truths[1]
        if truths[0].any() and truths[1].any():
            precisions.append(
                [measures.ranking_quality(scores[side][rows[side]], truths[side])[0] for side in (0, 1)]
            )
    return np.reshape(precisions, (-1, 2))
