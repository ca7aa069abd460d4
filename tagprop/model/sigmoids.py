"""Each tag's sigmoid, by Newton's method on all tags at once, from summed block statistics."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array, jit
from tagprop.model import weighting
from tagprop.model.blocks import Block, Blocks, Slots
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model

# The spread of a Gaussian prior on α and β, which keeps a perfectly separable tag finite. A narrow one
# would undo the gain in recall.
PRIOR_SPREAD = 100.0
# A tag whose few examples never see each other would get a negative slope, and would then be proposed
# for the images that look least like its examples.
MIN_SLOPE = 0.1
MAX_STEPS = 100
TOLERANCE = 1e-4  # Of the weight of one present label.
NO_FOLD = -1


@dataclass(frozen=True)
class Voted:
    """A block once θ is fixed. `folds` gives each image's fold."""

    slots: Slots
    votes: Array
    folds: Array


class Sigmoids(NamedTuple):
    """α and β are fits × tags. `curvature` holds the three entries of each one's Hessian."""

    alpha: Array
    beta: Array
    curvature: Array
    converged: bool


def ridge(costs: Costs) -> float:
    return costs.present / PRIOR_SPREAD**2


def voted(block: Block, model: Model, folds: Array | None = None) -> Voted:
    votes = block.votes(weighting.neighbour_weights(block, model.variant.weighting, model.theta))
    return Voted(block.slots, votes, np.zeros(len(block.valid), np.int64) if folds is None else folds)


def fit_sigmoids(blocks: Blocks, alpha: Array, beta: Array, costs: Costs, left_out: Array) -> Sigmoids:
    """Fit to `Voted` blocks, starting from the given α and β.

    Fit f leaves out the images of fold `left_out[f]`. All fits share their round trips to the blocks.
    """
    point = np.stack([np.maximum(alpha, MIN_SLOPE), beta])
    active = np.ones(alpha.shape, bool)

    def statistics_at(trial: Array) -> Array:
        sums = blocks.sum(statistics, trial, costs, left_out, active)
        sums[0] += ridge(costs) / 2 * (trial**2).sum(axis=0)
        sums[1:3] += ridge(costs) * trial
        sums[[3, 5]] += ridge(costs)
        return sums

    current, reach = statistics_at(point), np.ones(alpha.shape)
    for _ in range(MAX_STEPS):
        step = _newton_step(current, point[0])
        active &= -(step * current[1:3]).sum(axis=0) * reach > TOLERANCE * costs.present
        if not active.any():
            break
        trial = point + reach * step
        tried = statistics_at(trial)
        better = active & (tried[0] <= current[0])
        point, current = np.where(better, trial, point), np.where(better, tried, current)
        reach = np.where(better, np.minimum(4 * reach, 1), reach / 4)
    return Sigmoids(point[0], point[1], current[3:], not active.any())


def _newton_step(sums: Array, alpha: Array) -> Array:
    """The minimum of each tag's quadratic model, with α kept at or above MIN_SLOPE."""
    _, by_alpha, by_beta, alpha_alpha, alpha_beta, beta_beta = sums
    curvature = alpha_alpha - alpha_beta**2 / beta_beta
    alpha_step = np.maximum((alpha_beta * by_beta / beta_beta - by_alpha) / curvature, MIN_SLOPE - alpha)
    return np.stack([alpha_step, -(by_beta + alpha_beta * alpha_step) / beta_beta])


def statistics(block: Voted, point: Array, costs: Costs, left_out: Array, active: Array) -> Array:
    """6 × fits × tags: the loss, its gradient by (α, β) and the three entries of its Hessian."""
    return np.stack(
        [
            _statistics(
                *block.slots, block.votes, block.folds != fold, point[:, fit].copy(), *costs, active[fit]
            ).T
            for fit, fold in enumerate(left_out)
        ],
        axis=1,
    )


@jit
def _add(sums: Array, x: float, sign: float, logit: float, cost: float) -> None:
    margin = sign * logit
    small = np.exp(-abs(margin))
    miss = (small if margin > 0 else 1.0) / (1 + small)
    slope, curvature = -cost * sign * miss, cost * small / (1 + small) ** 2
    sums[0] += cost * (np.log1p(small) - min(margin, 0.0))
    sums[1] += slope * x
    sums[2] += slope
    sums[3] += curvature * x * x
    sums[4] += curvature * x
    sums[5] += curvature


@jit
def _statistics(
    offsets: Array,
    tag_ids: Array,
    present: Array,
    complete: bool,
    votes: Array,
    included: Array,
    point: Array,
    present_cost: float,
    absent_cost: float,
    active: Array,
) -> Array:
    alpha, beta = point[0], point[1]
    sums = np.zeros((len(alpha), 6))
    without_votes = np.full(len(alpha), included.sum())
    for image in np.flatnonzero(included):
        for slot in range(offsets[image], offsets[image + 1]):
            tag_id = tag_ids[slot]
            if active[tag_id]:
                x = 2 * votes[slot] - 1
                sign, cost = (1.0, present_cost) if present[slot] else (-1.0, absent_cost)
                _add(sums[tag_id], x, sign, alpha[tag_id] * x + beta[tag_id], cost)
                without_votes[tag_id] -= 1
    for tag_id in np.flatnonzero(active & complete):
        _add(sums[tag_id], -1.0, -1.0, beta[tag_id] - alpha[tag_id], absent_cost * without_votes[tag_id])
    return sums
