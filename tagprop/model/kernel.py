"""A second input for each word's sigmoid: kernel ridge regression under the learnt metric.

Neighbours can only add to a word's vote. A regression also learns what speaks against it. Its basis is a
bounded set of landmark images (Nyström), so its cost is linear in the images.
"""

from collections.abc import Sequence
from functools import reduce

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array

MOST_LANDMARKS = 5000
SHARPNESS = 1.5  # The kernel is exp(−SHARPNESS · d), where d has a mean of 1.
RIDGE = 0.3
SHARE = 0.8  # Of a vote. The rest is the neighbours'.
_JITTER = 1e-5  # Identical landmarks would make the system singular.


def metric_shares(theta: Array) -> Array:
    return theta / theta.sum() if theta.sum() > 0 else np.full(len(theta), 1 / len(theta))


def similarities(distances: Array) -> Array:
    return np.exp(-SHARPNESS * distances, dtype=np.float64)


def moments(features: Array, labels: sparse.csr_array) -> tuple[Array, Array]:
    """ΦᵀΦ and ΦᵀY, which add up over blocks."""
    return features.T @ features, (labels.T.astype(float) @ features).T


def solve(by_fold: Sequence[tuple[Array, Array]], among_landmarks: Array) -> Array:
    """Coefficients, as (folds + 1) × landmarks × words: without each fold in turn, and then with all."""
    # Not every distance gives a positive definite kernel. Where one does not, a plain ridge serves.
    size = len(among_landmarks)
    penalty = RIDGE * (among_landmarks + among_landmarks.T) / 2
    penalty[np.diag_indices(size)] += _JITTER
    gram, targets = (reduce(np.add, sums) for sums in zip(*by_fold, strict=True))
    coefficients = []
    for left_gram, left_targets in [*by_fold, (np.zeros(()), np.zeros(()))]:
        try:
            factor = linalg.cho_factor((gram - left_gram + penalty).T, overwrite_a=True, check_finite=False)
        except linalg.LinAlgError:
            factor = linalg.cho_factor(
                gram - left_gram + RIDGE * np.eye(size), overwrite_a=True, check_finite=False
            )
        coefficients.append(linalg.cho_solve(factor, targets - left_targets, check_finite=False))
    return np.stack(coefficients)


def mix(votes: Array, regression: Array) -> Array:
    """A word that no neighbour has keeps the vote 0, so votes stay sparse."""
    return np.where(votes > 0, (1 - SHARE) * votes + SHARE * np.clip(regression, 0, 1), 0)


def working_bytes(n_references: int, n_words: int) -> int:
    size = min(n_references, MOST_LANDMARKS)
    return 8 * size * (9 * size + 14 * n_words)
