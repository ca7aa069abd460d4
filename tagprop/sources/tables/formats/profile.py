"""One pass through a table, to learn what its columns hold before any row is believed."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from tagprop.sources.names.separators import COMMAS, has_separator
from tagprop.sources.tables.formats.cells import LIST_STARTS, cell_text, list_in, tick_in
from tagprop.sources.tables.formats.raw_table import RawTable

SEPARATOR, OTHER_SEPARATORS = ";", f"{COMMAS}|\t"
_MAX_CELLS_KEPT, _MAX_LETTERS_KEPT = 20_000, 300


@dataclass
class Ticks:
    n_ticks: int = 0  # Whether set or not.
    n_others: int = 0
    has_any_set: bool = False
    first_other: tuple[int, Any] | None = None  # Its row, and the cell.

    @property
    def is_all(self) -> bool:
        return self.has_any_set and not self.n_others


@dataclass
class Profile:
    ticks: list[Ticks]  # Of each column.
    # Of the tags' cells: how many have each separator and not ours, the first of those, and some whole ones.
    n_separated: Counter[str] = field(default_factory=Counter)
    first_separated: dict[str, tuple[int, str]] = field(default_factory=dict)
    plain_cells: set[str] = field(default_factory=set)
    tagged_splits: set[str] = field(default_factory=set)
    first_path: str = ""


def profile_of(
    table: RawTable, path_column: int, split_column: int | None, tags_columns: Collection[int]
) -> Profile:
    """Each batch is counted first, as most cells of a column are alike."""
    profile = Profile([Ticks() for _ in table.header])
    for batch in filter(None, table.batches()):
        lines, rows = zip(*batch, strict=True)
        columns = list(zip(*rows, strict=True))
        profile.first_path = profile.first_path or cell_text(columns[path_column][0])
        for column, (cells, ticks) in enumerate(zip(columns, profile.ticks, strict=True)):
            if column == path_column or (tags_columns and ticks.n_others and column not in tags_columns):
                continue
            if table.has_lists:
                cells = tuple("[]" if isinstance(cell, dict | list) else cell for cell in cells)
            counts = Counter(cells)
            if not (tags_columns and ticks.n_others):
                _count_ticks(ticks, lines, cells, counts)
            if column in tags_columns:
                _count_separators(profile, lines, cells, counts)
        if split_column is not None and len(profile.tagged_splits) < _MAX_CELLS_KEPT:
            tagged = (row for row in rows if not tags_columns or any(row[column] for column in tags_columns))
            profile.tagged_splits.update(
                cell_text(row[split_column]).casefold()[:_MAX_LETTERS_KEPT] for row in tagged
            )
    return profile


def _count_ticks(ticks: Ticks, lines: Sequence[int], cells: Sequence[Any], counts: Counter[Any]) -> None:
    for cell, count in counts.items():
        if (tick := tick_in(cell)) is None:
            ticks.n_others += count
            ticks.first_other = ticks.first_other or (lines[cells.index(cell)], cell)
        else:
            ticks.n_ticks, ticks.has_any_set = ticks.n_ticks + count, ticks.has_any_set or tick


def _count_separators(
    profile: Profile, lines: Sequence[int], cells: Sequence[Any], counts: Counter[Any]
) -> None:
    for cell, count in counts.items():
        text = cell_text(cell) if isinstance(cell, str | bytes) else ""
        if list_in(text) is not None or text.startswith(LIST_STARTS):
            profile.n_separated["list"] += count
            continue
        found = (
            [SEPARATOR]
            if has_separator(text, SEPARATOR)
            else list(filter(text.__contains__, OTHER_SEPARATORS))
        )
        for separator in found:
            profile.n_separated[separator] += count
            if separator not in profile.first_separated:
                profile.first_separated[separator] = lines[cells.index(cell)], text[:_MAX_LETTERS_KEPT]
        if not found and 0 < len(text) <= _MAX_LETTERS_KEPT and len(profile.plain_cells) < _MAX_CELLS_KEPT:
            profile.plain_cells.add(text)
