"""Kernels that compare every query with every reference.

References are transposed into tiles of 64, so one row of a tile holds one dimension of 64 references.
A query then walks its own dimensions, and its 64 running sums stay in registers. A pair's sum does not
depend on its place in a tile, so block sizes change no result.
"""

import numpy as np

from tagprop.compiled import Array, Vectors, jit
from tagprop.neighbours.lanes import WIDTH, absolute, fill, load, minimum, store

L1, SQUARED_L2, CHI2 = range(3)  # The values of `term`, which chooses what a kernel sums.
Histograms = tuple[Array, Array, Array]  # Sparse rows that sum to 1, in CSR layout: offsets, bins, fractions.

# Stands for 1/0 in the χ² kernel. Its square must still fit a float32.
_EMPTY_RECIPROCAL = np.float32(1e18)
# Keeps 0/0 out of χ² on bins that both vectors leave empty.
TINY = np.float32(1e-35)


@jit
def new_tile(rows: int, width: int, value: float | np.float32) -> Array:
    """Allocate rows × width numbers, aligned to a cache line: a load across two lines takes twice as long."""
    memory = np.full(rows * width + 16, value, np.float32)
    skip = (-memory.ctypes.data % np.uint64(64)) // np.uint64(4)
    return memory[np.int64(skip) : np.int64(skip) + rows * width].reshape(rows, width)


@jit
def _copy_out(sums: Array, out: Array, first: int) -> None:
    width = min(WIDTH, out.shape[1] - first)
    for query in range(out.shape[0]):
        source, target = sums[query], out[query, first : first + width]
        for lane in range(width):
            target[lane] = source[lane]


@jit
def dense_sums(queries: Vectors, references: Vectors, term: int) -> Array:
    """Sum |a−b| for L1, or else (a−b)²/(a+b), for every pair: queries × references."""
    n_queries, length = queries.shape
    out = np.empty((n_queries, len(references)), np.float32)
    tile, sums = new_tile(length, WIDTH, 0.0), new_tile(n_queries, WIDTH, 0.0)
    for first in range(0, len(references), WIDTH):
        for lane in range(min(WIDTH, len(references) - first)):
            for dimension in range(length):
                tile[dimension, lane] = references[first + lane, dimension]
        # Two queries share each load of the tile.
        for query in range(0, n_queries, 2):
            other = min(query + 1, n_queries - 1)
            total, other_total = fill(0.0), fill(0.0)
            for dimension in range(length):
                column = load(tile, dimension)
                a, b = fill(queries[query, dimension]), fill(queries[other, dimension])
                gap, other_gap = a - column, b - column
                if term == L1:
                    total, other_total = total + absolute(gap), other_total + absolute(other_gap)
                else:
                    total = total + gap * gap / (a + column + fill(TINY))
                    other_total = other_total + other_gap * other_gap / (b + column + fill(TINY))
            store(sums, other, other_total)
            store(sums, query, total)
        _copy_out(sums, out, first)
    return out


@jit
def _l1_to_tile(tile: Array, offsets: Array, bins: Array, fractions: Array, sums: Array) -> None:
    for query in range(len(offsets) - 1):
        total = fill(0.0)
        for entry in range(offsets[query], offsets[query + 1]):
            total = total + minimum(fill(fractions[entry]), load(tile, bins[entry]))
        store(sums, query, fill(2.0) - fill(2.0) * total)


@jit
def _chi2_to_tile(tile: Array, offsets: Array, bins: Array, reciprocals: Array, sums: Array) -> None:
    """Sum χ². As ab/(a+b) is 1/(1/a + 1/b), and 1/x + 1/y is (x+y)/xy, two bins cost one division."""
    for query in range(len(offsets) - 1):
        entries = slice(offsets[query], offsets[query + 1])
        query_bins, query_reciprocals = bins[entries], reciprocals[entries]
        total = fill(0.0)
        for pair in range(len(query_bins) // 2):
            x = fill(query_reciprocals[2 * pair]) + load(tile, query_bins[2 * pair])
            y = fill(query_reciprocals[2 * pair + 1]) + load(tile, query_bins[2 * pair + 1])
            total = total + (x + y) / (x * y)
        if len(query_bins) % 2:
            total = total + fill(1.0) / (fill(query_reciprocals[-1]) + load(tile, query_bins[-1]))
        store(sums, query, fill(2.0) - fill(4.0) * total)


@jit
def histogram_distances(queries: Histograms, references: Histograms, length: int, term: int) -> Array:
    """Measure L1 or χ² for every pair, queries × references, from the bins that both histograms fill.

    L1 = 2 − 2 Σ min(a, b) and χ² = 2 − 4 Σ ab/(a+b). An empty histogram fills no bin, which puts it at
    the greatest distance from everything.
    """
    offsets, bins, fractions = queries
    reference_offsets, reference_bins, reference_fractions = references
    n_queries, n_references = len(offsets) - 1, len(reference_offsets) - 1
    empty_value = np.float32(0.0)
    if term == CHI2:
        empty_value = _EMPTY_RECIPROCAL
        fractions, reference_fractions = np.float32(1.0) / fractions, np.float32(1.0) / reference_fractions
    out = np.empty((n_queries, n_references), np.float32)
    tile, sums = new_tile(length, WIDTH, empty_value), new_tile(n_queries, WIDTH, 0.0)
    for first in range(0, n_references, WIDTH):
        last = min(first + WIDTH, n_references)
        for reference in range(first, last):
            for entry in range(reference_offsets[reference], reference_offsets[reference + 1]):
                tile[reference_bins[entry], reference - first] = reference_fractions[entry]
        if term == CHI2:
            _chi2_to_tile(tile, offsets, bins, fractions, sums)
        else:
            _l1_to_tile(tile, offsets, bins, fractions, sums)
        _copy_out(sums, out, first)
        tile[:] = empty_value
    return out
