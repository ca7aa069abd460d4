"""Short runs of rows. An index puts like images side by side, so most strips have no high vote for a tag."""

import numpy as np

from tagprop.compiled import Array
from tagprop.store.arrays import Chunking, ranges

MIN_STRIP = 256
_MAX_PEAKS_A_ROW = 2


def strip_rows(n_tags: int) -> int:
    """A process holds every strip's highest vote for every tag, so strips grow with the vocabulary."""
    return max(MIN_STRIP, n_tags // _MAX_PEAKS_A_ROW)


class Strips:
    """Those of a version's rows. None lies in two stretches."""

    def __init__(self, stretches: Chunking, max_rows: int) -> None:
        self.starts = np.union1d(
            *(np.arange(0, stretches.rows, step) for step in (max_rows, stretches.block_rows))
        )
        self._lengths = np.diff(self.starts, append=stretches.rows)
        self.stretch_of = self.starts // stretches.block_rows

    def __len__(self) -> int:
        return len(self.starts)

    def of(self, rows: Array) -> Array:
        return np.searchsorted(self.starts, rows, "right") - 1

    def rows_of(self, strips: Array) -> Array:
        return ranges(self.starts[strips], self._lengths[strips])

    def by_stretch(self, strips: Array) -> list[Array]:
        """Strips that ascend, split where a stretch ends. No strips give one empty group."""
        return np.split(strips, np.flatnonzero(np.diff(self.stretch_of[strips])) + 1)
