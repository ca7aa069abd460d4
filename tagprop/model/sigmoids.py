"""Each tag's sigmoid, by Newton's method on all tags at once, from summed block statistics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array, Ids, Mask, jit
from tagprop.model import weighting
from tagprop.model.blocks import Block, Blocks, Entries
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model

# The standard deviation of a Gaussian prior on α and β, which keeps a perfectly separable tag finite.
# A narrow prior would undo the gain in recall.
PRIOR_SPREAD = 100.0
# A tag whose few examples never see each other would get a negative slope, and would then be proposed
# for the images that look least like its examples.
MIN_SLOPE = 0.1
MAX_STEPS = 100
TOLERANCE = 1e-4  # As a fraction of the weight of one present label.
NO_FOLD = -1
_LOSS, _GRADIENT, _HESSIAN, _HESSIAN_DIAGONAL = 0, slice(1, 3), slice(3, 6), [3, 5]  # In `loss_statistics`.


@dataclass(frozen=True)
class Voted:
    """A block with θ fixed. `votes` has a value for each entry, and `folds` has each image's fold."""

    entries: Entries
    votes: Array
    folds: Ids


class Sigmoids(NamedTuple):
    """`alpha` and `beta` are fits × tags. `hessian` is 3 × fits × tags: the entries αα, αβ and ββ."""

    alpha: Array
    beta: Array
    hessian: Array
    converged: bool


def prior_precision(costs: Costs) -> float:
    """Give the prior's inverse variance, on the scale of the class-balanced objective."""
    return costs.present / PRIOR_SPREAD**2


def voted(block: Block, model: Model, folds: Ids | None = None) -> Voted:
    """Compute a block's votes under a model's θ, to fit sigmoids on."""
    votes = block.votes(weighting.neighbour_weights(block, model.variant.weighting, model.theta))
    return Voted(block.entries, votes, np.zeros(len(block.valid), np.int64) if folds is None else folds)


def fit_sigmoids(blocks: Blocks, alpha: Array, beta: Array, costs: Costs, left_out: Ids) -> Sigmoids:
    """Fit the sigmoids to `Voted` blocks, starting from α and β, which are fits × tags.

    Fit f leaves out the images of fold `left_out[f]`. One round trip to the blocks serves all fits.
    """
    parameters = np.stack([np.maximum(alpha, MIN_SLOPE), beta])
    is_active = np.ones(alpha.shape, bool)
    precision = prior_precision(costs)

    def statistics_at(trial: Array) -> Array:
        sums = blocks.sum(loss_statistics, trial, costs, left_out, is_active)
        sums[_LOSS] += precision / 2 * (trial**2).sum(axis=0)
        sums[_GRADIENT] += precision * trial
        sums[_HESSIAN_DIAGONAL] += precision
        return sums

    current, step_size = statistics_at(parameters), np.ones(alpha.shape)
    for _ in range(MAX_STEPS):
        step = _newton_step(current, parameters[0])
        expected_gain = -(step * current[_GRADIENT]).sum(axis=0) * step_size
        is_active &= expected_gain > TOLERANCE * costs.present
        if not is_active.any():
            break
        trial = parameters + step_size * step
        tried = statistics_at(trial)
        is_better = is_active & (tried[_LOSS] <= current[_LOSS])
        parameters, current = np.where(is_better, trial, parameters), np.where(is_better, tried, current)
        step_size = np.where(is_better, np.minimum(4 * step_size, 1), step_size / 4)
    return Sigmoids(parameters[0], parameters[1], current[_HESSIAN], not is_active.any())


def _newton_step(sums: Array, alpha: Array) -> Array:
    """Step to the minimum of each tag's quadratic model, with α kept at or above MIN_SLOPE."""
    _, grad_alpha, grad_beta, alpha_alpha, alpha_beta, beta_beta = sums
    curvature = alpha_alpha - alpha_beta**2 / beta_beta
    alpha_step = np.maximum((alpha_beta * grad_beta / beta_beta - grad_alpha) / curvature, MIN_SLOPE - alpha)
    return np.stack([alpha_step, -(grad_beta + alpha_beta * alpha_step) / beta_beta])


def loss_statistics(block: Voted, parameters: Array, costs: Costs, left_out: Ids, is_active: Mask) -> Array:
    """Sum a block's loss, gradient and Hessian: 6 × fits × tags. `parameters` is (α, β) × fits × tags."""
    by_fit = []
    for fit, fold in enumerate(left_out):
        is_included, of_fit = block.folds != fold, parameters[:, fit].copy()
        by_fit.append(_sum_one_fit(block.entries, block.votes, is_included, of_fit, costs, is_active[fit]).T)
    return np.stack(by_fit, axis=1)


@jit
def _add_label(sums: Array, x: float, sign: float, logit: float, cost: float) -> None:
    """Add one label's loss, gradient and Hessian to a tag's six sums. `sign` is 1 for a present tag."""
    margin = sign * logit
    decay = np.exp(-abs(margin))
    error = (decay if margin > 0 else 1.0) / (1 + decay)
    slope, curvature = -cost * sign * error, cost * decay / (1 + decay) ** 2
    sums[0] += cost * (np.log1p(decay) - min(margin, 0.0))
    sums[1] += slope * x
    sums[2] += slope
    sums[3] += curvature * x * x
    sums[4] += curvature * x
    sums[5] += curvature


@jit
def _sum_one_fit(
    entries: Entries, votes: Array, is_included: Mask, parameters: Array, costs: Costs, is_active: Mask
) -> Array:
    offsets, tag_ids, present, complete = entries
    alpha, beta = parameters[0], parameters[1]
    sums = np.zeros((len(alpha), 6))
    n_without_votes = np.full(len(alpha), is_included.sum())
    for image in np.flatnonzero(is_included):
        for entry in range(offsets[image], offsets[image + 1]):
            tag_id = tag_ids[entry]
            if is_active[tag_id]:
                x = 2 * votes[entry] - 1
                sign, cost = (1.0, costs.present) if present[entry] else (-1.0, costs.absent)
                _add_label(sums[tag_id], x, sign, alpha[tag_id] * x + beta[tag_id], cost)
                n_without_votes[tag_id] -= 1
    for tag_id in np.flatnonzero(is_active & complete):
        cost = costs.absent * n_without_votes[tag_id]
        _add_label(sums[tag_id], -1.0, -1.0, beta[tag_id] - alpha[tag_id], cost)
    return sums
