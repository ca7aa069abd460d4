"""Fitting a run's calibration: the head's curve, and then a shift for each tag from its own labels."""

from dataclasses import asdict
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.heads.completeness import is_partial
from tagprop.heads.folds import assign_folds
from tagprop.heads.head import Head, Labelled
from tagprop.heads.pairs import SAMPLE_IMAGES, sample_pairs
from tagprop.model import name_probabilities
from tagprop.model.adjustment import Adjustment, Spreads
from tagprop.model.curves import label_weights
from tagprop.store.snapshot import Snapshot

MIN_IMAGES = 20  # With fewer tagged images, the probabilities count as guesses.
_TAG_SPREAD = 0.8
# Where tags are incomplete, the chance that one is given follows the curve more loosely.
_INCOMPLETE_SPREADS = Spreads(0.5, 0.2, _TAG_SPREAD)


def calibration_inputs(snapshot: Snapshot) -> list[object]:
    """What the calibration follows from, besides the model and the training images' labels."""
    catalog = snapshot.catalog
    done = _has_enough_done(snapshot) and np.sort(catalog.hash_prefixes[catalog.reviewed.done])
    return [is_partial(snapshot), done, name_probabilities.CONSTANTS]


def fit_calibration(cluster: Cluster, head: Head) -> dict[str, Any]:
    """The summary of a `FittedCalibration`."""
    snapshot, catalog, on_done = head.snapshot, head.snapshot.catalog, _has_enough_done(head.snapshot)
    rows = catalog.sample(
        catalog.training & catalog.reviewed.done if on_done else catalog.training, SAMPLE_IMAGES
    )
    in_folds = type(head)(assign_folds(cluster, snapshot)) if len(rows) else head
    pairs = sample_pairs(cluster, snapshot, rows, in_folds.votes_apart, head.logits)
    labelled = Labelled(pairs, len(rows), is_partial(snapshot) and not on_done)
    basis = "done" if on_done else "tags" if len(rows) >= MIN_IMAGES else "guess"
    return {"on": basis, **fit_to(cluster, head, labelled)}


def fit_to(cluster: Cluster, head: Head, labelled: Labelled) -> dict[str, Any]:
    fitted = head.fit_curve(cluster, labelled)
    pairs = labelled.pairs.only(
        labelled.pairs.is_sampled & ~np.isin(labelled.pairs.tag_ids, fitted.unlabelled)
    )
    logits = head.curve(fitted.curve)(pairs.votes, pairs.remoteness, pairs.tag_ids)
    spreads = _INCOMPLETE_SPREADS if labelled.may_be_incomplete else Spreads(0, 0, _TAG_SPREAD)
    n_given = np.bincount(labelled.pairs.tag_ids[labelled.pairs.labels], minlength=len(fitted.selection))
    given = Adjustment.fit(
        logits + np.log(fitted.label_frequency),
        pairs.tag_ids,
        pairs.labels,
        spreads,
        offsets=fitted.selection[pairs.tag_ids],
        weights=label_weights(pairs.labels, pairs.tag_ids, n_given, labelled.n_images),
    )
    return fitted.curve | {
        "given": asdict(given),
        "are_incomplete": labelled.may_be_incomplete,
        "label_frequency": fitted.label_frequency,
        "unlabelled": fitted.unlabelled.tolist(),
    }


def _has_enough_done(snapshot: Snapshot) -> bool:
    """Where tags are incomplete, the images that the owner is done with have the only true negatives."""
    catalog = snapshot.catalog
    return is_partial(snapshot) and int(np.sum(catalog.training & catalog.reviewed.done)) >= MIN_IMAGES
