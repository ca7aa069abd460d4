"""Parquet, read in batches that stay small however many columns there are."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.errors import InputError
from tagprop.sources.tables.formats.raw_table import MAX_CELLS_PER_BATCH, RawTable, Row
from tagprop.sources.user_files import as_input_errors
from tagprop.store.files.locations import Location

_MAX_ROWS, _BUFFER_BYTES = 2048, 2**20


def open_parquet(location: Location) -> RawTable:
    with _opened(location) as file:
        # A data set's table may hold the pictures too.
        names = [field.name for field in file.schema_arrow if "bytes: binary" not in str(field.type)]
    return RawTable(location, names, partial(_batches, location, names))


@contextmanager
def _opened(location: Location) -> Iterator[pq.ParquetFile]:
    try:
        with as_input_errors(location), location.open() as source:
            yield pq.ParquetFile(source, pre_buffer=False, buffer_size=_BUFFER_BYTES)
    except pa.ArrowException as error:
        raise InputError(f"{location} is not a Parquet file: {error}") from None


def _batches(location: Location, names: list[str]) -> Iterator[list[Row]]:
    n_rows, batch_rows = 0, min(_MAX_ROWS, max(1, MAX_CELLS_PER_BATCH // max(len(names), 1)))
    with _opened(location) as file:
        for batch in file.iter_batches(batch_rows, columns=names, use_threads=False):
            columns = [column.to_pylist() for column in batch.columns]
            yield list(enumerate(zip(*columns, strict=True), n_rows + 1))
            n_rows += len(batch)
