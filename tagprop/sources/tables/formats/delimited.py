"""CSV and TSV, as spreadsheets save them."""

import csv
import io
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from tagprop.errors import InputError
from tagprop.sources.tables.formats.raw_table import RawTable, Row, column_key
from tagprop.sources.user_files import MAX_ROW_CHARACTERS, open_text_stream
from tagprop.store.locations import Location

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50
_MAX_CELLS = 2**18

# The module's own limit is the whole process's, and is less than a mask in Label Studio's export.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


def open_delimited(location: Location, encoding: str, path_keys: set[str]) -> RawTable:
    """The header is the first row that names the path column, which also settles the delimiter."""
    with open_text_stream(location, encoding) as feed:
        start = _first_lines(feed.batched(feed.lines()))
    headers = [
        (line, delimiter, cells)
        for delimiter in DELIMITERS
        for line, cells in islice(_numbered(location, start, delimiter, strict=False), MAX_TITLE_ROWS)
        if sum(map(bool, cells)) > 1 and path_keys.intersection(map(column_key, cells))
    ]
    if not headers:
        raise InputError(
            f"{location} has no header with a `path` column and another, such as `path,tags`. "
            "If the column has another name, give it with --path-column."
        )
    header_line, delimiter, header = min(headers, key=lambda found: (found[0], -len(found[2])))
    while not header[-1]:
        header.pop()
    return RawTable(
        location, header, partial(_batches, location, encoding, delimiter, header_line, header), False
    )


def _first_lines(batches: Iterator[list[str]]) -> list[str]:
    """Enough for the titles, though a title's cell may have several lines."""
    return [line for batch in islice(batches, 2) for line in batch][: 10 * MAX_TITLE_ROWS]


def numbered_rows(
    location: Location, text: str, delimiter: str, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    return _numbered(location, io.StringIO(text, newline=""), delimiter, strict)


def _numbered(
    location: Location, lines: Iterable[str], delimiter: str, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    reader, line = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            yield line, list(map(str.strip, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise InputError(f"{location}, row {line}: check its quotation marks ({error}).") from None


def _batches(
    location: Location, encoding: str, delimiter: str, header_line: int, header: list[str]
) -> Iterator[list[Row]]:
    width = len(header)
    with open_text_stream(location, encoding) as feed:
        for batch in feed.batched(_numbered(location, feed.lines(), delimiter, strict=True)):
            rows = (
                (line, cells if len(cells) == width else _fitted(location, line, cells, width))
                for line, cells in batch
                if line > header_line and any(cells)
            )
            # Short rows grow to the header's width, so in a wide table they go a few at a time.
            while some := list(islice(rows, max(1, _MAX_CELLS // width))):
                yield [row for row in some if row[1] != header]  # Joined files repeat their header.


def _fitted(location: Location, line: int, cells: list[str], width: int) -> list[str]:
    if any(cells[width:]):
        raise InputError(
            f"{location}, row {line}: there are more cells than the header has columns. "
            "Put an image's tags in one quoted cell, separated by ';'."
        )
    return (cells + [""] * width)[:width]
