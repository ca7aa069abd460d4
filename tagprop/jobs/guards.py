"""Checks that keep an accident from replacing good results."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation import measures
from tagprop.jobs.state import Run
from tagprop.store.held_out import HeldOut
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

LEAST_LOSS = 5  # Losing fewer images or tags is never "many".
LEAST_SHARED_IMAGES = 20
GREATEST_DROP = 0.1  # Of the published model's mAP.


def check_losses(run: Run) -> None:
    """An image that has moved, or was edited in place, is not lost."""
    baseline = run.baseline("catalog")
    if baseline is None or run.settings.allow_loss:
        return
    before = [file for file in baseline.catalog.files() if not file.problem]
    after = [file for file in run.files if not file.problem]
    paths, contents = {file.path for file in after}, {file.content for file in after}
    kept = [file for file in before if file.path in paths or file.content in contents]
    known_paths, known_contents = {file.path for file in before}, {file.content for file in before}
    # New images must not make up for tags that the old ones have lost.
    tags_now = sum(
        len(set(file.tags)) for file in after if file.path in known_paths or file.content in known_contents
    )
    for what, old, new in (
        ("images", len(before), len(kept)),
        ("tags", sum(len(set(file.tags)) for file in before), tags_now),
    ):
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
    rows = _shared(*(np.array(side.catalog.contents)[side.catalog.evaluated] for side in (old, new)))
    words = np.stack(_shared(np.array(old.catalog.vocabulary), np.array(new.catalog.vocabulary)), axis=1)
    if len(rows[0]) < LEAST_SHARED_IMAGES or not len(words):
        return
    batches = slabs(words, max(len(old.catalog.ids), len(new.catalog.ids)))
    pairs = np.concatenate(run.cluster.map("publish-compare", partial(_compare, old, new, rows), batches))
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


def _compare(old: Snapshot, new: Snapshot, rows: tuple[Array, Array], words: Array) -> Array:
    scores, truths = [], []
    for snapshot, own_rows, own_words in zip((old, new), rows, words.T, strict=True):
        held_out, ascending = HeldOut(snapshot), np.sort(own_words)
        scores.append(held_out.columns(ascending)[own_rows][:, np.searchsorted(ascending, own_words)].T)
        truths.append(held_out.truth[:, own_words].toarray()[own_rows].T)
    # Test tags are the judge of both models. In folds the tags are also what is learnt, and spoilt tags
    # would fail the published model as well, so each model answers to its own.
    if new.catalog.has_test_split:
        truths[0] = truths[1]
    judged = np.flatnonzero(truths[0].any(axis=1) & truths[1].any(axis=1))
    precisions = [
        [measures.ranking_quality(scores[side][word], truths[side][word])[0] for side in (0, 1)]
        for word in judged
    ]
    return np.reshape(precisions, (-1, 2))
