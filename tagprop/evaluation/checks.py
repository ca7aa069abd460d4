"""A sample of proposals with known chances, and the precision that its answers show."""

from typing import Any

import numpy as np

from tagprop.compiled import Array

_Z = 1.96
_EXPONENT = 0.75
_MIN_WEIGHT = 0.03  # Answers must be able to show that the probabilities are far too low.


def draw(probabilities: Array, n_checks: int, random: np.random.Generator) -> tuple[Array, Array]:
    """Positions among proposals whose probabilities descend, and each one's chance of being any one check.

    The chance grows with the probability, as the likely proposals are those that are acted on. The draw is
    systematic, so it covers the whole range.
    """
    n_ranked, weights = len(probabilities), probabilities**_EXPONENT + _MIN_WEIGHT
    n_checks = min(n_checks, n_ranked)
    # The first `n_certain` would be due more than one draw each. The others share what is left.
    left = n_checks - np.arange(n_checks + 1)
    totals = np.append(np.cumsum(weights[::-1])[::-1], 0)[: n_checks + 1]
    n_certain = int(np.argmax(np.append(weights, 0)[: n_checks + 1] * left <= totals))
    included = np.ones(n_ranked)
    included[n_certain:] = weights[n_certain:] * left[n_certain] / (totals[n_certain] or 1)
    marks = random.random() + np.arange(n_checks)
    positions = np.unique(np.minimum(np.searchsorted(np.cumsum(included), marks), n_ranked - 1))
    return positions, included[positions] / max(n_checks, 1)


def precision(right: Array, chances: Array) -> dict[str, Any]:
    """The share that is right among the proposals that were drawn from, with a 95 % interval.

    Each answer weighs the inverse of its chance. The interval is Wilson's, at the sample's effective size.
    """
    if not len(right):
        return {"checks": 0, "precision": None, "interval": None}
    weights = 1 / chances
    share, size = weights @ right / weights.sum(), weights.sum() ** 2 / (weights @ weights)
    centre = (share + _Z**2 / (2 * size)) / (1 + _Z**2 / size)
    reach = _Z * np.sqrt(max(share * (1 - share), 0) / size + _Z**2 / (4 * size**2)) / (1 + _Z**2 / size)
    interval = [float(max(centre - reach, 0)), float(min(centre + reach, 1))]
    return {"checks": len(right), "precision": min(float(share), 1.0), "interval": interval}
