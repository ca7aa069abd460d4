"""The optimiser. It sees only sums over blocks, so the blocks may be anywhere."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from tagprop.compiled import Array
from tagprop.model import sigmoids, weighting
from tagprop.model.blocks import Blocks
from tagprop.model.likelihood import Costs, likelihood_and_gradient
from tagprop.model.parameters import Model
from tagprop.model.variants import Variant

MOST_ROUNDS = 20
MOST_ITERATIONS = 200
ROUND_TOLERANCE = 1e-4  # The objective is about −0.5, whatever the size of the collection.
STEP_TOLERANCE = 1e-6


def untrained(variant: Variant, n_words: int, count: int, n_metrics: int) -> Model:
    """The starting point for `count` neighbours."""
    if variant.weighting == "transfer":
        return Model(variant, n_words)
    theta = weighting.first_parameters(variant.weighting, count, n_metrics)
    size = n_words if variant.sigmoids else 0
    return Model(variant, n_words, theta, np.ones(size), np.zeros(size))


def train(
    blocks: Blocks, start: Model, costs: Costs, on_step: Callable[[float], None] = lambda likelihood: None
) -> Model:
    """Maximise the likelihood of `Block`s. With sigmoids, alternate between them and θ."""
    if start.variant.weighting == "transfer":
        return start
    curve: list[float] = []

    def record(likelihood: float) -> None:
        curve.append(float(likelihood))
        on_step(likelihood)

    model = start
    if not model.variant.sigmoids:
        return replace(_fit_weighting(blocks, model, costs, record), curve=tuple(curve))
    for _ in range(MOST_ROUNDS):
        before = len(curve)
        model = _fit_weighting(blocks, _fit_sigmoids(blocks, model, costs), costs, record)
        if curve[-1] - curve[before] < ROUND_TOLERANCE:
            return replace(_fit_sigmoids(blocks, model, costs), curve=tuple(curve))
    return replace(_fit_sigmoids(blocks, model, costs), curve=tuple(curve), converged=False)


def _fit_sigmoids(blocks: Blocks, model: Model, costs: Costs) -> Model:
    alpha, beta, converged = sigmoids.fit_sigmoids(
        blocks.map(sigmoids.voted, model),
        model.alpha[None],
        model.beta[None],
        costs,
        np.array([sigmoids.NO_FOLD]),
    )
    return replace(model, alpha=alpha[0], beta=beta[0], converged=converged)


def _fit_weighting(blocks: Blocks, model: Model, costs: Costs, record: Callable[[float], None]) -> Model:
    # L-BFGS takes a first step of length 1, so θ is measured in units of a sensible move.
    unit = 1.0 if model.variant.weighting == "rank" else 10.0
    best = -np.inf

    def loss(scaled: Array) -> tuple[float, Array]:
        nonlocal best
        sums = blocks.sum(likelihood_and_gradient, replace(model, theta=scaled * unit), costs)
        if sums[0] > best:
            best = sums[0]
            record(best)
        return -sums[0], -sums[1:] * unit

    bounds = None if model.variant.weighting == "rank" else [(0, None)] * len(model.theta)
    options = {"maxiter": MOST_ITERATIONS, "ftol": STEP_TOLERANCE, "gtol": 1e-6, "maxcor": 30}
    result = minimize(loss, model.theta / unit, jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    return replace(model, theta=result.x * unit, converged=result.nit < MOST_ITERATIONS)
