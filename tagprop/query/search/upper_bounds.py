"""What no row of a strip exceeds for a tag. By that, a query passes over most of a large collection."""

from collections.abc import Iterator

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.model.probability.curves import NEVER
from tagprop.scoring.copies import PROBABILITY_OF_A_COPY
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.votes import Votes


def max_chances(scorer: Scorer, tag_id: int) -> Array:
    """For each strip, a bound on `Scorer.probabilities`."""
    votes = scorer.head.snapshot[Votes]
    if len(votes.stretches) == 1:
        return np.ones(len(votes.strips))
    logits = np.full(len(votes.strips), NEVER)
    if tag_id < scorer.n_modelled:
        logits = scorer.calibration.max_logits(votes.ceilings[:, tag_id], tag_id)
    if classifier := scorer.classifier(tag_id):
        np.maximum.at(logits, votes.strips.of(classifier.rows), classifier.logits)
    chances = expit(logits + scorer.shift(tag_id))
    if tag_id < scorer.n_modelled:
        np.maximum.at(chances, votes.strips.of(scorer.copies.rows_with(tag_id)), PROBABILITY_OF_A_COPY)
    return chances


def rows_in(votes: Votes, is_chosen: Array, allowed: Array) -> Iterator[Array]:
    """The allowed rows of the chosen strips, a stretch at a time."""
    for strips in votes.strips.by_stretch(np.flatnonzero(is_chosen)):
        rows = votes.strips.rows_of(strips)
        yield rows[allowed[rows]]
