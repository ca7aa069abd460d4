"""A second input for each tag's sigmoid: kernel ridge regression under the learnt metric.

Neighbours can only add to a tag's vote. A regression also learns what speaks against it. Its basis is a
bounded set of landmark images (Nyström), so its cost is linear in the images.
"""

from collections.abc import Sequence
from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array
from tagprop.model import names

MOST_LANDMARKS = 5000
SHARPNESS = 1.0  # The kernel is exp(−SHARPNESS · d), where d has a mean of 1.
RIDGE = 0.1
SHARE = 0.8  # Of a vote. The rest is the neighbours'.
_JITTER = 1e-5  # Identical landmarks would make the system singular.


def metric_shares(theta: Array) -> Array:
    return theta / theta.sum() if theta.sum() > 0 else np.full(len(theta), 1 / len(theta))


def similarities(distances: Array) -> Array:
    return np.exp(-SHARPNESS * distances, dtype=np.float64)


class Moments(NamedTuple):
    """Sums over images, of the kernel features Φ, the labels Y and the names' matches G, if any."""

    gram: Array  # ΦᵀΦ
    targets: Array  # ΦᵀY, and beside it ΦᵀG
    products: Array  # For each tag, gᵀy and gᵀg

    @classmethod
    def of(cls, features: Array, labels: sparse.csr_array, matches: Array | None) -> "Moments":
        gram, targets = features.T @ features, (labels.T.astype(float) @ features).T
        if matches is None:
            return cls(gram, targets, np.zeros((2, labels.shape[1])))
        products = np.stack([labels.multiply(matches).sum(axis=0), (matches**2).sum(axis=0)])
        return cls(gram, np.hstack([targets, features.T @ matches]), products)


def add_up(parts: Sequence[Moments]) -> Moments:
    return Moments(*(reduce(np.add, sums) for sums in zip(*parts, strict=True)))


def solve(by_fold: Sequence[Moments], among_landmarks: Array) -> tuple[Array, Array]:
    """Coefficients, as fits × landmarks × tags, and the names' weights, as fits × tags.

    The fits are without each fold in turn, and then with all.
    """
    # Not every distance gives a positive definite kernel. Where one does not, a plain ridge serves.
    size = len(among_landmarks)
    penalty = RIDGE * (among_landmarks + among_landmarks.T) / 2
    penalty[np.diag_indices(size)] += _JITTER
    total, fits = add_up(by_fold), []
    for left in [*by_fold, Moments(*np.zeros(3))]:
        try:
            factor = linalg.cho_factor(
                (total.gram - left.gram + penalty).T, overwrite_a=True, check_finite=False
            )
        except linalg.LinAlgError:
            factor = linalg.cho_factor(
                total.gram - left.gram + RIDGE * np.eye(size), overwrite_a=True, check_finite=False
            )
        targets = total.targets - left.targets
        solved = linalg.cho_solve(factor, targets, check_finite=False)
        fits.append(_with_names(solved, targets, total.products - left.products))
    coefficients, name_weights = map(np.stack, zip(*fits, strict=True))
    return coefficients, name_weights


def _with_names(solved: Array, targets: Array, products: Array) -> tuple[Array, Array]:
    """Each tag has a feature of its own, and yet all share one factorisation: the matches are regressed on
    the kernel as the labels are, and what is left of the labels on what is left of the matches."""
    n_tags = products.shape[1]
    if solved.shape[1] == n_tags:
        return solved, np.zeros(n_tags)
    halves = np.hsplit(solved, 2)
    weights = names.weights(
        *(products - [np.einsum("lw,lw->w", targets[:, n_tags:], half) for half in halves])
    )
    return halves[0] - weights * halves[1], weights


def mix(votes: Array, regression: Array) -> Array:
    """A tag that no neighbour has keeps the vote 0, so votes stay sparse."""
    return np.where(votes > 0, (1 - SHARE) * votes + SHARE * np.clip(regression, 0, 1), 0)


def working_bytes(n_references: int, n_tags: int, with_names: bool) -> int:
    size = min(n_references, MOST_LANDMARKS)
    return 8 * size * (9 * size + (24 if with_names else 14) * n_tags)
