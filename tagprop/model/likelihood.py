"""The objective, one block at a time: the class-balanced log-likelihood of leave-one-out predictions."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, jit
from tagprop.model import weighting
from tagprop.model.blocks import Block, Entries
from tagprop.model.parameters import EPSILON, Model


class Costs(NamedTuple):
    """The weight of one present and of one absent label, such that each class weighs 1 in all."""

    present: float
    absent: float

    @classmethod
    def of(cls, labels: sparse.csr_array) -> "Costs":
        return cls.of_counts(labels.shape[0], np.bincount(labels.indices, minlength=labels.shape[1]))

    @classmethod
    def of_counts(cls, n_images: int, by_tag: Array) -> "Costs":
        n_present = int(by_tag.sum())
        return cls(1 / max(n_present, 1), 1 / max(n_images * len(by_tag) - n_present, 1))


def log_sigmoid(margins: Array) -> tuple[Array, Array]:
    """Return ln σ(m) and its derivative σ(−m), from one exponential that cannot overflow."""
    decay = np.exp(-np.abs(margins))
    return np.minimum(margins, 0) - np.log1p(decay), np.where(margins > 0, decay, 1.0) / (1 + decay)


def likelihood_and_gradient(block: Block, model: Model, costs: Costs) -> Array:
    """Return one vector: the block's log-likelihood, and its gradient with respect to θ, α and β."""
    weights = weighting.neighbour_weights(block, model.variant.weighting, model.theta)
    objective = _with_sigmoids if model.variant.sigmoids else _without_sigmoids
    likelihood, grad_votes, grad_sigmoids = objective(block, block.votes(weights), model, costs)
    grad_weights = block.weight_gradient(grad_votes)
    grad_theta = weighting.parameter_gradient(block, model.variant.weighting, weights, grad_weights)
    return np.concatenate([[likelihood], grad_theta, grad_sigmoids])


def _without_sigmoids(block: Block, votes: Array, model: Model, costs: Costs) -> tuple[float, Array, Array]:
    present = block.entries.present
    label_probabilities = EPSILON + (1 - 2 * EPSILON) * np.where(present, votes, 1 - votes)
    signed_costs = np.where(present, costs.present, -costs.absent)
    n_without_votes = block.entries.complete * (len(block.valid) * block.n_tags - len(votes))
    background = costs.absent * n_without_votes * np.log1p(-EPSILON)
    likelihood = np.abs(signed_costs) @ np.log(label_probabilities) + background
    return likelihood, signed_costs * (1 - 2 * EPSILON) / label_probabilities, np.empty(0)


def _with_sigmoids(block: Block, votes: Array, model: Model, costs: Costs) -> tuple[float, Array, Array]:
    """Return the log-likelihood, its gradient for each entry's vote, and its gradient for α and then β."""
    # NumPy's exponentials and logarithms are vectorised and numba's are not, so they stay outside the loops.
    margins = _margins(block.entries, votes, model.alpha, model.beta)
    decay = np.exp(-np.abs(margins))
    likelihood, grad_votes, grad_sigmoids, n_entries = _sum_entries(
        block.entries, votes, margins, decay, np.log1p(decay), model.alpha, costs
    )
    # The pairs that are not entries are absent tags with a vote of 0, so their margin is α − β.
    background_costs = block.entries.complete * costs.absent * (len(block.valid) - n_entries)
    log_probabilities, slopes = log_sigmoid(model.alpha - model.beta)
    grad_sigmoids += background_costs * slopes * [[1], [-1]]
    return likelihood + background_costs @ log_probabilities, grad_votes, grad_sigmoids.ravel()


@jit
def _margins(entries: Entries, votes: Array, alpha: Array, beta: Array) -> Array:
    """Compute each entry's logit, negated where its tag is absent."""
    _, tag_ids, present, _ = entries
    margins = np.empty(len(votes))
    for entry in range(len(votes)):
        logit = alpha[tag_ids[entry]] * (2 * votes[entry] - 1) + beta[tag_ids[entry]]
        margins[entry] = logit if present[entry] else -logit
    return margins


@jit
def _sum_entries(
    entries: Entries, votes: Array, margins: Array, decay: Array, log_terms: Array, alpha: Array, costs: Costs
) -> tuple[float, Array, Array, Array]:
    """Sum `log_sigmoid` over the entries. `decay` is exp(−|margin|), and `log_terms` is ln(1 + decay)."""
    _, tag_ids, present, _ = entries
    likelihood, grad_votes = 0.0, np.empty(len(votes))
    grad_sigmoids, n_entries = np.zeros((2, len(alpha))), np.zeros(len(alpha))
    for entry in range(len(votes)):
        tag_id = tag_ids[entry]
        signed_cost = costs.present if present[entry] else -costs.absent
        likelihood += abs(signed_cost) * (min(margins[entry], 0.0) - log_terms[entry])
        grad_logit = signed_cost * (decay[entry] if margins[entry] > 0 else 1.0) / (1 + decay[entry])
        grad_votes[entry] = 2 * alpha[tag_id] * grad_logit
        grad_sigmoids[0, tag_id] += grad_logit * (2 * votes[entry] - 1)
        grad_sigmoids[1, tag_id] += grad_logit
        n_entries[tag_id] += 1
    return likelihood, grad_votes, grad_sigmoids, n_entries
