"""Kernel ridge regression on a bounded set of landmark images (Nyström), from sums over blocks of images.

Neighbours can only add to a tag's vote. A regression also learns what speaks against it.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array, Ids

MAX_LANDMARKS = 5000
_MAX_MOMENTS = 30_000_000  # Numbers in one fold's sums, which bounds the memory however many tags there are.
RIDGES = 0.025 * 2.0 ** np.arange(12)
DEFAULT_RIDGE = 0.1
_JITTER = 1e-5  # Identical landmarks would make the system singular.
_VALIDATION_TAGS = 256
_MAX_ANSWERS_PER_TAG = 512
_MIN_ANSWER_NOISE = 0.3

# Kernel features (images × landmarks), labels (images × tags), and perhaps a prior (images × tags).
# With a prior, the regression learns the labels minus the prior.
Batch = tuple[Array, sparse.csr_array, Array | None]


def max_landmarks(n_tags: int) -> int:
    """Give the largest number of landmarks that keeps landmarks × (landmarks + tags) within its limit."""
    return min(MAX_LANDMARKS, int((n_tags**2 / 4 + _MAX_MOMENTS) ** 0.5 - n_tags / 2))


def normalised_metric_weights(theta: Array) -> Array:
    """Scale the base distances' weights to sum to 1. Weights that are all 0 become equal."""
    return theta / theta.sum() if theta.sum() > 0 else np.full(len(theta), 1 / len(theta))


def similarities(distances: Array) -> Array:
    """Apply the kernel to distances that have a mean of 1."""
    return np.exp(-distances, dtype=np.float64)


class Moments(NamedTuple):
    """Sums over images, of the kernel features Φ and the labels Y."""

    gram: Array  # ΦᵀΦ: landmarks × landmarks.
    targets: Array  # ΦᵀY: landmarks × tags.

    @classmethod
    def summed(cls, batches: Iterable[Batch]) -> "Moments":
        """Sum over one batch or more. BLAS adds to one triangle of the Gram matrix, in place."""
        triangle, targets = None, np.zeros(())
        for features, labels, prior in batches:
            if triangle is None:
                triangle = np.zeros((features.shape[1],) * 2, order="F")
            if len(features):
                triangle = linalg.blas.dsyrk(1.0, features.T, beta=1.0, c=triangle, overwrite_c=True)
            targets = targets + (labels.T.astype(float) @ features).T
            if prior is not None:
                targets -= features.T @ prior
        assert triangle is not None
        for column in range(len(triangle)):
            triangle[column:, column] = triangle[column, column:]
        return cls(triangle.T, targets)


class Answers(NamedTuple):
    """Accepted and rejected tags on images that are not fully tagged. Each counts for its own tag only."""

    features: Array  # Images × landmarks.
    signs: sparse.csr_array  # Images × tags: 1 for accepted, −1 for rejected.
    prior: sparse.csr_array | None = None  # Images × tags, with the same entries as `signs`.

    def of_images(self, chosen: Ids) -> "Answers":
        prior = None if self.prior is None else self.prior[chosen]
        return Answers(self.features[chosen], self.signs[chosen], prior)


def sum_moments(parts: Sequence[Moments]) -> Moments:
    return Moments(*(reduce(np.add, sums) for sums in zip(*parts, strict=True)))


class LeaveOneOut:
    """Leave-one-out validation of the regression, in closed form, on the commonest tags of some images.

    Folds would keep near-duplicates apart and so choose too strong a ridge: new images do have
    near-duplicates among the tagged ones.
    """

    def __init__(self, kernel: Array, labels: sparse.csr_array) -> None:
        self.tag_ids = np.argsort(-labels.sum(axis=0), kind="stable")[:_VALIDATION_TAGS]
        values, self._eigenvectors = linalg.eigh(kernel.astype(np.float32), check_finite=False, driver="evd")
        self._eigenvalues, self._squares = np.maximum(values, 0), self._eigenvectors**2
        self._labels = (labels[:, self.tag_ids].T.astype(np.float32) @ self._eigenvectors).T

    def best_ridge(self) -> float:
        """Choose the ridge with the least squared error. Incomplete labels lead to a stronger one."""
        if len(self._eigenvalues) < 2:
            return DEFAULT_RIDGE
        return float(min(RIDGES, key=lambda ridge: np.sum(self._residuals(self._labels, ridge) ** 2)))

    def best_gain(self, prior: Array, ridge: float) -> float:
        """Choose the factor on a prior, images × `tag_ids`, that gives the least squared error."""
        prior_residuals = self._residuals(self._eigenvectors.T @ prior, ridge)
        explained = float(np.vdot(prior_residuals, self._residuals(self._labels, ridge)))
        return max(explained, 0) / (float(np.vdot(prior_residuals, prior_residuals)) + _JITTER)

    def _residuals(self, rotated_targets: Array, ridge: float) -> Array:
        """Give the leave-one-out residuals, images × tags, of targets in the basis of the eigenvectors."""
        inverse = 1 / (self._eigenvalues + np.float32(ridge))
        return self._eigenvectors @ (inverse[:, None] * rotated_targets) / (self._squares @ inverse)[:, None]


def group_residuals(kernel: Array, targets: Array, groups: Ids, ridge: float) -> Array:
    """Give each image's residuals, images × tags, from a regression that leaves out the image's whole group.

    With G the inverse of the regularised kernel, a group g has the residuals inv(G[g, g]) (G targets)[g]. So
    one inverse serves every group. Groups are numbered from 0.
    """
    inverse = linalg.inv(kernel + ridge * np.eye(len(kernel)), overwrite_a=True, check_finite=False)
    residuals = inverse @ targets
    for members in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        residuals[members] = np.linalg.solve(inverse[np.ix_(members, members)], residuals[members])
    return residuals


def solve(moments: Moments, landmark_kernel: Array, ridge: float, answers: Answers) -> Array:
    """Solve for the coefficients, landmarks × tags. Each tag's answers then update its own column."""
    factor = _cholesky(moments.gram, landmark_kernel, ridge)
    coefficients = linalg.cho_solve(factor, moments.targets, check_finite=False)
    # Read as a Gaussian process, this is the coefficients' covariance with each answered image's value.
    covariances = ridge * linalg.cho_solve(factor, answers.features.T, check_finite=False)
    signs, prior = answers.signs.tocsc(), None if answers.prior is None else answers.prior.tocsc()
    for tag_id in np.flatnonzero(np.diff(signs.indptr)):
        entries = np.arange(*signs.indptr[tag_id : tag_id + 2])[:_MAX_ANSWERS_PER_TAG]
        answered = signs.indices[entries]
        features, covariance = answers.features[answered], covariances[:, answered]
        residuals = (signs.data[entries] > 0) - features @ coefficients[:, tag_id]
        if prior is not None:
            residuals -= prior[:, [tag_id]].toarray()[answered, 0]
        noise = max(ridge, _MIN_ANSWER_NOISE) * np.eye(len(entries))
        coefficients[:, tag_id] += covariance @ np.linalg.solve(features @ covariance + noise, residuals)
    return coefficients


def _cholesky(gram: Array, landmark_kernel: Array, ridge: float) -> Any:
    """Factorise the system. If the distance gives no positive definite kernel, use a plain ridge instead."""
    system = landmark_kernel * ridge
    system += gram
    system[np.diag_indices(len(system))] += _JITTER
    try:
        return linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        return linalg.cho_factor(gram + ridge * np.eye(len(gram)), overwrite_a=True, check_finite=False)


def working_bytes(n_landmarks: int, n_tags: int, n_folds: int) -> int:
    """Estimate the memory for each fold's moments, their sum, the kernel, its factor and the coefficients."""
    return 8 * n_landmarks * (n_folds + 4) * (n_landmarks + n_tags)
