"""Upper bounds on a tag's probabilities in each zone of ids, by which a query skips most of a collection."""

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.model.probability.curves import NEVER_LOGIT
from tagprop.scoring.copies import PROBABILITY_OF_A_COPY, copies_with_tag
from tagprop.scoring.scorer import Scorer


def max_probabilities(scorer: Scorer, tag_id: int) -> Array:
    """Give an upper bound on `Scorer.probabilities` for each zone."""
    votes = scorer.votes
    if len(votes.batch_starts) == 1:  # All votes are read at once, so a bound would save nothing.
        return np.ones(votes.n_zones)
    logits = np.full(votes.n_zones, NEVER_LOGIT)
    if tag_id < scorer.n_modelled:
        logits = scorer.calibration.max_logits(votes.max_votes(tag_id), tag_id)
    if classifier := scorer.classifier(tag_id):
        np.maximum.at(logits, classifier.ids // votes.zone_size, classifier.logits)
    bounds = expit(logits + scorer.shifts(tag_id))
    copies = copies_with_tag(scorer.head.snapshot, tag_id)
    np.maximum.at(bounds, copies // votes.zone_size, PROBABILITY_OF_A_COPY)
    return bounds
