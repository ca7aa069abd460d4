"""Regions: the parts of a picture, each with a box and a vector in two bits a number.

A vector is turned by a fixed rotation first, after which all its numbers have about the same spread. Four
levels then cost a tag about half a point of mAP, and twenty regions take less room than 1.3 plain vectors.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft

from tagprop.compiled import Array, Vectors, summing_jit

BOX_STEPS = 255
_SHIFTS = np.array([0, 2, 4, 6], np.uint8)
_LEVELS = ((np.arange(256)[:, None] >> _SHIFTS) & 3).astype(np.float32) - 1.5  # A byte's four numbers.
_PICTURES_A_PASS = 64
_CHANCE = 0.5  # So much of a z-score is about one logit. A film then has the mean of its frames' odds.


@cache
def record_type(length: int) -> np.dtype:
    """A stored region. `picture` counts a film's frames, and `box` is x0, y0, x1, y1 in `BOX_STEPS`."""
    return np.dtype([("picture", np.uint8), ("box", np.uint8, 4), ("code", np.uint8, -(-length // 4))])


def rotated(vectors: Vectors) -> Vectors:
    """Turn vectors into the space of the stored ones. Their length is filled up to a multiple of four."""
    length = vectors.shape[-1]
    signs = np.random.RandomState(0).choice([-1, 1], length)  # NumPy never changes this stream.
    return fft.dct(vectors * signs, n=4 * -(-length // 4), norm="ortho").astype(np.float32)


def packed(vectors: Vectors, boxes: Array) -> Array:
    """Make the records of regions × length unit vectors, whose boxes are fractions of the picture."""
    length = vectors.shape[1]
    levels = np.clip(np.floor(rotated(vectors) * length**0.5) + 2, 0, 3).astype(np.uint8)
    records = np.zeros(len(vectors), record_type(length))
    records["box"] = np.round(np.asarray(boxes) * BOX_STEPS)
    records["code"] = (levels.reshape(len(vectors), -1, 4) << _SHIFTS).sum(axis=2)
    return records


class Regions(NamedTuple):
    """The regions of some pictures. Every picture has at least one."""

    records: Array
    starts: Array  # Where each picture's records begin, and then their number.

    @classmethod
    def of_images(cls, rows: Sequence[bytes], length: int) -> "Regions":
        """Unpack stored rows. A film counts as one picture, which has the regions of all its frames."""
        kind = record_type(length)
        counts = [0, *(len(row) // kind.itemsize for row in rows)]
        return cls(np.frombuffer(b"".join(rows), kind), np.cumsum(counts))

    def as_rows(self) -> list[bytes]:
        return [records.tobytes() for records in np.split(self.records, self.starts[1:-1])]

    def by_frame(self) -> "Regions":
        """The same regions, with each frame of a film as a picture of its own."""
        changes = np.flatnonzero(np.diff(self.records["picture"])) + 1
        return Regions(self.records, np.union1d(self.starts, changes))

    def take(self, pictures: Array) -> "Regions":
        counts = np.diff(self.starts)[pictures]
        starts = np.append(0, np.cumsum(counts))
        rows = np.repeat(self.starts[pictures] - starts[:-1], counts) + np.arange(starts[-1])
        return Regions(self.records[rows], starts)

    @property
    def n_pictures(self) -> int:
        return len(self.starts) - 1

    @property
    def boxes(self) -> Array:
        return self.records["box"] / BOX_STEPS

    def vectors(self, rows: Array | slice = slice(None)) -> Vectors:
        """Regions × length, in the rotated space. Their numbers have a spread of about 1."""
        codes = self.records["code"][rows]
        return _LEVELS.take(codes, axis=0).reshape(len(codes), 4 * codes.shape[1])

    def in_passes(self) -> Iterator[tuple[Vectors, Array]]:
        """The vectors of a few pictures at a time, with the row at which each of those pictures begins."""
        for first in range(0, self.n_pictures, _PICTURES_A_PASS):
            starts = self.starts[first : first + _PICTURES_A_PASS + 1]
            yield self.vectors(slice(starts[0], starts[-1])), starts[:-1] - starts[0]

    def best(self, directions: Array) -> Array:
        """Each picture's highest product with rotated directions, length × tags: pictures × tags."""
        if directions.ndim == 1:  # For a search, a table of each byte's products spares the unpacking.
            table = (directions.reshape(-1, len(_SHIFTS)) @ _LEVELS.T).astype(np.float32)
            return highest(_sums_by_table(self.records["code"], table), self.starts[:-1])
        none = np.empty((0, *directions.shape[1:]), np.float32)
        products = (highest(vectors @ directions, starts) for vectors, starts in self.in_passes())
        return np.concatenate([none, *products])


@summing_jit
def _sums_by_table(codes: Array, table: Array) -> Array:
    sums = np.zeros(len(codes), np.float32)
    for row in range(len(codes)):
        total = np.float32(0)
        for position in range(codes.shape[1]):
            total += table[position, codes[row, position]]
        sums[row] = total
    return sums


def highest(values: Array, starts: Array) -> Array:
    """The maximum over each run of rows. `starts` has each run's first row."""
    if len(starts) == len(values):
        return values
    if len(values) % len(starts) == 0 and (np.diff(starts) == len(values) // len(starts)).all():
        return values.reshape(len(starts), -1, *values.shape[1:]).max(axis=1)  # Ten times as quick.
    return np.maximum.reduceat(values, starts)


def of_best_picture(z_scores: Array, starts: Array) -> Array:
    """Each image's soft maximum over its pictures. Among a film's many frames, one may match by chance.

    >>> of_best_picture(np.array([3.0, 3, 3, 3, 0, 0, 3]), np.array([0, 3, 6])).round(1).tolist()
    [3.0, 2.5, 3.0]
    """
    if len(starts) == len(z_scores):
        return z_scores
    best, counts = highest(z_scores, starts), np.diff(starts, append=len(z_scores))
    totals = np.add.reduceat(np.exp((z_scores - np.repeat(best, counts, axis=0)) / _CHANCE), starts)
    return best + _CHANCE * np.log(totals.T / counts).T.astype(best.dtype)
