"""Writing checks or questions as a CSV sheet, and reading the answers that the owner has filled in."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO, Any

import pyarrow as pa

from tagprop.catalog.decisions.entries import OwnersAction
from tagprop.errors import InputError
from tagprop.export.csv import CSV, as_text
from tagprop.query.answers import Answers
from tagprop.sources.tables.formats.by_suffix import open_table
from tagprop.sources.tables.formats.cells import boolean_in, cell_text
from tagprop.sources.tables.formats.raw_table import column_key
from tagprop.store.files.locations import Location, printable

_NEEDED_COLUMNS = ("path", "tag", "answer")
_SCHEMA = pa.schema(
    {"path": pa.string(), "tag": pa.string(), "probability": pa.float64(), "answer": pa.string()}
)


def write_sheet(checks: Sequence[dict[str, Any]], sink: IO[bytes]) -> None:
    rows = [{**check, "probability": round(check["probability"], 2), "answer": ""} for check in checks]
    CSV.write_tables(_SCHEMA, iter([pa.Table.from_pylist(rows, _SCHEMA)]), sink)


def read_sheet(
    location: Location, encoding: str, answers: Answers
) -> list[tuple[str, str | None, OwnersAction]]:
    """The path, tag and action of each row that has an answer. The first faulty row is an error."""
    table = open_table(location, ["path"], encoding)
    keys = list(map(column_key, table.header))
    if missing := [name for name in _NEEDED_COLUMNS if name not in keys]:
        raise InputError(
            f"{location} needs the columns `path`, `tag` and `answer`, and its header lacks `{missing[0]}`."
        )
    # A text that was kept from running as a formula may come back with its apostrophe.
    query = "SELECT path FROM images WHERE regexp_matches(path, $pattern)"
    risky = answers.catalog.tables.sql(query, pattern=r"(^|;)\W")["path"].to_pylist()
    guarded = {as_text(text): text for text in (*risky, *answers.vocabulary())}
    choices: list[tuple[str, str | None, OwnersAction]] = []
    first_row_of_path: dict[str, int] = {}
    checked_tags: set[tuple[str, OwnersAction]] = set()
    for number, cells in table.rows():
        with _naming_the_row(location, number):
            path, tag, answer = (cell_text(cells[keys.index(name)]) for name in _NEEDED_COLUMNS)
            if boolean_in(answer) is None:
                raise InputError(f"the answer is {answer!r}, and must be yes, no or empty.")
            if not answer:
                continue
            if not path or not tag:
                empty_column = "tag" if path else "path"
                raise InputError(f"there is an answer, but the column `{empty_column}` is empty.")
            path, tag = guarded.get(path, path), guarded.get(tag, tag)
            action: OwnersAction = "accept" if boolean_in(answer) else "reject"
            if (tag, action) not in checked_tags:
                checked_tags.add((tag, action))
                answers.deciding.check_tag(tag, action)
                if action == "reject":  # An acceptance follows a merged tag, but a rejection is refused.
                    answers.deciding.same_tag_now(tag)
            first_row_of_path.setdefault(path, number)
            choices.append((path, tag, action))
    found = answers.images.ids_at(list(first_row_of_path))
    for path, number in first_row_of_path.items():
        if path not in found:
            with _naming_the_row(location, number):
                raise InputError(f"the collection has no image at {printable(path)}.")
    return choices


@contextmanager
def _naming_the_row(location: Location, number: int) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{location}, row {number}: {error} Nothing was recorded.") from None
