"""Checks: a weighted random sample of proposals that the owner answers, and the precision that they show."""

from typing import Any

import numpy as np

from tagprop.compiled import Array, Ids, Mask

_Z = 1.96
_EXPONENT = 0.75
_BANDS = 5
_MIN_WEIGHT = 0.03  # Answers must be able to show that the probabilities are far too low.


def draw(
    probabilities: Array, n_checks: int, random: np.random.Generator, events: Ids | None = None
) -> tuple[Ids, Array]:
    """Sample from proposals whose probabilities descend. Return the positions and their sampling weights.

    A proposal's sampling weight is the probability that any one check falls on it. Likely proposals get more,
    as those are the ones that are acted on. The sampling is systematic, so it covers the whole range,
    and within each fifth of that range it covers the proposals' `events`.
    """
    n_proposals, weights = len(probabilities), probabilities**_EXPONENT + _MIN_WEIGHT
    n_checks = min(n_checks, n_proposals)
    # The first `n_certain` would be due more than one check each. The others divide the remaining checks.
    checks_left = n_checks - np.arange(n_checks + 1)
    weight_left = np.append(np.cumsum(weights[::-1])[::-1], 0)[: n_checks + 1]
    n_certain = int(np.argmax(np.append(weights, 0)[: n_checks + 1] * checks_left <= weight_left))
    inclusion = np.ones(n_proposals)
    inclusion[n_certain:] = weights[n_certain:] * checks_left[n_certain] / (weight_left[n_certain] or 1)
    marks = random.random() + np.arange(n_checks)
    bands = (_BANDS * probabilities).astype(int)
    order = np.arange(n_proposals) if events is None else np.lexsort((events, -bands))
    positions = np.unique(
        order[np.minimum(np.searchsorted(np.cumsum(inclusion[order]), marks), n_proposals - 1)]
    )
    return positions, inclusion[positions] / max(n_checks, 1)


def precision(is_right: Mask, sampling_weights: Array) -> dict[str, Any]:
    """Estimate the fraction of all proposals that is right, with a 95 % interval, from answered checks.

    Each answer counts inversely to its sampling weight. The interval is Wilson's, at the effective size.
    """
    if not len(is_right):
        return {"checks": 0, "precision": None, "interval": None}
    weights = 1 / sampling_weights
    mean = weights @ is_right / weights.sum()
    size = weights.sum() ** 2 / (weights @ weights)
    centre = (mean + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    margin = _Z * np.sqrt(max(mean * (1 - mean), 0) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    interval = [float(max(centre - margin, 0)), float(min(centre + margin, 1))]
    return {"checks": len(is_right), "precision": min(float(mean), 1.0), "interval": interval}
