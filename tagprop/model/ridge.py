"""Kernel ridge regression on a bounded set of landmark images (Nyström), from sums over blocks of images.

Neighbours can only add to a tag's vote. A regression also learns what speaks against it.
"""

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array

MAX_LANDMARKS = 5000
_MAX_MOMENTS = 30_000_000  # Numbers in one fold's sums, which bounds the memory however many tags there are.
RIDGES = 0.025 * 2.0 ** np.arange(12)
USUAL_RIDGE = 0.1
_JITTER = 1e-5  # Identical landmarks would make the system singular.
_JUDGING_TAGS = 256
_MAX_ANSWERS_A_TAG = 512
_MIN_ANSWER_NOISE = 0.3

# Some images' kernel features and labels. With a prior, as images × tags, the regression learns what that
# leaves of the labels.
Batch = tuple[Array, sparse.csr_array, Array | None]


def max_landmarks(n_tags: int) -> int:
    """As many as keep landmarks × (landmarks + tags) within its limit."""
    return min(MAX_LANDMARKS, int((n_tags**2 / 4 + _MAX_MOMENTS) ** 0.5 - n_tags / 2))


def metric_shares(theta: Array) -> Array:
    return theta / theta.sum() if theta.sum() > 0 else np.full(len(theta), 1 / len(theta))


def similarities(distances: Array) -> Array:
    """The kernel, of distances that have a mean of 1."""
    return np.exp(-distances, dtype=np.float64)


class Moments(NamedTuple):
    """Sums over images, of the kernel features Φ and the labels Y."""

    gram: Array  # ΦᵀΦ
    targets: Array  # ΦᵀY

    @classmethod
    def summed(cls, batches: Iterable[Batch]) -> "Moments":
        """Over one batch or more. Only a triangle of the Gram matrix is added to, and in place."""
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
    """Single decisions, which are rows of one tag's regression only."""

    features: Array  # Images × landmarks.
    signs: sparse.csr_array  # Images × tags: 1 for accepted, −1 for rejected.
    prior: sparse.csr_array | None = None  # At the same entries.

    def of_images(self, chosen: Array) -> "Answers":
        return Answers(
            self.features[chosen], self.signs[chosen], None if self.prior is None else self.prior[chosen]
        )


def add_up(parts: Sequence[Moments]) -> Moments:
    return Moments(*(reduce(np.add, sums) for sums in zip(*parts, strict=True)))


class LeftOut:
    """What the regression misses at each of some tagged images, when that one is left out.

    Folds would keep near-duplicates apart and so call for too strong a ridge, as new images do have those
    among the tagged.
    """

    def __init__(self, kernel: Array, labels: sparse.csr_array) -> None:
        self.tag_ids = np.argsort(-labels.sum(axis=0), kind="stable")[:_JUDGING_TAGS]
        values, self._vectors = linalg.eigh(kernel.astype(np.float32), check_finite=False, driver="evd")
        self._values, self._squares = np.maximum(values, 0), self._vectors**2
        self._labels = (labels[:, self.tag_ids].T.astype(np.float32) @ self._vectors).T

    def best_ridge(self) -> float:
        """Where most true tags are missing the labels are noisy, and a stronger ridge wins by itself."""
        if len(self._values) < 2:
            return USUAL_RIDGE
        return float(min(RIDGES, key=lambda ridge: np.sum(self._misses(self._labels, ridge) ** 2)))

    def best_gain(self, prior: Array, ridge: float) -> float:
        """The factor on a prior, as images × `tag_ids`, with the least squared error."""
        of_prior = self._misses(self._vectors.T @ prior, ridge)
        explained = float(np.vdot(of_prior, self._misses(self._labels, ridge)))
        return max(explained, 0) / (float(np.vdot(of_prior, of_prior)) + _JITTER)

    def _misses(self, turned: Array, ridge: float) -> Array:
        inverse = 1 / (self._values + np.float32(ridge))
        return self._vectors @ (inverse[:, None] * turned) / (self._squares @ inverse)[:, None]


def group_residuals(kernel: Array, targets: Array, groups: Array, ridge: float) -> Array:
    """Images × tags: what the regression misses at each image, when the image's whole group is left out.

    With G the inverse of the regularised kernel, a group g has the residuals inv(G[g, g]) (G targets)[g]. So
    one inverse serves every group. Groups are numbered from 0.
    """
    inverse = linalg.inv(kernel + ridge * np.eye(len(kernel)), overwrite_a=True, check_finite=False)
    residuals = inverse @ targets
    for members in np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1]):
        residuals[members] = np.linalg.solve(inverse[np.ix_(members, members)], residuals[members])
    return residuals


def solve(moments: Moments, among_landmarks: Array, ridge: float, answers: Answers) -> Array:
    """The coefficients, as landmarks × tags. All tags share one factorisation, which answers then update."""
    factor = _factorised(moments.gram, among_landmarks, ridge)
    coefficients = linalg.cho_solve(factor, moments.targets, check_finite=False)
    # Read as a Gaussian process, this is the coefficients' covariance with each answered image's value.
    doubts = ridge * linalg.cho_solve(factor, answers.features.T, check_finite=False)
    signs, prior = answers.signs.tocsc(), None if answers.prior is None else answers.prior.tocsc()
    for tag_id in np.flatnonzero(np.diff(signs.indptr)):
        entries = np.arange(*signs.indptr[tag_id : tag_id + 2])[:_MAX_ANSWERS_A_TAG]
        features, doubt = answers.features[signs.indices[entries]], doubts[:, signs.indices[entries]]
        misses = (signs.data[entries] > 0) - features @ coefficients[:, tag_id]
        if prior is not None:
            misses -= prior[:, [tag_id]].toarray()[signs.indices[entries], 0]
        noise = max(ridge, _MIN_ANSWER_NOISE) * np.eye(len(entries))
        coefficients[:, tag_id] += doubt @ np.linalg.solve(features @ doubt + noise, misses)
    return coefficients


def _factorised(gram: Array, among_landmarks: Array, ridge: float) -> Any:
    """Not every distance gives a positive definite kernel. Where one does not, a plain ridge serves."""
    system = among_landmarks * ridge
    system += gram
    system[np.diag_indices(len(system))] += _JITTER
    try:
        return linalg.cho_factor(system.T, overwrite_a=True, check_finite=False)
    except linalg.LinAlgError:
        return linalg.cho_factor(gram + ridge * np.eye(len(gram)), overwrite_a=True, check_finite=False)


def working_bytes(n_landmarks: int, n_tags: int, n_folds: int) -> int:
    """Each fold's moments, and then their sum, the kernel, its factor and the coefficients."""
    return 8 * n_landmarks * (n_folds + 4) * (n_landmarks + n_tags)
