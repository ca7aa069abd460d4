"""The ids and labels of a catalog's rows: of all, of one partition, or of the few that a task works on."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import shared_positions
from tagprop.store.digests import digests_of
from tagprop.store.lookup import footer_of
from tagprop.store.pieces import Piece

ROWS = "rows.parquet"
ROW_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "content": pa.string(),
        "path": pa.string(),
        "test": pa.bool_(),
        "complete": pa.bool_(),
        "words": pa.list_(pa.int32()),
        "given": pa.list_(pa.int32()),
        "accepted": pa.list_(pa.int32()),
        "rejected": pa.list_(pa.int32()),
        "unseen": pa.list_(pa.int32()),
    }
)
# Of single row groups. A block's neighbours lie in at most about 150, and two blocks share most of theirs.
_COLUMNS_KEPT, _DIGESTS_KEPT = 512, 32


class Check(NamedTuple):
    """A proposal that was drawn by a known chance. `rank` is the one that it then had in its image."""

    row: int
    tag_id: int
    chance: float
    rank: int
    right: bool | None = None


@dataclass(frozen=True)
class Reviewed:
    """The owner's decisions, as rows × tags, the rows that they are done with, and their checks."""

    accepted: sparse.csr_array
    rejected: sparse.csr_array
    done: Array
    checks: Sequence[Check] = ()  # The answered ones, in order.
    waiting: Sequence[Check] = ()

    def at(self, rows: Array) -> "Reviewed":
        """Some rows, without the checks."""
        return Reviewed(self.accepted[rows], self.rejected[rows], self.done[rows])

    def accepted_rows(self, tag_id: int) -> Array:
        return _rows_with(self.accepted, tag_id)

    def rejected_rows(self, tag_id: int) -> Array:
        return _rows_with(self.rejected, tag_id)

    def decided_rows(self, tag_id: int) -> Array:
        return np.concatenate([self.accepted_rows(tag_id), self.rejected_rows(tag_id)])


def _rows_with(matrix: sparse.csr_array, tag_id: int) -> Array:
    entries = np.flatnonzero(matrix.indices == tag_id).astype(matrix.indptr.dtype)
    return np.searchsorted(matrix.indptr, entries, "right") - 1


class Legend(NamedTuple):
    """What the rows of one catalog are read by."""

    n_tags: int
    done_tagged: Array  # The hash prefixes of the images that have given tags, and were marked as done.
    has_unseen: bool  # Format 1 has no such column.


class Rows:
    """Arrays here have one entry for each row, in the order of the ids. Columns load when first needed."""

    @property
    def legend(self) -> Legend:
        raise NotImplementedError

    def _column(self, name: str) -> pa.ChunkedArray:
        raise NotImplementedError

    def _words_of_digests(self, words: slice) -> Array:
        return digests_of(self._column("content"))[:, words].copy()

    @cached_property
    def ids(self) -> Array:
        return self._column("id").to_numpy()

    @cached_property
    def test(self) -> Array:
        return self._column("test").to_numpy()

    @cached_property
    def complete(self) -> Array:
        return self._column("complete").to_numpy()

    @cached_property
    def training(self) -> Array:
        return self.complete & ~self.test

    @cached_property
    def reference_ids(self) -> Array:
        """The ids of the training rows, which are everyone's possible neighbours."""
        return self.ids[self.training]

    @cached_property
    def hash_prefixes(self) -> Array:
        """The first 64 bits of each row's hash, which stay whatever its id."""
        return self._words_of_digests(slice(1))[:, 0]

    @cached_property
    def hash_suffixes(self) -> Array:
        """The last 64 bits, which a sample by the first leaves as random as they were."""
        return self._words_of_digests(slice(3, 4))[:, 0]

    @cached_property
    def truth(self) -> sparse.csr_array:
        """Rows × tags, with the test rows' tags. Only evaluation may look at those."""
        return self._matrix("words")

    @cached_property
    def given(self) -> sparse.csr_array:
        """Rows × tags, as the owner's table or files have them. Decisions apply on top of these.

        A row that is not complete may have some: faces' names, and keywords that answer our proposals.
        """
        return self._matrix("given")

    @cached_property
    def tagged(self) -> Array:
        """The complete rows with given tags. A row without any is complete too, once review is done."""
        return self.complete & (np.diff(self.given.indptr) > 0)

    @cached_property
    def given_outside_test(self) -> sparse.csr_array:
        return only_rows(self.given, ~self.test)

    @cached_property
    def reviewed(self) -> Reviewed:
        """The decisions as the run found them."""
        done = self.complete & ~self.tagged
        if len(self.legend.done_tagged):
            done[shared_positions(self.hash_prefixes, self.legend.done_tagged)[0]] = True
        accepted = self._matrix("accepted")
        if self.legend.has_unseen:
            accepted = accepted + self._matrix("unseen")
        return Reviewed(accepted, self._matrix("rejected"), done, self.checks)

    @property
    def checks(self) -> Sequence[Check]:
        """Only a whole catalog has them, as they name its rows."""
        return ()

    @cached_property
    def partial_labels(self) -> sparse.csr_array:
        """Rows × tags: 1 or −1 for the few known labels of rows that are not complete."""
        is_open = ~self.complete & ~self.test
        given, accepted, rejected = (
            only_rows(self._matrix(column), is_open) for column in ("given", "accepted", "rejected")
        )
        return ((given + accepted) > rejected).astype(np.int8) - rejected.astype(np.int8)

    def _matrix(self, column: str) -> sparse.csr_array:
        tag_ids = self._column(column).combine_chunks()
        parts = (np.ones(len(tag_ids.values), bool), np.array(tag_ids.values), np.array(tag_ids.offsets))
        return sparse.csr_array(parts, shape=(len(tag_ids), self.legend.n_tags))


def only_rows(matrix: sparse.csr_array, is_kept: Array) -> sparse.csr_array:
    """The same shape, with the other rows empty. It is the matrix itself where those are already."""
    lengths = np.diff(matrix.indptr)
    if not lengths.any(where=~is_kept):
        return matrix
    entries, offsets = np.repeat(is_kept, lengths), np.zeros_like(matrix.indptr)
    np.cumsum(lengths * is_kept, out=offsets[1:])
    return sparse.csr_array((matrix.data[entries], matrix.indices[entries], offsets), matrix.shape)


class PartitionRows(Rows):
    def __init__(self, piece: Piece, legend: Legend) -> None:
        self.piece, self._legend = piece, legend

    @property
    def legend(self) -> Legend:
        return self._legend

    def _column(self, name: str) -> pa.ChunkedArray:
        return self.piece.table(ROWS, [name])[0]


class RowGroup(NamedTuple):
    piece: Piece
    number: int
    n_rows: int
    first_id: int
    stop_id: int

    def column(self, name: str) -> pa.ChunkedArray:
        return _column_of(self.piece, self.number, name)

    @property
    def ids(self) -> Array:
        if self.stop_id - self.first_id == self.n_rows:
            return np.arange(self.first_id, self.stop_id, dtype=np.int32)
        return self.column("id").to_numpy()


class RowGroups:
    """Where each of a catalog's rows lies, from the footers of its files alone."""

    def __init__(self, pieces: Sequence[Piece]) -> None:
        self._groups = [group for piece in pieces for group in _groups_of(piece) if group.n_rows]
        self._first_rows = np.cumsum([0, *(group.n_rows for group in self._groups)])
        self._first_ids = np.array([group.first_id for group in self._groups], np.int32)

    @property
    def n_rows(self) -> int:
        return int(self._first_rows[-1])

    def of(self, rows: Array) -> Iterator[tuple[RowGroup, Array]]:
        """Each group that has any of the rows, which ascend, and their positions there."""
        bounds = np.searchsorted(rows, self._first_rows.astype(rows.dtype))
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            yield self._groups[number], rows[bounds[number] : bounds[number + 1]] - self._first_rows[number]

    def find(self, ids: Array) -> tuple[Array, Array]:
        """Of some ids, which ascend: the positions of those that have a row, and those rows."""
        bounds = np.append(np.searchsorted(ids, self._first_ids), len(ids))
        found = [np.empty((2, 0), np.int64)]
        for number in np.flatnonzero(np.diff(bounds)).tolist():
            pairs = shared_positions(ids[bounds[number] : bounds[number + 1]], self._groups[number].ids)
            found.append(np.add(pairs, [[bounds[number]], [self._first_rows[number]]]))
        positions, rows = np.concatenate(found, axis=1)
        return positions, rows


class SomeRows(Rows):
    """They ascend. Only their row groups are read, so the cost does not grow with the collection."""

    def __init__(self, groups: RowGroups, rows: Array, legend: Legend) -> None:
        self._shares, self._legend = list(groups.of(rows)), legend

    @property
    def legend(self) -> Legend:
        return self._legend

    @cached_property
    def ids(self) -> Array:
        return np.concatenate([np.empty(0, np.int32), *(group.ids[within] for group, within in self._shares)])

    def _column(self, name: str) -> pa.ChunkedArray:
        taken = (group.column(name).take(within) for group, within in self._shares)
        column = [chunk for chunks in taken for chunk in chunks.chunks]
        return pa.chunked_array(column, None if column else ROW_SCHEMA.field(name).type)

    def _words_of_digests(self, words: slice) -> Array:
        taken = (_digests_of(group.piece, group.number)[within, words] for group, within in self._shares)
        return np.concatenate([np.empty((0, 4), np.uint64)[:, words], *taken])


def _groups_of(piece: Piece) -> Iterator[RowGroup]:
    metadata, spans = footer_of(piece, ROWS)
    for number, span in enumerate(spans.tolist()):
        yield RowGroup(piece, number, metadata.row_group(number).num_rows, *span)


def _read(piece: Piece, number: int, name: str) -> pa.ChunkedArray:
    with piece.parquet(ROWS, footer_of(piece, ROWS)[0]) as file:
        return file.read_row_group(number, [name], use_threads=False)[0]


# Pieces never change, so a process may keep these from task to task.
_column_of = lru_cache(maxsize=_COLUMNS_KEPT)(_read)


@lru_cache(maxsize=_DIGESTS_KEPT)
def _digests_of(piece: Piece, number: int) -> Array:
    return digests_of(_read(piece, number, "content"))
