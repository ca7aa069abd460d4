"""Which format a table has, by its name."""

from collections.abc import Sequence
from functools import partial

from tagprop.errors import InputError
from tagprop.sources.tables.formats import cvat
from tagprop.sources.tables.formats.delimited import delimited_grid
from tagprop.sources.tables.formats.grid import Grid, column_key
from tagprop.sources.tables.formats.json_files import json_grid, json_lines_grid
from tagprop.sources.tables.formats.parquet import parquet_grid
from tagprop.store.locations import Location


def read_grid(location: Location, path_names: Sequence[str], encoding: str) -> Grid:
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in ("xlsx", "xls", "ods", "numbers"):
        raise InputError(f"{location} is a workbook. Save its sheet as CSV.")
    if suffix in ("zip", "gz", "tar", "7z"):
        raise InputError(f"{location} is an archive. Unpack it, and name the table inside.")
    if suffix in ("parquet", "pq"):
        return parquet_grid(location)
    if suffix in ("jsonl", "ndjson"):
        return json_lines_grid(location, encoding)
    if suffix == "json":
        return json_grid(location, encoding)
    if suffix == "xml":
        return Grid.of_labelled(location, partial(cvat.images_in, location, encoding))
    return delimited_grid(location, encoding, {column_key(name) for name in path_names})
