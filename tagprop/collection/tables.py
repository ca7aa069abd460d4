"""Tag tables, whatever their format: from columns and rows to each path's tags."""

import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import repeat
from typing import Any, NamedTuple

from tagprop.collection.table_formats import Grid, column_key, read_grid
from tagprop.errors import InputError, unknown
from tagprop.settings import Remembered
from tagprop.store.locations import Location

_PATH_NAMES = ["path", "filepath", "imagepath", "filename", "file", "image", "sourcefile"]
_TAG_NAMES = ["tags", "tag", "keywords", "keyword", "labels", "label", "subject"]
_TICKS = dict.fromkeys(["true", "yes", "y", "x"], True) | dict.fromkeys(["", "false", "no", "n"], False)
_SEPARATOR, _OTHER_SEPARATORS = ";", ",|\t"


@dataclass(slots=True)
class Annotation:
    tags: list[str] = field(default_factory=list)
    test: bool = False

    def joined(self, earlier: "Annotation | None") -> "Annotation":
        """What this and an earlier annotation of the same image say together."""
        return Annotation(earlier.tags + self.tags, earlier.test or self.test) if earlier else self


class TagTable(NamedTuple):
    """Each row is a path as it is written, its tags, and whether it tests."""

    rows: Iterator[tuple[str, Sequence[str], bool]]
    notes: list[str]

    def entries(self) -> dict[str, Annotation]:
        """By the path as it is written. This uses the rows up."""
        entries: dict[str, Annotation] = {}
        for path, tags, test in self.rows:
            entries[path] = Annotation(list(tags), test).joined(entries.get(path))
        return entries


def read_table(location: Location, settings: Remembered) -> TagTable:
    path_names = [settings.path_column] if settings.path_column else _PATH_NAMES
    grid = read_grid(location, path_names, settings.encoding)
    notes: list[str] = []
    path_column = _column(grid, settings.path_column, _PATH_NAMES)
    if path_column is None:
        raise InputError(f"{location} has no column named `path`. Name the right one with --path-column.")
    split_column = _column(grid, settings.split_column, ["split"])
    tags_column = _column(grid, settings.tags_column, _TAG_NAMES)
    if tags_column is None or (not settings.tags_column and _is_one_of_many_ticks(grid, tags_column)):
        tag_lists: Iterable[Sequence[str]] = _ticked_tags(grid, {path_column, split_column}, notes)
    else:
        if not settings.tags_column:
            _refuse_rival_columns(grid, tags_column)
        tag_lists = _listed_tags(grid, tags_column, settings.tag_separator, notes)
        if others := [
            name
            for column, name in enumerate(grid.header)
            if column != tags_column and _has_only_ticks(grid, column)
        ]:
            notes.append(
                f"Tags come from {grid.header[tags_column]!r}, and not from the 0/1 columns "
                f"{', '.join(others)}."
            )
    return TagTable(_rows(grid, path_column, split_column, tag_lists), notes)


def _rows(
    grid: Grid, path_column: int, split_column: int | None, tag_lists: Iterable[Sequence[str]]
) -> Iterator[tuple[str, Sequence[str], bool]]:
    splits = repeat("") if split_column is None else map(cell_text, grid.cells(split_column))
    paths = map(cell_text, grid.cells(path_column))
    for line, path, tags, split in zip(grid.lines, paths, tag_lists, map(str.casefold, splits), strict=False):
        if not path:
            if tags:
                raise InputError(f"{grid.location}, row {line}: there are tags but no path.")
            continue
        if split not in ("", "train", "test"):
            raise InputError(
                f"{grid.location}, row {line}: the split is {split!r}, and must be train, test or empty."
            )
        yield path, tags, split == "test"


def cell_text(cell: Any) -> str:
    if isinstance(cell, str) and cell.isprintable():  # As nearly all are.
        return cell.strip()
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
    return None not in map(tick_in, grid.cells(column)) and any(map(tick_in, grid.cells(column)))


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


def _listed_tags(grid: Grid, column: int, separator: str | None, notes: list[str]) -> Iterator[Sequence[str]]:
    if separator is None:
        _check_separators(grid, column, notes)
    return map(partial(_tags_in, grid.location, separator or _SEPARATOR), grid.lines, grid.cells(column))


def _tags_in(location: Location, separator: str, line: int, cell: Any) -> Sequence[str]:
    """One item of a real list is one tag, and so is one line of a cell."""
    if not isinstance(cell, dict | list):
        return _split(cell_text(cell), separator)
    if isinstance(cell, dict) or any(isinstance(item, dict | list) for item in cell):
        raise InputError(f"{location}, row {line}: tags must be text, or a list of texts.")
    return [sys.intern(tag) for tag in map(cell_text, cell) if tag]


@lru_cache(maxsize=8192)  # Most cells of a long table are like an earlier one.
def _split(text: str, separator: str) -> tuple[str, ...]:
    tags = (tag.strip() for line in text.splitlines() for tag in line.split(separator))
    return tuple(map(sys.intern, filter(None, tags)))


def _check_separators(grid: Grid, column: int, notes: list[str]) -> None:
    location, ours, n_suspects = grid.location, 0, Counter[str]()
    first_suspects: dict[str, tuple[int, str]] = {}
    for line, value in zip(grid.lines, grid.cells(column), strict=True):
        cell = cell_text(value) if isinstance(value, str | bytes) else ""
        if cell.startswith("[") and re.fullmatch(r"""\[(['"].*['"])?\]""", cell):
            raise InputError(
                f"{location}, row {line}: {cell} is a list written as text. Join its tags with ';'."
            )
        ours += _SEPARATOR in cell
        for other in () if _SEPARATOR in cell else filter(cell.__contains__, _OTHER_SEPARATORS):
            n_suspects[other] += 1
            first_suspects.setdefault(other, (line, cell))
    for other in filter(n_suspects.__contains__, _OTHER_SEPARATORS):
        line, cell = first_suspects[other]
        if n_suspects[other] > ours:
            raise InputError(
                f"{location}, row {line}: the tags {cell!r} look separated by {other!r}. If so, pass "
                f"--tag-separator {other!r}. If that is a single tag, pass --tag-separator ';'."
            )
        notes.append(
            f"Cells that hold {other!r} and are read as one tag: {n_suspects[other]:,}, such as "
            f"{cell!r} in row {line}."
        )


def _ticked_tags(grid: Grid, taken: set[int | None], notes: list[str]) -> list[list[str]]:
    lists: list[list[str]] = [[] for _ in grid.lines]
    used, others = 0, []
    for column, name in enumerate(grid.header):
        if column in taken or not name:
            continue
        ticks = list(map(tick_in, grid.cells(column)))
        counts = Counter(tick is None for tick in ticks)
        if (counts[True] > counts[False] and not any(ticks)) or column_key(name) in ("id", "index"):
            others.append(name)
            continue
        if counts[True]:
            line, cell = grid.lines[ticks.index(None)], list(grid.cells(column))[ticks.index(None)]
            raise InputError(
                f"{grid.location}, row {line}: column {name!r} holds {cell!r} where 0 or 1 "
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
