"""Checks or questions as a sheet for a spreadsheet, and the answers that come back in it."""

from collections.abc import Sequence
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.decisions.entries import OwnersAction
from tagprop.collection.grids.cells import cell_text, tick_in
from tagprop.collection.grids.grid import column_key
from tagprop.collection.grids.opening import read_grid
from tagprop.errors import InputError
from tagprop.export.csv import CSV, as_text
from tagprop.query.answers import Answers
from tagprop.store.locations import Location

_SCHEMA = pa.schema(
    {"path": pa.string(), "tag": pa.string(), "probability": pa.float64(), "answer": pa.string()}
)


def write_sheet(checks: Sequence[dict[str, Any]], sink: IO[bytes]) -> None:
    rows = [{**check, "probability": round(check["probability"], 2), "answer": ""} for check in checks]
    CSV.write_tables(_SCHEMA, iter([pa.Table.from_pylist(rows, _SCHEMA)]), sink)


def read_sheet(
    location: Location, encoding: str, answers: Answers
) -> list[tuple[str, str | None, OwnersAction]]:
    """The path, tag and action of each row that has an answer."""
    grid = read_grid(location, ["path"], encoding)
    keys = list(map(column_key, grid.header))
    if not {"path", "tag", "answer"} <= set(keys):
        raise InputError(f"{location} needs the columns `path`, `tag` and `answer`.")
    # A text that was kept from running as a formula may come back with its apostrophe.
    paths = answers.catalog.row_paths
    risky = paths.filter(pc.match_substring_regex(paths, r"(^|;)\W")).to_pylist()
    guarded = {as_text(text): text for text in (*risky, *answers.vocabulary())}
    choices: list[tuple[str, str | None, OwnersAction]] = []
    for line, cells in grid.rows():
        path, tag, answer = (cell_text(cells[keys.index(name)]) for name in ("path", "tag", "answer"))
        if tick_in(answer) is None:
            raise InputError(
                f"{location}, row {line}: the answer is {answer!r}, and must be yes, no or empty."
            )
        if answer:
            choices.append(
                (guarded.get(path, path), guarded.get(tag, tag), "accept" if tick_in(answer) else "reject")
            )
    return choices
