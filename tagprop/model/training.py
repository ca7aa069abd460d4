"""Training of the paper's model. The optimiser sees only sums over blocks, which may be on a cluster."""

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
ITERATIONS_PER_ROUND = 15
THETA_UNIT = 10.0


def untrained(variant: Variant, n_tags: int, n_neighbours: int, n_metrics: int) -> Model:
    """Build the model that training starts from."""
    if variant.weighting == "transfer":
        return Model(variant, n_tags)
    theta = weighting.initial_theta(variant.weighting, n_neighbours, n_metrics)
    size = n_tags if variant.sigmoids else 0
    return Model(variant, n_tags, theta, np.ones(size), np.zeros(size))


def train(blocks: Blocks, start: Model, costs: Costs) -> Model:
    """Maximise the likelihood of `Block`s. Newton's method settles the sigmoids between rounds of L-BFGS."""
    if start.variant.weighting == "transfer":
        return start
    if not start.variant.sigmoids:
        return _run_lbfgs(blocks, start, np.empty((3, 0)), costs, MAX_ITERATIONS)
    model, hessian = _fit_sigmoids(blocks, start, costs)
    for _ in range(MAX_ROUNDS):
        round_start = len(model.curve)
        model = _run_lbfgs(blocks, model, hessian, costs, ITERATIONS_PER_ROUND)
        model, hessian = _fit_sigmoids(blocks, model, costs)
        if model.curve[-1] - model.curve[round_start] < ROUND_TOLERANCE:
            return model
    return replace(model, converged=False)


def _fit_sigmoids(blocks: Blocks, model: Model, costs: Costs) -> tuple[Model, Array]:
    voted, left_out = blocks.map(sigmoids.voted, model), np.array([sigmoids.NO_FOLD])
    fit = sigmoids.fit_sigmoids(voted, model.alpha[None], model.beta[None], costs, left_out)
    return replace(model, alpha=fit.alpha[0], beta=fit.beta[0], converged=fit.converged), fit.hessian[:, 0]


def _run_lbfgs(blocks: Blocks, start: Model, hessian: Array, costs: Costs, max_iter: int) -> Model:
    """Run L-BFGS on θ, α and β together, as they converge slowly when they only take turns.

    The coordinates are preconditioned, so that the curvature is about 1 in every direction: θ is in units of
    a sensible step, and each tag's (α, β) is sheared and scaled by its `hessian`, 3 × tags.
    """
    is_rank = start.variant.weighting == "rank"
    alpha_alpha, alpha_beta, beta_beta = hessian
    shear = -alpha_beta / beta_beta
    # A separable tag has almost no curvature, so without damping it would take a giant step.
    damping = costs.present
    alpha_unit = (np.maximum(alpha_alpha + shear * alpha_beta, 0) + damping / (1 + start.alpha**2)) ** -0.5
    beta_unit = (beta_beta + damping) ** -0.5
    splits = np.cumsum([len(start.theta), len(start.alpha)])
    ridge = sigmoids.prior_precision(costs)
    curve: list[float] = []

    def model_at(point: Array) -> Model:
        scaled_theta, alpha_step, beta_step = np.split(point, splits)
        alpha = start.alpha + alpha_unit * alpha_step
        beta = start.beta + beta_unit * beta_step + shear * alpha_unit * alpha_step
        return replace(start, theta=scaled_theta * THETA_UNIT, alpha=alpha, beta=beta)

    def loss(point: Array) -> tuple[float, Array]:
        model = model_at(point)
        sums = blocks.sum(likelihood_and_gradient, model, costs)
        if not curve or sums[0] > curve[-1]:
            curve.append(float(sums[0]))
        grad_theta, grad_alpha, grad_beta = np.split(sums[1:], splits)
        grad_alpha, grad_beta = grad_alpha - ridge * model.alpha, grad_beta - ridge * model.beta
        grad_alpha_step = alpha_unit * (grad_alpha + shear * grad_beta)
        gradient = [THETA_UNIT * grad_theta, grad_alpha_step, beta_unit * grad_beta]
        penalty = ridge / 2 * (model.alpha @ model.alpha + model.beta @ model.beta)
        return penalty - sums[0], -np.concatenate(gradient)

    lower_bounds = [
        np.full(len(start.theta), -np.inf if is_rank else 0),
        np.minimum((sigmoids.MIN_SLOPE - start.alpha) / alpha_unit, 0),
        np.full(len(start.beta), -np.inf),
    ]
    result = minimize(
        loss,
        np.concatenate([start.theta / THETA_UNIT, np.zeros(2 * len(start.alpha))]),
        jac=True,
        method="L-BFGS-B",
        bounds=Bounds(np.concatenate(lower_bounds), np.inf),
        options={"maxiter": max_iter, "ftol": STEP_TOLERANCE, "gtol": 1e-6, "maxcor": 30},
    )
    return replace(model_at(result.x), curve=(*start.curve, *curve), converged=result.nit < max_iter)
