"""Kernels that compare chosen pairs only. Pairs come sorted by reference, which is then read once."""

import numpy as np

from tagprop.compiled import Array, summing_jit
from tagprop.neighbours.tiles import L1, SQUARED_L2, TINY


@summing_jit
def dense_sums(queries: Array, references: Array, pairs: tuple[Array, Array], term: int) -> Array:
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
    queries: tuple[Array, Array, Array],
    references: tuple[Array, Array, Array],
    pairs: tuple[Array, Array],
    length: int,
    term: int,
) -> Array:
    offsets, bins, shares = queries
    reference_offsets, reference_bins, reference_shares = references
    query_rows, reference_rows = pairs
    out = np.empty(len(query_rows), np.float32)
    spread, gathered = np.zeros(length, np.float32), np.empty(length, np.float32)
    for pair in range(len(out)):
        query, reference = query_rows[pair], reference_rows[pair]
        if pair == 0 or reference != reference_rows[pair - 1]:
            spread[:] = 0.0
            for entry in range(reference_offsets[reference], reference_offsets[reference + 1]):
                spread[reference_bins[entry]] = reference_shares[entry]
        entries = slice(offsets[query], offsets[query + 1])
        query_bins, a = bins[entries], shares[entries]
        total = np.float32(0.0)
        if term == L1:
            for entry in range(len(a)):
                b = spread[query_bins[entry]]
                total += a[entry] if a[entry] < b else b
            out[pair] = 2.0 - 2.0 * total
        else:
            # Gathering first leaves a plain loop, whose divisions vectorise.
            for entry in range(len(a)):
                gathered[entry] = spread[query_bins[entry]]
            for entry in range(len(a)):
                total += a[entry] * gathered[entry] / (a[entry] + gathered[entry])
            out[pair] = 2.0 - 4.0 * total
    return out
