"""Kernels that compare chosen pairs only. Pairs come sorted by reference, which is then read once."""

import numpy as np

from tagprop.compiled import Array, Ids, Vectors, summing_jit
from tagprop.neighbours.tiles import L1, SQUARED_L2, TINY, Histograms


@summing_jit
def dense_sums(queries: Vectors, references: Vectors, pairs: tuple[Ids, Ids], term: int) -> Array:
    """Sum the terms of squared L2, L1 or χ² for each (query row, reference row)."""
    query_rows, reference_rows = pairs
    out = np.empty(len(query_rows), np.float32)
    for pair in range(len(out)):
        a, b = queries[query_rows[pair]], references[reference_rows[pair]]
        total = np.float32(0.0)
        if term == SQUARED_L2:
            for entry in range(len(a)):
                total += (a[entry] - b[entry]) * (a[entry] - b[entry])
        elif term == L1:
            for entry in range(len(a)):
                total += abs(a[entry] - b[entry])
        else:
            for entry in range(len(a)):
                total += (a[entry] - b[entry]) * (a[entry] - b[entry]) / (a[entry] + b[entry] + TINY)
        out[pair] = total
    return out


@summing_jit
def histogram_distances(
    queries: Histograms, references: Histograms, pairs: tuple[Ids, Ids], length: int, term: int
) -> Array:
    """Measure L1 or χ² as `tiles.histogram_distances` does, for each (query row, reference row)."""
    offsets, bins, fractions = queries
    reference_offsets, reference_bins, reference_fractions = references
    query_rows, reference_rows = pairs
    out = np.empty(len(query_rows), np.float32)
    dense_reference, gathered = np.zeros(length, np.float32), np.empty(length, np.float32)
    for pair in range(len(out)):
        query, reference = query_rows[pair], reference_rows[pair]
        if pair == 0 or reference != reference_rows[pair - 1]:
            dense_reference[:] = 0.0
            for entry in range(reference_offsets[reference], reference_offsets[reference + 1]):
                dense_reference[reference_bins[entry]] = reference_fractions[entry]
        entries = slice(offsets[query], offsets[query + 1])
        query_bins, a = bins[entries], fractions[entries]
        total = np.float32(0.0)
        if term == L1:
            for entry in range(len(a)):
                b = dense_reference[query_bins[entry]]
                total += a[entry] if a[entry] < b else b
            out[pair] = 2.0 - 2.0 * total
        else:
            # Gathering first leaves a plain loop, whose divisions vectorise.
            for entry in range(len(a)):
                gathered[entry] = dense_reference[query_bins[entry]]
            for entry in range(len(a)):
                total += a[entry] * gathered[entry] / (a[entry] + gathered[entry])
            out[pair] = 2.0 - 4.0 * total
    return out
