"""Writing the rows of an artifact that have changed, and borrowing the others from an earlier version."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.store.arrays import Chunking, shared_positions
from tagprop.store.artifacts.base import Artifact
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.partitioned import Partitioned, PartitionedSummary
from tagprop.store.partitions import Layout, plan_rows
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

Kind = TypeVar("Kind", bound=Partitioned[Any])


def as_base(snapshot: Snapshot, earlier: Snapshot | None, *kinds: type[Artifact[Any]]) -> Snapshot | None:
    """An earlier version's results can be built on if they are whole, and today's would be the same."""
    usable = (
        earlier
        and earlier.manifest.search_key() == snapshot.manifest.search_key()
        and all(map(earlier.manifest.is_current, kinds))
        and earlier.has_whole(Catalog, *kinds)
    )
    return earlier if usable else None


def earlier_rows_of(snapshot: Snapshot, base: Snapshot) -> Array:
    """For each row, that of its image in the base, or −1."""
    rows, found = shared_positions(snapshot.catalog.ids, base.catalog.ids)
    earlier_rows = np.full(len(snapshot.catalog.ids), -1)
    earlier_rows[rows] = found
    return earlier_rows


class Unchanged(NamedTuple, Generic[Kind]):
    earlier: Kind
    earlier_rows: Array  # For each row, the earlier one that still holds, or −1.


@dataclass(frozen=True)
class Writing(Generic[Kind]):
    """A piece, and the rows that it is to hold itself."""

    artifact: Kind
    rows: Array
    borrowed: Sequence[str] = ()
    layout: Layout | None = None

    @classmethod
    def plan(
        cls, snapshot: Snapshot, kind: type[Kind], inputs: Sequence[object], unchanged: Unchanged[Kind] | None
    ) -> "Writing[Kind]":
        every_row = np.arange(len(snapshot.catalog.ids))

        def named(rows: Array, *more: object) -> Kind:
            """A run with other blocks must not finish a piece that was begun in these."""
            return snapshot.store.artifact_for(kind, *inputs, snapshot.blocks_of(len(rows)).block_rows, *more)

        if unchanged:
            earlier, earlier_rows = unchanged
            if len(earlier.layout) == len(every_row) and np.array_equal(earlier_rows, every_row):
                return cls(earlier, every_row[:0])
            sizes = [piece.own_chunking.rows for piece in earlier.partitions]
            positions, layout, rows = plan_rows(earlier.layout, sizes, earlier_rows)
            if borrowed := [earlier.partitions[position].name for position in positions]:
                return cls(named(rows, borrowed, layout.runs), rows, borrowed, layout)
        return cls(named(every_row), every_row)

    def finish(
        self,
        cluster: Cluster,
        label: str,
        chunking: Chunking,
        write: Callable[[Part, Array], Any],
        summary: PartitionedSummary,
    ) -> list[Any]:
        """Have each chunk of the rows written, unless the piece is whole, and give the tasks' results."""
        if self.artifact.is_whole():
            return []
        n_parts = len(chunking)
        results = cluster.fill_from(label, self.artifact, n_parts, partial(self._rows_of, chunking), write)
        if self.layout:
            part = self.artifact.part(n_parts)
            self.artifact.runs.write_whole(part, self.layout.runs)
            part.finish()
        summary = summary.model_copy(update={"borrowed": list(self.borrowed)})
        self.artifact.seal(n_parts + bool(self.layout), summary)
        return results

    def _rows_of(self, chunking: Chunking, number: int) -> Array:
        return self.rows[chunking.row_range(number)].astype(np.int32)
