"""Some images' rows of a Parquet table that has their ids. Only the row groups that hold them are read."""

import io
import zlib
from collections.abc import Mapping
from functools import lru_cache
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.store.pieces import Piece

ROW_GROUP = 8192
_FOOTERS, _END_BYTES = "footers", 8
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


def footer_checksums(contents: Mapping[str, bytes]) -> dict[str, Any]:
    """The summary of a piece that has these Parquet files."""
    return {_FOOTERS: {key: zlib.crc32(_footer_in(io.BytesIO(data))) for key, data in contents.items()}}


def _footer_in(file: IO[bytes]) -> bytes:
    """With the end of the file, which gives its length."""
    size = file.seek(0, io.SEEK_END)
    file.seek(max(size - _END_BYTES, 0))
    file.seek(max(size - _END_BYTES - int.from_bytes(file.read(4), "little"), 0))
    return file.read()


# Pieces never change, so a process may keep these.
@lru_cache(maxsize=_FOOTERS_KEPT)
def footer_of(piece: Piece, key: str) -> tuple[pq.FileMetaData, Array]:
    """A table's metadata, and its row groups' spans of ids.

    Parquet has no checksum for it, so a partition's seal has. A catalog of format 1 is verified whole.
    """
    if (checksum := (piece.read_seal() or {}).get(_FOOTERS, {}).get(key)) is None:
        footer = _footer_in(io.BytesIO(piece.read_verified(key, 0)))
    else:
        with piece.opened(key) as file:
            footer = _footer_in(file)
        if zlib.crc32(footer) != checksum:
            raise DamagedError.of(str(piece.location / key))
    metadata = pq.read_metadata(pa.BufferReader(footer))
    return metadata, spans_of(metadata, "id")


@lru_cache(maxsize=_GROUPS_KEPT)
def _group(piece: Piece, key: str, column: str, group: int) -> pa.Table:
    with piece.parquet(key, footer_of(piece, key)[0]) as file:
        return file.read_row_group(group, ["id", column], use_threads=False)
