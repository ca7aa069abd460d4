"""Artifacts with a row for each image, some of which may lie in the pieces of earlier versions."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any, Self, TypeVar

import numpy as np

from tagprop.compiled import Array
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.artifacts.base import ArrayField, Artifact, Record
from tagprop.store.partitions import Layout
from tagprop.store.pieces import Part
from tagprop.store.records import fingerprint


class PartitionedSummary(Record):
    borrowed: list[str] = []  # The names of the earlier partitions.


SomeSummary = TypeVar("SomeSummary", bound=PartitionedSummary)


class Partitioned(Artifact[SomeSummary]):
    """Without a layout, a piece holds every row of its version in order, as all those of format 1 do."""

    runs = ArrayField()

    @property
    def own_chunking(self) -> Chunking:
        """That of the rows which this piece holds itself."""
        raise NotImplementedError

    def borrowed(self) -> list[str]:
        return self.summary.borrowed

    @cached_property
    def layout(self) -> Layout:
        return _layout(self) if self.borrowed() else Layout.of_one_partition(self.own_chunking.rows)

    @property
    def partitions(self) -> list[Self]:
        """Not cached, as a cycle would keep what a task has read until the next full collection."""
        return [*self._earlier, self] if self._holds_rows else self._earlier

    @cached_property
    def _earlier(self) -> list[Self]:
        return [type(self)(self.location.parent / name) for name in self.borrowed()]

    @cached_property
    def _holds_rows(self) -> bool:
        return not self._earlier or bool(self.layout.runs[:, 1].max() == len(self._earlier))

    @cached_property
    def chunking(self) -> Chunking:
        """The version's rows, in blocks as large as any that is stored."""
        return Chunking(len(self.layout), max(piece.own_chunking.block_rows for piece in self.partitions))

    def rows_shared_with(self, earlier: Self, earlier_rows: Array) -> Array:
        """`earlier_rows`, which has an entry for each row, with −1 for those that were written anew."""
        rows = np.flatnonzero(earlier_rows >= 0)
        now, before = self.layout.places(rows), earlier.layout.places(earlier_rows[rows])
        is_same_piece = np.array([[new == old for old in earlier.partitions] for new in self.partitions])
        shared = earlier_rows.copy()
        shared[rows[~is_same_piece[now.partitions, before.partitions] | (now.rows != before.rows)]] = -1
        return shared

    def key_of(self, rows: Array) -> str:
        """A fingerprint of where some rows lie, and so of what they hold."""
        places = self.layout.places(rows).by_partition()
        return fingerprint([(self.partitions[partition].name, *where) for partition, *where in places])


@lru_cache(maxsize=8)
def _layout(artifact: Partitioned[Any]) -> Layout:
    """A piece is named by its layout, so a worker may keep that from task to task."""
    return Layout(artifact.runs.whole())


@dataclass(frozen=True)
class PartitionedArray:
    """It is read by the rows of the version, and written by those of the piece."""

    artifact: Partitioned[Any]
    name: str

    def write_chunk(self, part: Part, values: Array, chunking: Chunking) -> None:
        self.own.write_chunk(part, values, chunking)

    @cached_property
    def own(self) -> StoredArray:
        return self.artifact.array(self.name)

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self._arrays[0].row_shape

    def take(self, rows: Array) -> Array:
        """The given rows, which ascend."""
        found = list(self.artifact.layout.places(rows).by_partition()) or [(0, rows, rows)]
        shares = [self._arrays[partition].take(stored_rows) for partition, _, stored_rows in found]
        if len(shares) == 1:
            return shares[0]
        taken = np.empty((len(rows), *self.row_shape), shares[0].dtype)
        for (_, positions, _), share in zip(found, shares, strict=True):
            taken[positions] = share
        return taken

    def whole(self) -> Array:
        return self.take(np.arange(len(self.artifact.layout)))

    @cached_property
    def _arrays(self) -> list[StoredArray]:
        return [getattr(piece, self.name).own for piece in self.artifact.partitions]


class PartitionedField:
    """In an artifact's class, the array that has the attribute's name."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, artifact: Partitioned[Any], owner: type) -> PartitionedArray:
        return vars(artifact).setdefault(self._name, PartitionedArray(artifact, self._name))
