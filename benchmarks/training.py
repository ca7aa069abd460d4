"""Training sigma-ml on Corel, beside plain NumPy and SciPy that stops once it reaches our objective."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, log_expit, softmax

from tagprop.model import training
from tagprop.model.blocks import Block, LocalBlocks, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.variants import VARIANTS
from tagprop.scoring.neighbour_search import neighbourhoods_of
from tagprop.store.catalog.catalog import IdRange

from .common import corel_store, seconds

TOLERANCE = 1e-4


def measure(folder: Path) -> dict[str, Any]:
    snapshot = corel_store(folder)
    catalog, ids = snapshot.catalog, snapshot.catalog.ids_in(IdRange("training"))
    neighbour_ids, distances = neighbourhoods_of(snapshot, ids, 200)
    labels, neighbours = catalog.at(ids).truth, np.searchsorted(ids, neighbour_ids).astype(np.int32)
    parts = [
        (Neighbourhoods(neighbours[rows], distances[rows]), labels[rows])
        for rows in np.array_split(np.arange(len(ids)), 8)
    ]
    reached = {}

    def ours() -> None:
        blocks = LocalBlocks([Block.build(neighbourhoods, labels, truth) for neighbourhoods, truth in parts])
        start = training.untrained(VARIANTS["sigma-ml"], len(catalog.vocabulary), 200, 15)
        reached["ours"] = training.train(blocks, start, Costs.of(labels)).curve[-1]

    def plain() -> None:
        goal = reached["ours"] - TOLERANCE
        reached["plain"] = _plain(neighbours, distances.astype(float), labels.toarray(), goal)

    our_seconds, peer = seconds(ours, repeats=3), seconds(plain)
    return {"ours": our_seconds, "plain": peer, "ratio": peer / our_seconds, "likelihood": reached}


def _plain(neighbours: Any, distances: Any, labels: Any, goal: float) -> float:
    """The paper's alternation: Newton's method for the sigmoids, and L-BFGS for the metric."""
    n, n_neighbours, n_metrics = distances.shape
    signs, costs = 2.0 * labels - 1, np.where(labels, 1 / labels.sum(), 1 / (~labels).sum())
    weights, sigmoids = np.ones(n_metrics), np.zeros((2, labels.shape[1]))

    def inputs(weights: Any) -> tuple[Any, Any]:
        shares = softmax(-distances @ weights, axis=1)
        voters = sparse.csr_array(
            (shares.ravel(), neighbours.ravel(), np.arange(n + 1) * n_neighbours), (n, n)
        )
        return shares, voters @ signs

    def loss(weights: Any) -> tuple[float, Any]:
        shares, x = inputs(weights)
        margins = signs * (sigmoids[0] * x + sigmoids[1])
        by_x = costs * sigmoids[0] * signs * expit(-margins)
        by_share = np.take_along_axis(by_x @ signs.T, neighbours, axis=1)
        by_energy = shares * (by_share - (shares * by_share).sum(axis=1, keepdims=True))
        return -(costs * log_expit(margins)).sum(), np.tensordot(by_energy, distances)

    def tag_losses(x: Any, trial: Any) -> Any:
        return -(costs * log_expit(signs * (trial[0] * x + trial[1]))).sum(axis=0)

    for _ in range(30):
        x = inputs(weights)[1]
        for _ in range(30):
            chances = expit(sigmoids[0] * x + sigmoids[1])
            slopes, curves = costs * (chances - labels), costs * chances * (1 - chances)
            gradient = np.stack([(slopes * x).sum(axis=0), slopes.sum(axis=0)], axis=1)
            hessian = np.stack([(curves * x**power).sum(axis=0) for power in (2, 1, 1, 0)], axis=1).reshape(
                -1, 2, 2
            )
            step = np.linalg.solve(hessian + 1e-12 * np.eye(2), gradient[..., None])[..., 0].T
            before = tag_losses(x, sigmoids)
            while (worse := (after := tag_losses(x, sigmoids - step)) > before + 1e-12).any():
                step[:, worse] /= 4
            sigmoids -= step
            if (before - after).sum() < TOLERANCE / 10:
                break
        result = minimize(
            loss, weights, jac=True, method="L-BFGS-B", bounds=[(0, None)] * n_metrics, options={"ftol": 1e-6}
        )
        weights = result.x
        if -result.fun >= goal:
            break
    return -result.fun
