"""Proposals as JSON Lines."""

import json
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from tagprop.export.tables import STANDARD_OUTPUT, TableFormat


def _write(schema: pa.Schema, tables: Iterator[pa.Table], sink: IO[bytes]) -> None:
    for table in tables:
        sink.write("".join(f"{json.dumps(row)}\n" for row in table.to_pylist()).encode())


JSON_LINES = TableFormat("jsonl", STANDARD_OUTPUT, _write, (".jsonl", ".ndjson"))
