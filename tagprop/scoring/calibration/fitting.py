"""Fitting a run's calibration: the head's curve, a shift for each tag, and what changes in a new event."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.model.probability import name_probabilities
from tagprop.model.probability.adjustment import Adjustment, Spreads
from tagprop.model.probability.curves import label_weights
from tagprop.scoring.calibration.event_votes import labelled_in_new_events
from tagprop.scoring.calibration.events import has_events
from tagprop.scoring.calibration.occasions import limits_in_new_events
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.folds import assign_folds
from tagprop.scoring.head import FittedCurve, Head, Labelled
from tagprop.scoring.pairs import SAMPLE_IMAGES, sample_pairs
from tagprop.store.artifacts.events import Events
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot

MIN_IMAGES = 20  # With fewer tagged images, the probabilities count as guesses.
_TAG_SPREAD = 0.8
_GROWTH = 1.05
_RARE_EXAMPLES, _MAX_UNLABELLED, _RARE_SPREADS = 3, 0.75, Spreads(0, 0.4, 0)
# Where tags are incomplete, the chance that one is given follows the curve more loosely.
_INCOMPLETE_SPREADS = Spreads(0.5, 0.2, _TAG_SPREAD)
_NEW_EVENT_SPREADS = Spreads(0.3, 0.1, _TAG_SPREAD, 0.3)


def calibration_inputs(snapshot: Snapshot) -> list[object]:
    """What the calibration follows from, besides the model and the training images' labels."""
    catalog = snapshot.catalog
    done = _has_enough_done(snapshot) and catalog.fingerprint("SELECT hash_prefix FROM images WHERE done")
    events = has_events(snapshot) and [snapshot[Events].summary.model_dump(), snapshot.manifest.event_votes]
    # New images may show a word that was absent, so the names are judged again as the collection grows.
    names = TagNames in snapshot and [name_probabilities.CONSTANTS, int(math.log(catalog.n_images, _GROWTH))]
    return [is_partial(snapshot), done, names, events]


def labelled_pairs(cluster: Cluster, head: Head) -> Labelled:
    """Sample the pairs that a head's curve is fitted on."""
    snapshot, on_done = head.snapshot, _has_enough_done(head.snapshot)
    ids = snapshot.catalog.sample("training AND done" if on_done else "training", SAMPLE_IMAGES)
    in_folds = head.on(assign_folds(cluster, snapshot)) if len(ids) else head
    pairs = sample_pairs(cluster, snapshot, ids, in_folds.votes_apart, head.logits)
    return Labelled(pairs, len(ids), is_partial(snapshot) and not on_done)


def fit_calibration(cluster: Cluster, head: Head) -> dict[str, Any]:
    """The summary of a `FittedCalibration`."""
    snapshot, on_done, labelled = (
        head.snapshot,
        _has_enough_done(head.snapshot),
        labelled_pairs(cluster, head),
    )
    basis = "done" if on_done else "tags" if labelled.n_images >= MIN_IMAGES else "guess"
    fitted = head.fit_curve(cluster, labelled)
    spreads = _INCOMPLETE_SPREADS if labelled.may_be_incomplete else Spreads(0, 0, _TAG_SPREAD)
    given = _adjusted_to(labelled, head, fitted, Adjustment(), spreads)
    summary = fitted.curve | {
        "on": basis,
        "given": asdict(given),
        "are_incomplete": labelled.may_be_incomplete,
        "label_frequency": fitted.label_frequency,
        "unlabelled": fitted.unlabelled.tolist(),
        "unlabelled_slope": _slope_of_rare_words(labelled, head, fitted),
    }
    if has_events(snapshot):
        held_out = labelled_in_new_events(cluster, head, on_done, labelled.may_be_incomplete)
        limits = limits_in_new_events(cluster, snapshot)
        if head.fact_mix:  # A place or a camera says for itself whether a new event has the tag.
            limits += (1 - limits) * head.fact_mix.deciding_weights(recurring_only=True)
        summary["new_events"] = {
            "adjustment": asdict(_adjusted_to(held_out, head, fitted, given, _NEW_EVENT_SPREADS)),
            "limits": limits.tolist(),
        }
    return summary


def _adjusted_to(
    labelled: Labelled, head: Head, fitted: FittedCurve, so_far: Adjustment, spreads: Spreads
) -> Adjustment:
    """What, after the curve and an adjustment so far, gives the logit that the pairs' tags are given."""
    pairs = labelled.pairs
    n_given = pairs.n_given(len(fitted.selection))
    pairs = pairs.only(pairs.is_sampled & ~np.isin(pairs.tag_ids, fitted.unlabelled))
    right = head.curve(fitted.curve)(pairs.votes, pairs.neighbour_distance, pairs.tag_ids)
    return Adjustment.fit(
        so_far.apply(right + np.log(fitted.label_frequency), pairs.tag_ids),
        pairs.tag_ids,
        pairs.labels,
        spreads,
        offsets=fitted.selection[pairs.tag_ids],
        weights=label_weights(pairs.labels, pairs.tag_ids, n_given, labelled.n_images),
    )


def _slope_of_rare_words(labelled: Labelled, head: Head, fitted: FittedCurve) -> float:
    """For logits above 0: how sure a word without an example may be, by how the rarest words fare here.

    That needs complete tags, and a list that the owner has been using.
    """
    pairs, n_tags = labelled.pairs, len(fitted.selection)
    if labelled.may_be_incomplete or len(fitted.unlabelled) > _MAX_UNLABELLED * n_tags:
        return 1.0
    is_rare = pairs.n_given(n_tags) <= _RARE_EXAMPLES
    logits = head.curve(fitted.curve)(pairs.votes, pairs.neighbour_distance, pairs.tag_ids)
    is_kept = pairs.is_sampled & is_rare[pairs.tag_ids] & (logits > 0)
    pairs = pairs.only(is_kept)
    # One word that is new in the list must not speak for all.
    weights = np.minimum(_RARE_EXAMPLES / np.bincount(pairs.tag_ids)[pairs.tag_ids], 1)
    adjustment = Adjustment.fit(logits[is_kept], pairs.tag_ids, pairs.labels, _RARE_SPREADS, weights=weights)
    return min(adjustment.slope, 1.0)


def _has_enough_done(snapshot: Snapshot) -> bool:
    """Where tags are incomplete, the images that the owner is done with have the only true negatives."""
    return is_partial(snapshot) and snapshot.catalog.totals.n_done_training >= MIN_IMAGES
