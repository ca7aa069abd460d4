"""Tag tables, whatever their format: from columns and rows to each path's tags."""

import re
import sys
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from tagprop.collection.table_formats import Grid, column_key, read_grid
from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered
from tagprop.store.locations import Location

_PATH_NAMES = ["path", "filepath", "imagepath", "filename", "file", "image", "sourcefile"]
_TAG_NAMES = ["tags", "tag", "keywords", "keyword", "labels", "label", "subject"]
_TICKS = dict.fromkeys(["true", "yes", "y", "x"], True) | dict.fromkeys(["", "false", "no", "n"], False)
_SEPARATOR = ";"


@dataclass(slots=True)
class Annotation:
    tags: list[str] = field(default_factory=list)
    test: bool = False

    def joined(self, earlier: "Annotation | None") -> "Annotation":
        """What this and an earlier annotation of the same image say together."""
        return Annotation(earlier.tags + self.tags, earlier.test or self.test) if earlier else self


@dataclass
class TagTable:
    """`entries` is keyed by the path as it is written."""

    entries: dict[str, Annotation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def read_table(location: Location, settings: Remembered) -> TagTable:
    path_names = [settings.path_column] if settings.path_column else _PATH_NAMES
    grid = read_grid(location, path_names, settings.encoding)
    table = TagTable()
    path_column = _column(grid, settings.path_column, _PATH_NAMES)
    if path_column is None:
        raise InputError(f"{location} has no column named `path`. Name the right one with --path-column.")
    split_column = _column(grid, settings.split_column, ["split"])
    tags_column = _column(grid, settings.tags_column, _TAG_NAMES)
    if tags_column is None or (not settings.tags_column and _is_one_of_many_ticks(grid, tags_column)):
        tag_lists = _ticked_tags(grid, {path_column, split_column}, table.notes)
    else:
        if not settings.tags_column:
            _refuse_rival_columns(grid, tags_column)
        tag_lists = _listed_tags(grid, tags_column, settings.tag_separator, table.notes)
        if others := [
            name
            for column, name in enumerate(grid.header)
            if column != tags_column and _has_only_ticks(grid, column)
        ]:
            table.notes.append(
                f"Tags come from {grid.header[tags_column]!r}, and not from the 0/1 columns "
                f"{', '.join(others)}."
            )
    for (line, cells), tags in zip(grid.rows, tag_lists, strict=True):
        path = cell_text(cells[path_column])
        if not path:
            if tags:
                raise InputError(f"{location}, row {line}: there are tags but no path.")
            continue
        split = "" if split_column is None else cell_text(cells[split_column]).casefold()
        if split not in ("", "train", "test"):
            raise InputError(
                f"{location}, row {line}: the split is {split!r}, and must be train, test or empty."
            )
        entry = table.entries.setdefault(path, Annotation())
        entry.tags += tags
        entry.test |= split == "test"
    return table


def cell_text(cell: Any) -> str:
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else str(cell)
    data = cell if isinstance(cell, bytes) else ("" if cell is None else str(cell)).encode(errors="replace")
    return data.decode(errors="replace").replace("\0", "").strip()


def _column(grid: Grid, chosen: str | None, usual: Sequence[str]) -> int | None:
    keys = [column_key(name) for name in grid.header]
    for name in [chosen] if chosen else usual:
        if keys.count(column_key(name)) > 1:
            raise InputError(f"{grid.location} has more than one column named {name!r}.")
        if column_key(name) in keys:
            return keys.index(column_key(name))
    if chosen:
        raise unknown(f"column of {grid.location}", chosen, grid.header)
    return None


def tick_in(cell: Any) -> bool | None:
    text = cell_text(cell).casefold()
    try:
        return {0.0: False, 1.0: True}.get(float(text.replace(",", ".")))
    except ValueError:
        return _TICKS.get(text)


def _has_only_ticks(grid: Grid, column: int) -> bool:
    ticks = [tick_in(cells[column]) for _, cells in grid.rows]
    return None not in ticks and any(ticks)


def _is_one_of_many_ticks(grid: Grid, column: int) -> bool:
    """Whether a column such as `label` is itself a tag, in a table with a 0/1 column for each."""
    return (
        _has_only_ticks(grid, column)
        and sum(_has_only_ticks(grid, other) for other in range(len(grid.header))) > 1
    )


def _refuse_rival_columns(grid: Grid, chosen: int) -> None:
    """A column that is named `tags` is the plain format's, and has no rival."""
    rivals = [name for name in grid.header if column_key(name) in _TAG_NAMES]
    if len(rivals) > 1 and column_key(grid.header[chosen]) != "tags":
        raise InputError(
            f"{grid.location} has the columns {' and '.join(rivals)}. Choose one with --tags-column."
        )


def _listed_tags(grid: Grid, column: int, separator: str | None, notes: list[str]) -> list[list[str]]:
    cells = [(line, cells[column]) for line, cells in grid.rows]
    if separator is None:
        texts = [(line, cell_text(cell)) for line, cell in cells if isinstance(cell, str | bytes)]
        _check_separators(grid.location, texts, notes)
    lists = []
    for line, cell in cells:
        # One item of a real list is one tag, and so is one line of a cell.
        lines = [] if isinstance(cell, list) else cell_text(cell).splitlines()
        items = (
            cell
            if isinstance(cell, list)
            else [tag for text in lines for tag in text.split(separator or _SEPARATOR)]
        )
        if any(
            isinstance(item, dict | list) for item in [*items, *([cell] if isinstance(cell, dict) else [])]
        ):
            raise InputError(f"{grid.location}, row {line}: tags must be text, or a list of texts.")
        lists.append([sys.intern(tag) for tag in map(cell_text, items) if tag])
    return lists


def _check_separators(location: Location, cells: list[tuple[int, str]], notes: list[str]) -> None:
    for line, cell in cells:
        if re.fullmatch(r"""\[(['"].*['"])?\]""", cell):
            raise InputError(
                f"{location}, row {line}: {cell} is a list written as text. Join its tags with ';'."
            )
    ours = sum(_SEPARATOR in cell for _, cell in cells)
    for other in ",|\t":
        suspects = [(line, cell) for line, cell in cells if other in cell.strip() and _SEPARATOR not in cell]
        if len(suspects) > ours:
            line, cell = suspects[0]
            raise InputError(
                f"{location}, row {line}: the tags {cell!r} look separated by {other!r}. If so, pass "
                f"--tag-separator {other!r}. If that is a single tag, pass --tag-separator ';'."
            )
        if suspects:
            line, cell = suspects[0]
            notes.append(
                f"Cells that hold {other!r} and are read as one tag: {len(suspects):,}, such as "
                f"{cell!r} in row {line}."
            )


def _ticked_tags(grid: Grid, taken: set[int | None], notes: list[str]) -> list[list[str]]:
    lists: list[list[str]] = [[] for _ in grid.rows]
    used, others = 0, []
    for column, name in enumerate(grid.header):
        if column in taken or not name:
            continue
        ticks = [tick_in(cells[column]) for _, cells in grid.rows]
        counts = Counter(tick is None for tick in ticks)
        if (counts[True] > counts[False] and not any(ticks)) or column_key(name) in ("id", "index"):
            others.append(name)
            continue
        if counts[True]:
            line, cells = grid.rows[ticks.index(None)]
            raise InputError(
                f"{grid.location}, row {line}: column {name!r} holds {cells[column]!r} where 0 or 1 "
                "is expected. "
                "If that column lists the tags, name it with --tags-column."
            )
        used += 1
        for tags, tick in zip(lists, ticks, strict=True):
            tags += [name] * bool(tick)
    if not used:
        found = ", ".join(grid.header)
        raise InputError(f"{grid.location} has no `tags` column, only: {found}. Name it with --tags-column.")
    if others:
        notes.append(f"Columns of {grid.location.name} that are not 0/1 were left out: {', '.join(others)}.")
    return lists
