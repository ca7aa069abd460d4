"""Proposals as Parquet."""

from collections.abc import Iterator
from typing import IO

import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.export.tables import TableFormat


def _write(schema: pa.Schema, tables: Iterator[pa.Table], sink: IO[bytes]) -> None:
    with pq.ParquetWriter(sink, schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)


PARQUET = TableFormat("parquet", "proposals.parquet", _write, (".parquet", ".pq", ".parq"))
