"""A first pass through a table, which finds its 0/1 columns and the separators in its tags."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

from tagprop.sources.names.separators import COMMAS, has_separator
from tagprop.sources.tables.formats.cells import LIST_STARTS, boolean_in, cell_text, list_in
from tagprop.sources.tables.formats.raw_table import RawTable

SEPARATOR, OTHER_SEPARATORS = ";", f"{COMMAS}|\t"
_MAX_CELLS_KEPT, _MAX_CHARACTERS_KEPT = 20_000, 300


@dataclass
class BooleanCounts:
    n_booleans: int = 0  # Cells that read as yes or no.
    n_others: int = 0
    has_true: bool = False
    first_other: tuple[int, Any] | None = None  # The row and content of the first other cell.

    @property
    def is_boolean_column(self) -> bool:
        return self.has_true and not self.n_others


@dataclass
class Profile:
    booleans: list[BooleanCounts]  # For each column.
    # Of the cells with tags: the count and first example of each separator, and a sample of cells with none.
    n_separated: Counter[str] = field(default_factory=Counter)
    first_separated: dict[str, tuple[int, str]] = field(default_factory=dict)
    plain_cells: set[str] = field(default_factory=set)
    tagged_splits: set[str] = field(default_factory=set)
    first_path: str = ""


def profile_of(
    table: RawTable, path_column: int, split_column: int | None, tags_columns: Collection[int]
) -> Profile:
    """Profile a table. Equal cells of a batch are looked at once, as most cells of a column are alike."""
    profile = Profile([BooleanCounts() for _ in table.header])
    for batch in filter(None, table.batches()):
        lines, rows = zip(*batch, strict=True)
        columns = list(zip(*rows, strict=True))
        profile.first_path = profile.first_path or cell_text(columns[path_column][0])
        for column, (cells, booleans) in enumerate(zip(columns, profile.booleans, strict=True)):
            if column == path_column or (tags_columns and booleans.n_others and column not in tags_columns):
                continue
            if table.has_lists:
                cells = tuple("[]" if isinstance(cell, dict | list) else cell for cell in cells)
            counts = Counter(cells)
            if not (tags_columns and booleans.n_others):
                _count_booleans(booleans, lines, cells, counts)
            if column in tags_columns:
                _count_separators(profile, lines, cells, counts)
        if split_column is not None and len(profile.tagged_splits) < _MAX_CELLS_KEPT:
            tagged = (row for row in rows if not tags_columns or any(row[column] for column in tags_columns))
            splits = (cell_text(row[split_column]).casefold() for row in tagged)
            profile.tagged_splits.update(split[:_MAX_CHARACTERS_KEPT] for split in splits)
    return profile


def _count_booleans(
    booleans: BooleanCounts, lines: Sequence[int], cells: Sequence[Any], counts: Counter[Any]
) -> None:
    for cell, count in counts.items():
        if (value := boolean_in(cell)) is None:
            booleans.n_others += count
            booleans.first_other = booleans.first_other or (lines[cells.index(cell)], cell)
        else:
            booleans.n_booleans += count
            booleans.has_true |= value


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
                profile.first_separated[separator] = lines[cells.index(cell)], text[:_MAX_CHARACTERS_KEPT]
        if not found and 0 < len(text) <= _MAX_CHARACTERS_KEPT and len(profile.plain_cells) < _MAX_CELLS_KEPT:
            profile.plain_cells.add(text)
