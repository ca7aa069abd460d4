"""Squared Euclidean distances from dot products: Σ(a−b)² = Σa² + Σb² − 2 Σab.

A term then costs one instruction and not two. BLAS would give the products too, but its rounding depends on
the shape of a block. Here a pair's sum has one order, so block sizes change no result.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features

from tagprop.compiled import Array, jit, summing_jit
from tagprop.neighbours.lanes import filler, loader, store
from tagprop.neighbours.tiles import new_tile

# The sums of so many queries and references fill three quarters of the processor's vector registers.
_HEIGHT, _WIDTH = 6, 64 if get_host_cpu_features().get("avx512f") else 16
_load, _fill = loader(_WIDTH), filler(_WIDTH)

# Below this share of Σa² + Σb², the subtraction has cancelled too many digits. Such a pair is summed term by
# term, which also puts equal vectors at exactly 0.
_LEAST_SHARE = np.float32(1 / 64)


@jit
def squared_distances(queries: Array, references: Array) -> Array:
    n_queries, length = queries.shape
    out = np.empty((n_queries, len(references)), np.float32)
    query_squares, reference_squares = _sums_of_squares(queries), _sums_of_squares(references)
    tile, products = new_tile(length, _WIDTH, 0.0), new_tile(_HEIGHT, _WIDTH, 0.0)
    for first in range(0, len(references), _WIDTH):
        last = min(first + _WIDTH, len(references))
        squares = reference_squares[first:last]
        _transpose(references[first:last], tile)
        for top in range(0, n_queries, _HEIGHT):
            _multiply(queries, top, tile, products)
            for query in range(top, min(top + _HEIGHT, n_queries)):
                row, n_doubtful = out[query, first:last], 0
                for lane in range(len(row)):
                    both = query_squares[query] + squares[lane]
                    row[lane] = both - np.float32(2.0) * products[query - top, lane]
                    n_doubtful += not row[lane] > _LEAST_SHARE * both
                for lane in range(len(row) if n_doubtful else 0):
                    if not row[lane] > _LEAST_SHARE * (query_squares[query] + squares[lane]):
                        row[lane] = _term_by_term(queries[query], references[first + lane])
    return out


@jit
def _transpose(references: Array, tile: Array) -> None:
    for dimension in range(len(tile)):
        for lane in range(len(references)):
            tile[dimension, lane] = references[lane, dimension]


@jit
def _multiply(queries: Array, top: int, tile: Array, products: Array) -> None:
    """The products of six queries with a tile. Each sum needs a name of its own to stay in registers."""
    end = len(queries) - 1
    a, b, c = queries[top], queries[min(top + 1, end)], queries[min(top + 2, end)]
    d, e, f = queries[min(top + 3, end)], queries[min(top + 4, end)], queries[min(top + 5, end)]
    sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = _fill(0.0)
    for dimension in range(len(tile)):
        column = _load(tile, dimension)
        sum_a = sum_a + _fill(a[dimension]) * column
        sum_b = sum_b + _fill(b[dimension]) * column
        sum_c = sum_c + _fill(c[dimension]) * column
        sum_d = sum_d + _fill(d[dimension]) * column
        sum_e = sum_e + _fill(e[dimension]) * column
        sum_f = sum_f + _fill(f[dimension]) * column
    store(products, 0, sum_a)
    store(products, 1, sum_b)
    store(products, 2, sum_c)
    store(products, 3, sum_d)
    store(products, 4, sum_e)
    store(products, 5, sum_f)


@summing_jit
def _sums_of_squares(vectors: Array) -> Array:
    sums = np.empty(len(vectors), np.float32)
    for row in range(len(vectors)):
        total = np.float32(0.0)
        for dimension in range(vectors.shape[1]):
            total += vectors[row, dimension] * vectors[row, dimension]
        sums[row] = total
    return sums


@summing_jit
def _term_by_term(a: Array, b: Array) -> np.float32:
    total = np.float32(0.0)
    for dimension in range(len(a)):
        total += (a[dimension] - b[dimension]) * (a[dimension] - b[dimension])
    return total
