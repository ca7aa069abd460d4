"""The optimiser. It sees only sums over blocks, so the blocks may be anywhere."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import Bounds, minimize

from tagprop.compiled import Array
from tagprop.model import sigmoids, weighting
from tagprop.model.blocks import Blocks
from tagprop.model.likelihood import Costs, likelihood_and_gradient
from tagprop.model.parameters import Model
from tagprop.model.variants import Variant

MAX_ROUNDS = 20
MAX_ITERATIONS = 200
ROUND_TOLERANCE = 1e-4  # The objective is about −0.5, whatever the size of the collection.
STEP_TOLERANCE = 1e-6
ITERATIONS_A_ROUND = 15
THETA_UNIT = 10.0


def untrained(variant: Variant, n_tags: int, n_neighbours: int, n_metrics: int) -> Model:
    """The starting point for `n_neighbours` neighbours."""
    if variant.weighting == "transfer":
        return Model(variant, n_tags)
    theta = weighting.first_parameters(variant.weighting, n_neighbours, n_metrics)
    size = n_tags if variant.sigmoids else 0
    return Model(variant, n_tags, theta, np.ones(size), np.zeros(size))


def train(
    blocks: Blocks, start: Model, costs: Costs, on_step: Callable[[float], None] = lambda likelihood: None
) -> Model:
    """Maximise the likelihood of `Block`s. Newton's method settles the sigmoids between rounds of L-BFGS."""
    if start.variant.weighting == "transfer":
        return start
    curve: list[float] = []

    def record(likelihood: float) -> None:
        curve.append(float(likelihood))
        on_step(likelihood)

    if not start.variant.sigmoids:
        return replace(
            _climb(blocks, start, np.empty((3, 0)), costs, MAX_ITERATIONS, record), curve=tuple(curve)
        )
    model, curvature = _fit_sigmoids(blocks, start, costs)
    for _ in range(MAX_ROUNDS):
        before = len(curve)
        model = _climb(blocks, model, curvature, costs, ITERATIONS_A_ROUND, record)
        model, curvature = _fit_sigmoids(blocks, model, costs)
        if curve[-1] - curve[before] < ROUND_TOLERANCE:
            return replace(model, curve=tuple(curve))
    return replace(model, curve=tuple(curve), converged=False)


def _fit_sigmoids(blocks: Blocks, model: Model, costs: Costs) -> tuple[Model, Array]:
    voted, everything = blocks.map(sigmoids.voted, model), np.array([sigmoids.NO_FOLD])
    fit = sigmoids.fit_sigmoids(voted, model.alpha[None], model.beta[None], costs, everything)
    return replace(model, alpha=fit.alpha[0], beta=fit.beta[0], converged=fit.converged), fit.curvature[:, 0]


def _climb(
    blocks: Blocks,
    start: Model,
    curvature: Array,
    costs: Costs,
    iterations: int,
    record: Callable[[float], None],
) -> Model:
    """L-BFGS on all the parameters together, as θ and the sigmoids crawl when they only take turns.

    It moves in coordinates where the curvature is about 1 in every direction: θ in units of a sensible
    step, and each tag's (α, β) sheared and scaled by its own 2 × 2 Hessian.
    """
    is_rank = start.variant.weighting == "rank"
    alpha_alpha, alpha_beta, beta_beta = curvature
    shear = -alpha_beta / beta_beta
    # A separable tag has almost no curvature, which is no licence for a giant step.
    damping = costs.present
    alpha_unit = (np.maximum(alpha_alpha + shear * alpha_beta, 0) + damping / (1 + start.alpha**2)) ** -0.5
    beta_unit = (beta_beta + damping) ** -0.5
    cuts = np.cumsum([len(start.theta), len(start.alpha)])
    ridge, best = sigmoids.ridge(costs), -np.inf

    def model_at(point: Array) -> Model:
        theta, alpha, beta = np.split(point, cuts)
        return replace(
            start,
            theta=theta * THETA_UNIT,
            alpha=start.alpha + alpha_unit * alpha,
            beta=start.beta + beta_unit * beta + shear * alpha_unit * alpha,
        )

    def loss(point: Array) -> tuple[float, Array]:
        nonlocal best
        model = model_at(point)
        sums = blocks.sum(likelihood_and_gradient, model, costs)
        if sums[0] > best:
            best = sums[0]
            record(best)
        by_theta, by_alpha, by_beta = np.split(sums[1:], cuts)
        by_alpha, by_beta = by_alpha - ridge * model.alpha, by_beta - ridge * model.beta
        gradient = [THETA_UNIT * by_theta, alpha_unit * (by_alpha + shear * by_beta), beta_unit * by_beta]
        penalty = ridge / 2 * (model.alpha @ model.alpha + model.beta @ model.beta)
        return penalty - sums[0], -np.concatenate(gradient)

    least = [
        np.full(len(start.theta), -np.inf if is_rank else 0),
        np.minimum((sigmoids.MIN_SLOPE - start.alpha) / alpha_unit, 0),
        np.full(len(start.beta), -np.inf),
    ]
    result = minimize(
        loss,
        np.concatenate([start.theta / THETA_UNIT, np.zeros(2 * len(start.alpha))]),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.concatenate(least), np.inf),
        options={"maxiter": iterations, "ftol": STEP_TOLERANCE, "gtol": 1e-6, "maxcor": 30},
    )
    return replace(model_at(result.x), converged=result.nit < iterations)
