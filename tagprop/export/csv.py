"""Proposals as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
from collections.abc import Iterator
from typing import IO

import pyarrow as pa

from tagprop.export.tables import STANDARD_OUTPUT, TableFormat

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def _write(schema: pa.Schema, tables: Iterator[pa.Table], sink: IO[bytes]) -> None:
    text = codecs.getwriter("utf-8")(sink)
    writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    text.write(",".join(schema.names) + "\n")
    for table in tables:
        writer.writerows(map(as_text, row) for row in zip(*table.to_pydict().values(), strict=True))
    sink.flush()


def as_text(cell: object) -> object:
    """Guard a cell with an apostrophe, so that no spreadsheet runs a tag or a file name as a formula.

    >>> as_text("=1+1")
    "'=1+1"
    """
    if isinstance(cell, list):
        cell = ";".join(map(str, cell))
    if not isinstance(cell, str):
        return cell
    # A spreadsheet that expects ";" between cells ignores the quotes and starts a new cell there.
    parts = cell.split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)


CSV = TableFormat("csv", STANDARD_OUTPUT, _write, (".csv", ".txt"))
