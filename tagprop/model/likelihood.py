"""The objective, one block at a time: the class-balanced log-likelihood of leave-one-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, jit
from tagprop.model import weighting
from tagprop.model.blocks import Block
from tagprop.model.parameters import EPSILON, Model


class Costs(NamedTuple):
    """What one present and one absent label weigh, so that each class weighs 1 in all."""

    present: float
    absent: float

    @classmethod
    def of(cls, labels: sparse.csr_array) -> "Costs":
        n_images, n_tags = labels.shape
        return cls(1 / max(labels.nnz, 1), 1 / max(n_images * n_tags - labels.nnz, 1))


def log_sigmoid(margins: Array) -> tuple[Array, Array]:
    """ln σ(m) and its derivative σ(−m), from one exponential that cannot overflow."""
    small = np.exp(-np.abs(margins))
    return np.minimum(margins, 0) - np.log1p(small), np.where(margins > 0, small, 1.0) / (1 + small)


def likelihood_and_gradient(block: Block, model: Model, costs: Costs) -> Array:
    """The block's log-likelihood, followed by its gradient by θ and, with sigmoids, by α and by β."""
    weights = weighting.neighbour_weights(block, model.variant.weighting, model.theta)
    votes = block.votes(weights)
    link = _with_sigmoids if model.variant.sigmoids else _plain
    likelihood, by_vote, by_sigmoids = link(block, votes, model, costs)
    by_theta = weighting.parameter_gradient(block, model.variant.weighting, weights, block.credit(by_vote))
    return np.concatenate([[likelihood], by_theta, by_sigmoids])


def _plain(block: Block, votes: Array, model: Model, costs: Costs) -> tuple[float, Array, Array]:
    present = block.slots.present
    chances = EPSILON + (1 - 2 * EPSILON) * np.where(present, votes, 1 - votes)
    signed_costs = np.where(present, costs.present, -costs.absent)
    without_votes = block.slots.complete * (len(block.valid) * block.n_tags - len(votes))
    likelihood = np.abs(signed_costs) @ np.log(chances) + costs.absent * without_votes * np.log1p(-EPSILON)
    return likelihood, signed_costs * (1 - 2 * EPSILON) / chances, np.empty(0)


def _with_sigmoids(block: Block, votes: Array, model: Model, costs: Costs) -> tuple[float, Array, Array]:
    _, tag_ids, present, complete = block.slots
    # NumPy's exponentials and logarithms are vectorised and numba's are not, so the loops stand around them.
    margins = _margins(tag_ids, present, votes, model.alpha, model.beta)
    small = np.exp(-np.abs(margins))
    likelihood, by_vote, by_tag, counts = _sum_up(
        tag_ids, present, votes, margins, small, np.log1p(small), model.alpha, *costs
    )
    background_costs = complete * costs.absent * (len(block.valid) - counts)
    terms, misses = log_sigmoid(model.alpha - model.beta)
    by_tag += background_costs * misses * [[1], [-1]]
    return likelihood + background_costs @ terms, by_vote, by_tag.ravel()


@jit
def _margins(tag_ids: Array, present: Array, votes: Array, alpha: Array, beta: Array) -> Array:
    margins = np.empty(len(votes))
    for slot in range(len(votes)):
        logit = alpha[tag_ids[slot]] * (2 * votes[slot] - 1) + beta[tag_ids[slot]]
        margins[slot] = logit if present[slot] else -logit
    return margins


@jit
def _sum_up(
    tag_ids: Array,
    present: Array,
    votes: Array,
    margins: Array,
    small: Array,
    softened: Array,
    alpha: Array,
    present_cost: float,
    absent_cost: float,
) -> tuple[float, Array, Array, Array]:
    likelihood, by_vote = 0.0, np.empty(len(votes))
    by_tag, counts = np.zeros((2, len(alpha))), np.zeros(len(alpha))
    for slot in range(len(votes)):
        tag_id, signed_cost = tag_ids[slot], present_cost if present[slot] else -absent_cost
        likelihood += abs(signed_cost) * (min(margins[slot], 0.0) - softened[slot])
        by_logit = signed_cost * (small[slot] if margins[slot] > 0 else 1.0) / (1 + small[slot])
        by_vote[slot] = 2 * alpha[tag_id] * by_logit
        by_tag[0, tag_id] += by_logit * (2 * votes[slot] - 1)
        by_tag[1, tag_id] += by_logit
        counts[tag_id] += 1
    return likelihood, by_vote, by_tag, counts
