"""Some images' rows of a Parquet table that has their ids. Only the row groups that hold them are read."""

from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.compiled import Array
from tagprop.store.pieces import Piece

ROW_GROUP = 8192
_FOOTERS_KEPT, _GROUPS_KEPT = 512, 128


def rows_with_ids(piece: Piece, key: str, column: str, ids: Array) -> pa.Table:
    """The columns `id` and `column`, in the table's order. `ids` ascend."""
    spans = footer_of(piece, key)[1]
    groups = np.flatnonzero(np.diff(np.searchsorted(ids, spans))).tolist()
    table = pa.concat_tables(_group(piece, key, column, group) for group in groups)
    return table.filter(np.isin(table["id"].to_numpy(), ids))


def spans_of(metadata: pq.FileMetaData, column: str) -> Array:
    """Row groups × 2: the least of a column's whole numbers, and one more than the greatest."""
    position = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)].index(column)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    statistics = [group.column(position).statistics for group in groups]
    return np.reshape([(span.min, span.max + 1) if span else (0, 0) for span in statistics], (-1, 2))


# Pieces never change, so a process may keep these.
@lru_cache(maxsize=_FOOTERS_KEPT)
def footer_of(piece: Piece, key: str) -> tuple[pq.FileMetaData, Array]:
    """A table's metadata, and its row groups' spans of ids."""
    with piece.parquet(key) as file:
        return file.metadata, spans_of(file.metadata, "id")


@lru_cache(maxsize=_GROUPS_KEPT)
def _group(piece: Piece, key: str, column: str, group: int) -> pa.Table:
    with piece.parquet(key, footer_of(piece, key)[0]) as file:
        return file.read_row_group(group, ["id", column], use_threads=False)
