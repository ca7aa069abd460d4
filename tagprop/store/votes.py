"""Votes in Parquet: a file for each block of rows, sorted by word so that one tag can be read alone."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.pieces import Part, Piece

_ROW_GROUP = 16384
_MOST_DENSE_SCORES = 4_000_000


def votes_summary(chunking: Chunking, n_words: int) -> dict[str, int]:
    return {"rows": chunking.rows, "block_rows": chunking.block_rows, "words": n_words}


def write_votes(part: Part, votes: sparse.csr_array, rows: Array) -> None:
    """`rows` gives the place in the catalog of each row of `votes`."""
    by_word = votes.tocsc().tocoo()
    table = pa.table(
        {
            "word": by_word.col.astype(np.int32),
            "row": rows[by_word.row].astype(np.int32),
            "vote": by_word.data,
        }
    )
    part.write_table(_key(part.index), table, row_group_size=_ROW_GROUP, use_dictionary=["word"])


class Votes:
    """Rows are counted in the catalog's order."""

    def __init__(self, piece: Piece) -> None:
        summary = piece.summary()
        self._piece = piece
        self.chunking = Chunking(summary["rows"], summary["block_rows"])
        self.n_words: int = summary["words"]

    def block(self, index: int) -> sparse.csr_array:
        rows = self.chunking.block(index)
        words, own_rows, votes = (column.to_numpy() for column in self._piece.table(_key(index)).columns)
        shape = (rows.stop - rows.start, self.n_words)
        return sparse.csr_array((votes, (own_rows - rows.start, words)), shape=shape)

    def remoteness(self, index: int) -> Array:
        return StoredArray(self._piece, "remoteness").block(index)

    def columns(self, words: Sequence[int] | Array) -> sparse.csc_array:
        """All rows × the given words, which ascend."""
        wanted = list(map(int, words))
        table = pa.concat_tables(
            self._piece.table(_key(index), first_in=wanted) for index in range(len(self.chunking))
        )
        found, rows, votes = (column.to_numpy() for column in table.columns)
        return sparse.csc_array(
            (votes, (rows, np.searchsorted(words, found))), shape=(self.chunking.rows, len(words))
        )


def _key(index: int) -> str:
    return f"votes/{index:06}.parquet"


def slabs(items: Array, width: int) -> list[Array]:
    """Rows or words in groups whose dense scores, `width` for each, stay small."""
    step = max(1, _MOST_DENSE_SCORES // max(width, 1))
    return [items[first : first + step] for first in range(0, len(items), step)]
