"""A sketch: one short vector for all of an image's descriptors, whose L2 distance stands in for theirs.

Each descriptor is reduced to its principal components, its *part*, and scaled by its weight. The parts are
joined and reduced again.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Vectors
from tagprop.neighbours.metric import Metric

LENGTH = 128
_MIN_PART_LENGTH = 48
_POWER_ROUNDS, _OVERSAMPLING = 3, 16
_NEGLIGIBLE = 1e-3  # A cut-off on relative singular values, as sketches have about three digits.


class Projection(NamedTuple):
    """An affine map, as one matrix whose last row is the offset."""

    matrix: Array

    def apply(self, points: Any) -> Array:
        return np.asarray(points @ self.matrix[:-1] + self.matrix[-1], np.float32)

    @classmethod
    def fit(cls, points: Any, length: int) -> "Projection":
        """Fit a randomised PCA to `length` dimensions, scaled so that the mean squared distance is 1."""
        points = np.array(points.toarray() if sparse.issparse(points) else points, np.float32)
        mean = points.mean(axis=0, dtype=np.float64)
        points -= mean
        max_value = np.abs(points).max() or 1
        points /= max_value
        random = np.random.default_rng(0)
        basis = random.standard_normal((points.shape[1], length + _OVERSAMPLING), np.float32)
        for _ in range(_POWER_ROUNDS):
            basis = np.linalg.qr(points.T @ (points @ basis))[0]
        reduced = (points @ basis).astype(np.float64)
        variances, rotation = np.linalg.eigh(reduced.T @ reduced / len(points))
        scale = max_value * (np.sqrt(2 * variances[-length:].sum()) or 1)
        components = basis @ rotation[:, ::-1][:, :length] / scale
        return cls(np.vstack([components, -mean @ components]).astype(np.float32))


def part_length(n_metrics: int) -> int:
    """Choose how many dimensions each descriptor keeps before the parts are joined."""
    return max(_MIN_PART_LENGTH, min(LENGTH, 4 * LENGTH // n_metrics))


def euclidean_form(metric: Metric, vectors: Vectors) -> Any:
    """Map vectors to points whose L2 distance ranks much as the metric does: Hellinger's, for histograms."""
    prepared = metric.prepare(vectors)
    if metric.histogram:
        offsets, bins, fractions = prepared.data
        parts = (np.sqrt(fractions), bins.astype(np.int32), offsets.astype(np.int32))
        return sparse.csr_array(parts, shape=vectors.shape)
    return np.sqrt(prepared.data) if metric.distance == "chi2" else prepared.data


def fit_joint(parts: Sequence[Array], weights: Array) -> Projection:
    """Fit the projection from a sample's joined parts to its sketches. `weights` has one for each part."""
    gains = np.repeat(np.sqrt(weights), [part.shape[1] for part in parts]).astype(np.float32)
    matrix = Projection.fit(np.hstack(parts) * gains, LENGTH).matrix
    matrix[:-1] *= gains[:, None]
    return Projection(matrix)


def sketches(parts: Sequence[Array], joint: Projection) -> Vectors:
    """Project parts to sketches, in half precision. An outlier is clipped, so that it stays finite."""
    return np.clip(np.nan_to_num(joint.apply(np.hstack(parts))), -1000, 1000).astype(np.float16)


def fit_reconstruction(sample: Vectors, part: Vectors, projection: Projection) -> Array:
    """Fit the matrix that maps sketches back to one descriptor's centred points: LENGTH × dimensions.

    `sample` has the sketches of some images, and `part` has what `projection` made of that descriptor.
    """
    to_part = np.linalg.lstsq(sample.astype(np.float32), part, rcond=_NEGLIGIBLE)[0]
    return to_part @ np.linalg.pinv(projection.matrix[:-1], _NEGLIGIBLE)
