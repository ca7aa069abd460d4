"""Euclidean distances from dot products: Σ(a−b)² = Σa² + Σb² − 2 Σab.

A term then costs one instruction and not two. BLAS would give the products too, but its rounding depends on
the shape of a block. Here a pair's sum has one order, so block sizes change no result.
"""

import numpy as np
from llvmlite.binding import get_host_cpu_features

from tagprop.compiled import Array, Vectors, jit, summing_jit
from tagprop.neighbours.lanes import filler, loader, store
from tagprop.neighbours.tiles import new_tile

# The sums of so many queries and references fill three quarters of the processor's vector registers.
_HEIGHT, _WIDTH = 6, 64 if get_host_cpu_features().get("avx512f") else 16
_load, _fill = loader(_WIDTH), filler(_WIDTH)

# A panel is some tiles of references. It stays in the L2 cache while all the queries pass over it.
_MAX_PANEL_NUMBERS, _MAX_TILES = 65_536, 16

# Below this fraction of Σa² + Σb², the subtraction has cancelled too many digits. Such a pair is summed term
# by term, which also puts equal vectors at exactly 0.
_MIN_FRACTION = np.float32(1 / 64)


def distances(queries: Vectors, references: Vectors, is_squared: bool, factor: np.float32) -> Array:
    """Measure L2 or its square for every pair, times `factor`: queries × references."""
    # NumPy asks the system for huge pages, and numba does not. They suit writes that go down the columns.
    out = np.empty((len(queries), len(references)), np.float32)
    _write_distances(queries, references, is_squared, factor, out)
    return out


@jit
def _write_distances(
    queries: Vectors, references: Vectors, is_squared: bool, factor: np.float32, out: Array
) -> None:
    """Fill `out`, one panel of references at a time. `sums` holds dot products, then squared distances."""
    n_queries, length = queries.shape
    query_squares = _sums_of_squares(queries)
    n_tiles = min(max(1, _MAX_PANEL_NUMBERS // (max(length, 1) * _WIDTH)), _MAX_TILES)
    panel, products = new_tile(n_tiles * length, _WIDTH, 0.0), new_tile(_HEIGHT * n_tiles, _WIDTH, 0.0)
    by_query = products.reshape(_HEIGHT, n_tiles * _WIDTH)
    for first in range(0, len(references), n_tiles * _WIDTH):
        in_panel = references[first : first + n_tiles * _WIDTH]
        squares = _sums_of_squares(in_panel)
        _transpose(in_panel, panel)
        for top in range(0, n_queries, _HEIGHT):
            _multiply(queries, top, panel, -(-len(in_panel) // _WIDTH), products)
            for query in range(top, min(top + _HEIGHT, n_queries)):
                row, is_inexact = out[query, first : first + len(in_panel)], False
                sums, square = by_query[query - top], query_squares[query]
                for lane in range(len(row)):
                    both_squares = square + squares[lane]
                    sums[lane] = both_squares - np.float32(2.0) * sums[lane]
                    is_inexact |= not sums[lane] > _MIN_FRACTION * both_squares
                for lane in range(len(row) if is_inexact else 0):
                    if not sums[lane] > _MIN_FRACTION * (square + squares[lane]):
                        sums[lane] = _term_by_term(queries[query], in_panel[lane])
                for lane in range(len(row)):
                    row[lane] = (sums[lane] if is_squared else np.sqrt(sums[lane])) * factor


@jit
def _transpose(references: Vectors, panel: Array) -> None:
    """Copy references into consecutive tiles. A tile is dimensions × _WIDTH references."""
    length = references.shape[1]
    for tile in range(-(-len(references) // _WIDTH)):
        source, target = references[tile * _WIDTH : (tile + 1) * _WIDTH], panel[tile * length :]
        for dimension in range(length):
            for lane in range(_WIDTH):
                target[dimension, lane] = source[min(lane, len(source) - 1), dimension]


@jit
def _multiply(queries: Vectors, top: int, panel: Array, n_tiles: int, products: Array) -> None:
    """Multiply six queries, from `top` on, with `n_tiles` tiles. Only named sums stay in registers."""
    end, length, step = len(queries) - 1, queries.shape[1], len(products) // _HEIGHT
    a, b, c = queries[top], queries[min(top + 1, end)], queries[min(top + 2, end)]
    d, e, f = queries[min(top + 3, end)], queries[min(top + 4, end)], queries[min(top + 5, end)]
    for tile in range(n_tiles):
        sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = _fill(0.0)
        for dimension in range(length):
            column = _load(panel, tile * length + dimension)
            sum_a = sum_a + _fill(a[dimension]) * column
            sum_b = sum_b + _fill(b[dimension]) * column
            sum_c = sum_c + _fill(c[dimension]) * column
            sum_d = sum_d + _fill(d[dimension]) * column
            sum_e = sum_e + _fill(e[dimension]) * column
            sum_f = sum_f + _fill(f[dimension]) * column
        store(products, tile, sum_a)
        store(products, tile + step, sum_b)
        store(products, tile + 2 * step, sum_c)
        store(products, tile + 3 * step, sum_d)
        store(products, tile + 4 * step, sum_e)
        store(products, tile + 5 * step, sum_f)


@summing_jit
def _sums_of_squares(vectors: Vectors) -> Array:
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
