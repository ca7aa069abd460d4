"""Votes in Parquet: a file for each band of rows, sorted by word so that one tag can be read alone."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.pieces import Part, Piece

MOST_BLOCKS_A_BAND = 32
_LEAST_BANDS = 16
_ROW_GROUP = 32768
_MOST_DENSE_SCORES = 1_000_000


def bands(blocks: Chunking) -> Chunking:
    """A search opens every file, so in a large collection each holds several blocks of neighbourhoods."""
    return Chunking(
        blocks.rows, blocks.block_rows * min(max(len(blocks) // _LEAST_BANDS, 1), MOST_BLOCKS_A_BAND)
    )


def votes_summary(chunking: Chunking, n_tags: int) -> dict[str, int]:
    return {"rows": chunking.rows, "block_rows": chunking.block_rows, "words": n_tags}


def write_votes(part: Part, blocks: Sequence[sparse.csr_array], rows: Array) -> None:
    """`rows` gives the place in the catalog of each row of the blocks."""
    by_tag = sparse.vstack(blocks, "csr").tocsc()
    table = pa.table(
        {
            "word": np.repeat(np.arange(by_tag.shape[1], dtype=np.int32), np.diff(by_tag.indptr)),
            "row": rows.astype(np.int32)[by_tag.indices],
            "vote": by_tag.data,
        }
    )
    part.write_table(
        _key(part.number),
        table,
        row_group_size=_ROW_GROUP,
        use_dictionary=["word"],
        column_encoding={"row": "DELTA_BINARY_PACKED", "vote": "BYTE_STREAM_SPLIT"},
    )


class Votes:
    """Rows are counted in the catalog's order."""

    def __init__(self, piece: Piece) -> None:
        summary = piece.summary()
        self._piece = piece
        self.chunking = Chunking(summary["rows"], summary["block_rows"])
        self.n_tags: int = summary["words"]
        self._footers: dict[int, tuple[Any, Array]] = {}

    def block(self, index: int) -> sparse.csr_array:
        rows = self.chunking.row_range(index)
        words, own_rows, votes = (column.to_numpy() for column in self._piece.table(_key(index)).columns)
        shape = (rows.stop - rows.start, self.n_tags)
        return sparse.csr_array((votes, (own_rows - rows.start, words)), shape=shape)

    def remoteness(self, index: int) -> Array:
        return StoredArray(self._piece, "remoteness").block(index)

    @cached_property
    def all_remoteness(self) -> Array:
        return StoredArray(self._piece, "remoteness").whole()

    def columns(self, words: Sequence[int] | Array) -> sparse.csc_array:
        """All rows × the given words, which ascend."""
        wanted = np.asarray(words)
        parts = [self._entries(index, wanted) for index in range(len(self.chunking))]
        found, rows, votes = map(np.concatenate, zip(*parts, strict=True))
        return sparse.csc_array(
            (votes, (rows, np.searchsorted(wanted, found))), shape=(self.chunking.rows, len(words))
        )

    def _entries(self, index: int, words: Array) -> list[Array]:
        footer, spans = self._footers.get(index, (None, np.empty(0)))
        with self._piece.parquet(_key(index), footer) as file:
            if footer is None:
                ranges = [
                    file.metadata.row_group(group).column(0).statistics
                    for group in range(file.num_row_groups)
                ]
                spans = np.array([(own.min, own.max + 1) if own else (0, 0) for own in ranges]).reshape(-1, 2)
                self._footers[index] = file.metadata, spans
            groups = np.flatnonzero(np.diff(np.searchsorted(words, spans)))
            table = file.read_row_groups(groups.tolist(), use_threads=False)
        columns = [column.to_numpy() for column in table.columns]
        chosen = np.isin(columns[0], words)
        return [column[chosen] for column in columns]


def _key(index: int) -> str:
    return f"votes/{index:06}.parquet"


def slabs(items: Array, width: int) -> list[Array]:
    """Rows or words in groups whose dense scores, `width` for each, stay small."""
    step = max(1, _MOST_DENSE_SCORES // max(width, 1))
    return [items[first : first + step] for first in range(0, len(items), step)]
