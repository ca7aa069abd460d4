"""A base distance, and the form that its kernels read."""

from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from tagprop.compiled import Array, Mask, Vectors, jit, summing_jit
from tagprop.neighbours import pairs, products, tiles

_TERMS = {"l1": tiles.L1, "l2": tiles.SQUARED_L2, "cosine": tiles.SQUARED_L2, "chi2": tiles.CHI2}
DISTANCES = tuple(_TERMS)
VERSION = 1  # Raise it when the distances change by more than rounding, so that stores search again.

Histogram = Literal["counts", "roots"] | None


@dataclass(frozen=True)
class Prepared:
    """Vectors in the form that the kernels read: a float32 matrix, or `tiles.Histograms`."""

    data: Any
    length: int


@dataclass(frozen=True)
class Metric:
    """A distance, divided by `scale`.

    With `histogram`, vectors are counts, and they or their square roots are scaled to sum to 1. Roots keep
    one large even area, such as a sky, from drowning the rest of an image.
    """

    distance: str
    histogram: Histogram = None
    scale: float = 1.0

    def prepare(self, vectors: Vectors) -> Prepared:
        """Convert images × length to the form that `between` and `of_pairs` read."""
        if self.histogram:
            histograms = _sparse_histograms(np.ascontiguousarray(vectors), self.histogram == "roots")
            return Prepared(histograms, vectors.shape[1])
        # numba would compile every kernel again for an array that is read-only or not aligned.
        data = np.require(vectors, np.float32, ["C_CONTIGUOUS", "WRITEABLE", "ALIGNED", "ENSUREARRAY"])
        return Prepared(_unit_vectors(data) if self.distance == "cosine" else data, vectors.shape[1])

    def between(self, queries: Prepared, references: Prepared) -> Array:
        """Measure every pair: queries × references, as float32."""
        term = _TERMS[self.distance]
        if self.histogram:
            sums = tiles.histogram_distances(queries.data, references.data, queries.length, term)
        elif term == tiles.SQUARED_L2:
            return self._from_products(queries.data, references.data)
        else:
            sums = tiles.dense_sums(queries.data, references.data, term)
        return self._finish(sums)

    def _from_products(self, queries: Vectors, references: Vectors) -> Array:
        distances = products.distances(queries, references, self.distance == "cosine", self._factor)
        if self.distance == "cosine":
            distances[_is_zero(queries)] = distances[:, _is_zero(references)] = 2 * self._factor
        return distances

    def of_pairs(self, queries: Prepared, references: Prepared, rows: tuple[Array, Array]) -> Array:
        """Measure chosen pairs, given as query rows and reference rows. Fastest when sorted by reference."""
        term = _TERMS[self.distance]
        if self.histogram:
            sums = pairs.histogram_distances(queries.data, references.data, rows, queries.length, term)
        else:
            sums = pairs.dense_sums(queries.data, references.data, rows, term)
        if self.distance == "cosine":
            sums[_is_zero(queries.data)[rows[0]] | _is_zero(references.data)[rows[1]]] = 2
        return self._finish(sums)

    def _finish(self, sums: Array) -> Array:
        if self.histogram:
            np.maximum(sums, 0, out=sums)  # Rounding can leave equal histograms just below zero.
        if self.distance == "l2":
            np.sqrt(sums, out=sums)
        sums *= self._factor
        return sums

    @property
    def _factor(self) -> np.float32:
        """The factor on raw distances. Between unit vectors, cosine distance is half of squared L2."""
        return np.float32((0.5 if self.distance == "cosine" else 1.0) / self.scale)


def mean_distance(metric: Metric, sample: Vectors) -> float:
    """Average a distance over the distinct pairs of a sample. The result is the metric's `scale`."""
    prepared = metric.prepare(sample)
    distances = metric.between(prepared, prepared)[~np.eye(len(sample), dtype=bool)]
    mean = float(distances.mean(dtype=np.float64)) if distances.size else 0.0
    return mean if mean > (1e-5 if metric.histogram else 0) else 1.0


@summing_jit
def _unit_vectors(vectors: Vectors) -> Vectors:
    scaled = np.empty_like(vectors)
    for row in range(len(vectors)):
        vector, squares = vectors[row], 0.0
        for dimension in range(len(vector)):
            squares += np.float64(vector[dimension]) ** 2
        factor = 1 / np.sqrt(squares) if squares else 0.0
        for dimension in range(len(vector)):
            scaled[row, dimension] = vector[dimension] * factor
    return scaled


@jit
def _is_zero(vectors: Vectors) -> Mask:
    """Find the zero vectors. They have no direction, and count as orthogonal to everything."""
    is_zero = np.ones(len(vectors), np.bool_)
    for row in range(len(vectors)):
        for value in vectors[row]:
            if value:
                is_zero[row] = False
                break
    return is_zero


@summing_jit
def _sparse_histograms(counts: Array, roots: bool) -> tiles.Histograms:
    """Scale each row of counts, or of their square roots, to sum to 1, and keep the bins that are not 0."""
    n_rows, length = counts.shape
    if length > 2**16:
        raise ValueError("A histogram has at most 65,536 bins.")
    capacity = np.count_nonzero(counts) + 1
    # Unsigned indices spare the kernels numba's test for negative ones.
    offsets = np.zeros(n_rows + 1, np.uint64)
    bins, fractions = np.empty(capacity, np.uint16), np.empty(capacity, np.float32)
    filled = np.uint64(0)
    for row in range(n_rows):
        start, histogram = filled, counts[row]
        for column in range(length):
            # Writing always and advancing sometimes avoids a branch that no CPU could predict.
            bins[filled] = column
            filled += np.uint64(histogram[column] != 0)
        filled_bins, values, total = bins[start:filled], fractions[start:filled], 0.0
        for entry in range(len(values)):
            values[entry] = histogram[filled_bins[entry]]
        for entry in range(len(values)):
            values[entry] = np.sqrt(values[entry]) if roots else values[entry]
            total += values[entry]
        for entry in range(len(values)):
            values[entry] /= np.float32(total)
        offsets[row + 1] = filled
    return offsets, bins[:filled], fractions[:filled]
