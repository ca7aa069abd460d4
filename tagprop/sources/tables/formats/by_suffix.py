"""Opening a table in the format that its name's suffix shows."""

from collections.abc import Sequence
from functools import partial

from tagprop.errors import InputError
from tagprop.sources.tables.formats import cvat
from tagprop.sources.tables.formats.delimited import open_delimited
from tagprop.sources.tables.formats.json_files import open_json, open_json_lines
from tagprop.sources.tables.formats.parquet import open_parquet
from tagprop.sources.tables.formats.raw_table import RawTable, column_key
from tagprop.store.files.locations import Location


def open_table(location: Location, path_names: Sequence[str], encoding: str) -> RawTable:
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in ("xlsx", "xls", "ods", "numbers"):
        raise InputError(f"{location} is a workbook. Save its sheet as CSV.")
    if suffix in ("zip", "gz", "tar", "7z"):
        raise InputError(f"{location} is an archive. Unpack it, and name the table inside.")
    if suffix in ("parquet", "pq"):
        return open_parquet(location)
    if suffix in ("jsonl", "ndjson"):
        return open_json_lines(location, encoding)
    if suffix == "json":
        return open_json(location, encoding)
    if suffix == "xml":
        return RawTable.from_images(location, partial(cvat.images_in, location, encoding))
    return open_delimited(location, encoding, {column_key(name) for name in path_names})
