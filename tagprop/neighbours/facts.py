"""Neighbours by one kind of fact: from a k-d tree for numbers, and from an inverted index for words."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from tagprop.compiled import Array, Mask

Points = Array  # Images × coordinates, with NaN for an image that lacks the fact.
Tokens = list[list[str]]  # Each image's words, or its one value.

NEIGHBOURS = 32
EARTH_RADIUS_KM = 6371


class Nearest(NamedTuple):
    """Both are images × NEIGHBOURS. An empty place has an infinite distance, and any position."""

    positions: Array  # Among the references.
    distances: Array


def on_the_globe(latitudes: Array, longitudes: Array) -> Points:
    """Turn degrees into points in space, whose distance in kilometres is nearly that along the ground."""
    north, east = np.radians(latitudes), np.radians(longitudes)
    axes = np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)
    return EARTH_RADIUS_KM * np.stack(axes, axis=-1)


def are_known(values: Points | Tokens) -> Mask:
    return (
        np.array(list(map(bool, values)), bool)
        if isinstance(values, list)
        else np.isfinite(values.sum(axis=1))
    )


class PointIndex:
    def __init__(self, references: Points) -> None:
        known = np.flatnonzero(are_known(references))
        self._tree = KDTree(references[known])
        self._positions = np.append(known, 0)  # The tree numbers a missing neighbour after the last.

    def nearest(self, queries: Points) -> Nearest:
        found, is_known = _none_found(len(queries)), are_known(queries)
        distances, positions = self._tree.query(queries[is_known], NEIGHBOURS)
        found.distances[is_known], found.positions[is_known] = distances, self._positions[positions]
        return found


class TokenIndex:
    """The distance is 1 minus the cosine of two images' tokens, among which the rarer count more.

    A token lists only its first NEIGHBOURS references, which bounds the work. They should be in random order.
    """

    def __init__(self, references: Tokens) -> None:
        by_token = defaultdict(list)
        for position, tokens in enumerate(references):
            for token in dict.fromkeys(tokens):
                by_token[token].append(position)
        self._numbers = {token: number for number, token in enumerate(by_token)}
        counts = np.array([*map(len, by_token.values()), 1])  # The last is for the tokens that are new.
        self._weights = np.log1p(len(references) / counts)
        by_number = self._unit_vectors(references).T.tocsr()
        by_number.data[
            np.arange(by_number.nnz) - np.repeat(by_number.indptr[:-1], counts[:-1]) >= NEIGHBOURS
        ] = 0
        by_number.eliminate_zeros()
        self._by_number = by_number

    def nearest(self, queries: Tokens) -> Nearest:
        cosines, found = (self._unit_vectors(queries) @ self._by_number).tocoo(), _none_found(len(queries))
        order = np.lexsort((cosines.col, -cosines.data, cosines.row))
        ranks = np.arange(len(order)) - np.searchsorted(cosines.row[order], cosines.row[order])
        kept, ranks = order[ranks < NEIGHBOURS], ranks[ranks < NEIGHBOURS]
        found.positions[cosines.row[kept], ranks] = cosines.col[kept]
        found.distances[cosines.row[kept], ranks] = np.maximum(1 - cosines.data[kept], 0)
        return found

    def _unit_vectors(self, images: Tokens) -> sparse.csr_array:
        n_tokens, distinct = len(self._numbers), list(map(dict.fromkeys, images))
        numbers = np.array(
            [self._numbers.get(token, n_tokens) for tokens in distinct for token in tokens], int
        )
        rows = np.repeat(np.arange(len(images)), list(map(len, distinct)))
        weights = self._weights[numbers]
        weights /= np.sqrt(np.bincount(rows, weights**2, len(images)))[rows]
        return sparse.csr_array((weights, (rows, numbers)), (len(images), n_tokens + 1))[:, :n_tokens]


def index_of(references: Points | Tokens) -> PointIndex | TokenIndex:
    return TokenIndex(references) if isinstance(references, list) else PointIndex(references)


def _none_found(n_images: int) -> Nearest:
    return Nearest(np.zeros((n_images, NEIGHBOURS), int), np.full((n_images, NEIGHBOURS), np.inf))
