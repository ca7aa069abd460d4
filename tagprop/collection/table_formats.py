"""CSV, TSV, Parquet, JSON Lines and COCO JSON, each as a header and columns."""

import csv
import io
import json
import re
from array import array
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import webencodings

from tagprop.errors import InputError
from tagprop.store.locations import Location

DELIMITERS = ",;\t|"
MOST_TITLE_ROWS = 50
_ROWS_A_PASS = 8192
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")


@dataclass(frozen=True)
class Grid:
    location: Location
    header: list[str]
    lines: Sequence[int]  # The number of each row, for messages.
    columns: Sequence[pa.ChunkedArray | list[Any]]  # Arrow holds a long table in a tenth of the memory.

    @classmethod
    def of_rows(
        cls, location: Location, header: list[str], rows: Sequence[tuple[int, Sequence[Any]]]
    ) -> "Grid":
        columns = [[cells[column] for _, cells in rows] for column in range(len(header))]
        return cls(location, header, [line for line, _ in rows], columns)

    def rows(self) -> Iterator[tuple[int, Sequence[Any]]]:
        return zip(self.lines, zip(*map(self.cells, range(len(self.header))), strict=True), strict=True)

    def cells(self, column: int) -> Iterator[Any]:
        values = self.columns[column]
        if isinstance(values, list):
            return iter(values)
        starts = range(0, len(values), _ROWS_A_PASS)
        return chain.from_iterable(values.slice(first, _ROWS_A_PASS).to_pylist() for first in starts)


def column_key(name: str) -> str:
    return "".join(filter(str.isalnum, name.casefold()))


def read_bytes(location: Location, most_bytes: int | None = None) -> bytes:
    try:
        if most_bytes and location.filesystem.size(location.url) > most_bytes:
            raise InputError(f"{location} is past the limit of {most_bytes:,} bytes.")
        return location.read()
    except (FileNotFoundError, IsADirectoryError, NotADirectoryError):
        raise InputError(f"There is no file at {location}.") from None
    except PermissionError:
        raise InputError(f"No permission to read {location}.") from None


def read_text(location: Location, encoding: str, most_bytes: int | None = None) -> str:
    """A byte order mark overrules `encoding`."""
    try:
        return webencodings.decode(read_bytes(location, most_bytes), encoding, errors="strict")[0]
    except LookupError:
        raise InputError(f"Unknown encoding {encoding!r}. Try utf-8, utf-16 or windows-1252.") from None
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise InputError(
            f"{location}, line {line}: this is not {encoding} text. Save it as UTF-8, or name its encoding, "
            "as in --encoding windows-1252."
        ) from None


def read_grid(location: Location, path_names: Sequence[str], encoding: str) -> Grid:
    suffix = location.name.rpartition(".")[2].lower()
    if suffix in ("xlsx", "xls", "ods", "numbers"):
        raise InputError(f"{location} is a workbook. Save its sheet as CSV.")
    if suffix in ("parquet", "pq"):
        return _parquet(location)
    text = read_text(location, encoding)
    if suffix in ("jsonl", "ndjson"):
        lines = enumerate(io.StringIO(text, newline=None), 1)
        return _records(
            location, [(number, _json(location, line, number)) for number, line in lines if line.strip()]
        )
    if suffix == "json":
        document = _json(location, text, 1)
        return (
            _records(location, list(enumerate(document, 1)))
            if isinstance(document, list)
            else _coco(location, document)
        )
    return _delimited(location, text, {column_key(name) for name in path_names})


def _delimited(location: Location, text: str, path_keys: set[str]) -> Grid:
    """The header is the first row that names the path column, which also settles the delimiter."""
    headers = [
        (line, delimiter, cells)
        for delimiter in DELIMITERS
        for line, cells in islice(numbered_rows(location, text, delimiter, strict=False), MOST_TITLE_ROWS)
        if sum(map(bool, cells)) > 1 and path_keys.intersection(map(column_key, cells))
    ]
    if headers:
        header_line, delimiter, header = min(headers, key=lambda found: (found[0], -len(found[2])))
        rows = numbered_rows(location, text, delimiter, strict=True)
        return _below_header(location, header, (row for row in rows if row[0] > header_line))
    raise InputError(
        f"{location} has no header with a `path` column and another, such as `path,tags`. "
        "If the column has another name, give it with --path-column."
    )


def numbered_rows(
    location: Location, text: str, delimiter: str, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    # A StringIO would copy the text, at four bytes a letter.
    source = map(re.Match.group, _LINE.finditer(text))
    reader = csv.reader(source, delimiter=delimiter, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{location}, row {line}: check its quotation marks ({error}).") from None


def _below_header(location: Location, header: list[str], rows: Iterator[tuple[int, list[str]]]) -> Grid:
    while not header[-1]:
        header.pop()
    lines, chunks = array("q"), [pa.array([], pa.string())]
    filled = _filled_rows(location, header, rows)
    while True:
        batch: list[str] = []  # Flat, as thousands of lists would keep the garbage collector busy.
        for line, cells in islice(filled, _ROWS_A_PASS):
            lines.append(line)
            batch += cells
        if not batch:
            break
        chunks.append(pa.array(batch, pa.string()))
    columns = [
        pa.chunked_array([chunk[column :: len(header)] for chunk in chunks], pa.string())
        for column in range(len(header))
    ]
    return Grid(location, header, lines, columns)


def _filled_rows(
    location: Location, header: list[str], rows: Iterator[tuple[int, list[str]]]
) -> Iterator[tuple[int, list[str]]]:
    for line, cells in rows:
        if len(cells) != len(header):
            if any(cells[len(header) :]):
                raise InputError(
                    f"{location}, row {line}: there are more cells than the header has columns. "
                    "Put an image's tags in one quoted cell, separated by ';'."
                )
            cells = (cells + [""] * len(header))[: len(header)]
        if any(cells) and cells != header:  # Joined files repeat their header.
            yield line, cells


def _parquet(location: Location) -> Grid:
    try:
        table = pq.ParquetFile(pa.BufferReader(read_bytes(location)), pre_buffer=False).read(
            use_threads=False
        )
    except pa.ArrowException as error:
        raise InputError(f"{location} is not a Parquet file: {error}") from None
    return Grid(location, table.column_names, range(1, len(table) + 1), table.columns)


def _json(location: Location, text: str, first_line: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(
            f"{location}, line {first_line + error.lineno - 1}: not valid JSON ({error.msg})."
        ) from None
    except RecursionError:
        raise InputError(f"{location} is nested too deeply to be a tag table.") from None


def _records(location: Location, records: list[tuple[int, Any]]) -> Grid:
    names: dict[str, str] = {}
    rows = []
    for line, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{location}, row {line}: expected an object, such as {{"path": …, "tags": […]}}.'
            )
        for name in record:
            names.setdefault(name.strip().casefold(), name.strip())
        rows.append((line, {name.strip().casefold(): value for name, value in record.items()}))
    return Grid.of_rows(
        location, list(names.values()), [(line, [row.get(key) for key in names]) for line, row in rows]
    )


def _coco(location: Location, document: Any) -> Grid:
    try:
        categories = {str(category["id"]): category["name"] for category in document["categories"]}
        tags: dict[str, list[str]] = {str(image["id"]): [] for image in document["images"]}
        for annotation in document["annotations"]:
            tags[str(annotation["image_id"])].append(categories[str(annotation["category_id"])])
        rows = [
            [image["file_name"], tags[str(image["id"])], image.get("split")] for image in document["images"]
        ]
    except (KeyError, TypeError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else "a value has the wrong type"
        raise InputError(f"{location} is neither a list of records nor whole COCO JSON: {cause}.") from None
    return Grid.of_rows(location, ["path", "tags", "split"], list(enumerate(rows, 1)))
