"""CSV and TSV, as spreadsheets save them."""

import csv
from collections.abc import Iterable, Iterator
from functools import partial
from itertools import islice

from tagprop.errors import InputError
from tagprop.sources.tables.formats.raw_table import MAX_CELLS_PER_BATCH, RawTable, Row, column_key
from tagprop.sources.user_files import MAX_ROW_CHARACTERS, open_text_stream
from tagprop.store.files.locations import Location

DELIMITERS = ",;\t|"
MAX_TITLE_ROWS = 50

# The csv module's limit holds for the whole process, and is too small for Label Studio's masks.
csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_CHARACTERS))


def open_delimited(location: Location, encoding: str, path_keys: set[str]) -> RawTable:
    """The header is the first row that names the path column, which also settles the delimiter."""
    with open_text_stream(location, encoding) as stream:
        start = _first_lines(stream.batched(stream.lines()))
    headers = [
        (line, delimiter, cells)
        for delimiter in DELIMITERS
        for line, cells in islice(numbered_rows(location, start, delimiter, strict=False), MAX_TITLE_ROWS)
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
    batches = partial(_batches, location, encoding, delimiter, header_line, header)
    return RawTable(location, header, batches, has_lists=False)


def _first_lines(batches: Iterator[list[str]]) -> list[str]:
    """Enough lines to find the header after any title rows, whose cells may span several lines."""
    return [line for batch in islice(batches, 2) for line in batch][: 10 * MAX_TITLE_ROWS]


def numbered_rows(
    location: Location, lines: Iterable[str], delimiter: str, strict: bool
) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's first line number and cells. At bad quoting, raise if `strict`, and else stop."""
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
    with open_text_stream(location, encoding) as stream:
        for batch in stream.batched(numbered_rows(location, stream.lines(), delimiter, strict=True)):
            rows = (
                (line, cells if len(cells) == width else _padded(location, line, cells, width))
                for line, cells in batch
                if line > header_line and any(cells)
            )
            # Short rows grow to the header's width, so in a wide table they go a few at a time.
            while some := list(islice(rows, max(1, MAX_CELLS_PER_BATCH // width))):
                yield [row for row in some if row[1] != header]  # Joined files repeat their header.


def _padded(location: Location, line: int, cells: list[str], width: int) -> list[str]:
    if any(cells[width:]):
        raise InputError(
            f"{location}, row {line}: there are more cells than the header has columns. "
            "Put an image's tags in one quoted cell, separated by ';'."
        )
    return (cells + [""] * width)[:width]
