"""Results with a row for each image, which versions share.

A piece holds only the rows that are new or have changed. It borrows the others from earlier pieces of its
kind, and its layout says where each row lies. Those pieces and it are the version's partitions.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from tagprop.compiled import Array

MAX_PARTITIONS = 6
MAX_DEAD_SHARE = 1 / 3
WIDE_RANGE, NARROW_RANGE = 65_536, 2048  # Ids.


class Places(NamedTuple):
    """For each of some rows, the position of its partition and its row there."""

    partitions: Array
    rows: Array

    def by_partition(self) -> Iterator[tuple[int, Array, Array]]:
        """Each partition that has any of the rows, their positions here, and their rows there."""
        for partition in np.flatnonzero(np.bincount(self.partitions)).tolist():
            positions = np.flatnonzero(self.partitions == partition)
            yield partition, positions, self.rows[positions]


@dataclass(frozen=True)
class Layout:
    """Runs of rows that lie together in one partition. So its size follows the changes, and not the rows."""

    runs: Array  # For each run: its length, its partition, and its first row there.

    @classmethod
    def of(cls, places: Places) -> Self:
        starts = np.flatnonzero(
            (np.diff(places.partitions, prepend=-1) != 0) | (np.diff(places.rows, prepend=-1) != 1)
        )
        lengths = np.diff(starts, append=len(places.rows))
        return cls(
            np.stack([lengths, places.partitions[starts], places.rows[starts]], axis=1, dtype=np.int64)
        )

    @classmethod
    def of_one_partition(cls, n_rows: int) -> Self:
        return cls(np.array([[n_rows, 0, 0]]))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def places(self, rows: Array) -> Places:
        runs = np.searchsorted(self.starts, rows, "right") - 1
        return Places(self.runs[runs, 1], self.runs[runs, 2] + rows - self.starts[runs])

    def rows_at(self, partition: int, stored_rows: Array) -> Array:
        """The reverse of `places`, with −1 for the partition's rows that are no longer in use."""
        chosen = self.runs[:, 1] == partition
        (lengths, _, firsts), starts = self.runs[chosen].T, self.starts[:-1][chosen]
        runs = np.searchsorted(firsts, stored_rows, "right") - 1
        within = stored_rows - firsts[runs]
        return np.where((runs >= 0) & (within < lengths[runs]), starts[runs] + within, -1)

    @cached_property
    def starts(self) -> Array:
        """The first row of each run, and then the number of rows."""
        return np.concatenate([[0], np.cumsum(self.runs[:, 0])])


class Plan(NamedTuple):
    borrowed: list[int]  # The positions of the earlier partitions that stay.
    layout: Layout  # Over those, and then the new one.
    rows: Array  # What the new partition holds.


def plan_rows(earlier: Layout, stored_sizes: Sequence[int], earlier_rows: Array) -> Plan:
    """`earlier_rows` gives each row's earlier one, or −1 where that has changed or there is none.

    Rows that have not changed are written again only to merge small partitions, or to drop dead rows.
    """
    unchanged = np.flatnonzero(earlier_rows >= 0)
    before = earlier.places(earlier_rows[unchanged])
    live = np.bincount(before.partitions, minlength=len(stored_sizes))
    borrowed = [
        partition
        for partition, size in enumerate(stored_sizes)
        if live[partition] and not has_many_dead(live[partition], size)
    ]
    borrowed = borrowed[: first_to_merge([*live[borrowed], len(earlier_rows) - live[borrowed].sum()])]
    renumbered = np.full(len(stored_sizes), len(borrowed))
    renumbered[borrowed] = range(len(borrowed))
    places = Places(np.full(len(earlier_rows), len(borrowed)), np.zeros(len(earlier_rows), np.int64))
    places.partitions[unchanged], places.rows[unchanged] = renumbered[before.partitions], before.rows
    rows = np.flatnonzero(places.partitions == len(borrowed))
    places.rows[rows] = range(len(rows))
    return Plan(borrowed, Layout.of(places), rows)


def has_many_dead(n_live: int, n_stored: int) -> bool:
    return n_live < (1 - MAX_DEAD_SHARE) * n_stored


def first_to_merge(sizes: Sequence[int]) -> int:
    """A partition joins those after it once they are half its size, so rows are seldom rewritten."""
    if len(sizes) <= MAX_PARTITIONS:
        return len(sizes)
    joining = (position for position, size in enumerate(sizes[:-1]) if size <= 2 * sum(sizes[position + 1 :]))
    return next(joining, len(sizes) - 2)


def id_ranges(ids: Array) -> list[slice]:
    """Rows, whose ids ascend, in ranges of ids that a new image does not move. No range is empty.

    The newest are narrow, as they are written again with each new image, until they fill a wide one.
    """
    if not len(ids):
        return []
    newest = (int(ids[-1]) + 1) // WIDE_RANGE * WIDE_RANGE
    firsts = [*range(0, newest, WIDE_RANGE), *range(newest, int(ids[-1]) + 1, NARROW_RANGE)]
    bounds = np.unique([*np.searchsorted(ids, firsts), len(ids)]).tolist()
    return list(map(slice, bounds[:-1], bounds[1:]))
