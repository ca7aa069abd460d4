"""The objective, one block at a time: the class-balanced log-likelihood of leave-one-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import weighting
from tagprop.model.blocks import Block
from tagprop.model.parameters import EPSILON, Model


class Costs(NamedTuple):
    """What one present and one absent label weigh, so that each class weighs 1 in all."""

    present: float
    absent: float

    @classmethod
    def of(cls, labels: sparse.csr_array) -> "Costs":
        n_images, n_words = labels.shape
        return cls(1 / max(labels.nnz, 1), 1 / max(n_images * n_words - labels.nnz, 1))


def log_sigmoid(margins: Array) -> tuple[Array, Array]:
    """ln σ(m) and its derivative σ(−m), from one exponential that cannot overflow."""
    small = np.exp(-np.abs(margins))
    return np.minimum(margins, 0) - np.log1p(small), np.where(margins > 0, small, 1.0) / (1 + small)


def likelihood_and_gradient(block: Block, model: Model, costs: Costs) -> Array:
    """The block's log-likelihood, followed by its gradient by θ."""
    weights = weighting.neighbour_weights(block, model.variant.weighting, model.theta)
    votes = block.votes(weights)
    words, present = block.slots.words.astype(np.intp), block.slots.present
    signs, slot_costs = np.where(present, 1.0, -1.0), np.where(present, costs.present, costs.absent)
    if model.variant.sigmoids:
        terms, slopes = log_sigmoid(signs * model.logits(votes, words))
        slopes *= 2 * model.alpha[words]
        background = log_sigmoid(model.alpha - model.beta)[0]
    else:
        chances = EPSILON + (1 - 2 * EPSILON) * np.where(present, votes, 1 - votes)
        terms, slopes = np.log(chances), (1 - 2 * EPSILON) / chances
        background = np.full(block.n_words, np.log1p(-EPSILON))
    without_votes = len(weights) - np.bincount(words, minlength=block.n_words)
    likelihood = slot_costs @ terms + costs.absent * (without_votes @ background)
    by_weight = block.credit(slot_costs * signs * slopes)
    return np.append(
        likelihood, weighting.parameter_gradient(block, model.variant.weighting, weights, by_weight)
    )
