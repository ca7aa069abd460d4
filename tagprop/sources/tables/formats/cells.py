"""What one cell of a table says: a text, a tick, or some tags."""

import ast
import json
import re
import sys
import warnings
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

from tagprop.sources.names.separators import split_at
from tagprop.sources.tables.formats.label_studio import labels_in

_TICKS = dict.fromkeys(["true", "yes", "y", "x"], True) | dict.fromkeys(["", "false", "no", "n"], False)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A list, a tuple, a set or an array, as Python and NumPy print them. NumPy leaves out the commas.
_ITEM = rf"[0-9]|nan|None|(?:np\.str_\()?(?:{_QUOTED})\)??"
_PRINTED = re.compile(rf"(?:array\(|set)?[\[({{](?:[\s,]|{_ITEM})*[\])}}](?:, dtype=\S+\))?")
LIST_STARTS = ("['", '["', '{"', "[{")
_MAX_LETTERS_KEPT = 500


class NotTags(Exception):
    pass


def cell_text(cell: Any) -> str:
    if isinstance(cell, str) and cell.isprintable():  # As nearly all are.
        return cell.strip()
    if isinstance(cell, float):
        return "" if cell != cell else str(int(cell)) if cell.is_integer() else str(cell)
    data = cell if isinstance(cell, bytes) else ("" if cell is None else str(cell)).encode(errors="replace")
    return data.decode(errors="replace").replace("\0", "").strip()


def number_in(cell: Any) -> float | None:
    try:
        return float(cell_text(cell).replace(",", "."))
    except ValueError:
        return None


def tick_in(cell: Any) -> bool | None:
    number = number_in(cell)
    return _TICKS.get(cell_text(cell).casefold()) if number is None else {0.0: False, 1.0: True}.get(number)


def tags_in(cell: Any, separator: str) -> Sequence[str]:
    """One item of a list is one tag, and so is one line of a cell."""
    if isinstance(cell, dict | list):
        return _items(cell)
    if (text := cell_text(cell)) == "-":  # ExifTool's option `-f` writes that for a missing field.
        return ()
    return _of_text(text, separator) if len(text) > _MAX_LETTERS_KEPT else _of_short_text(text, separator)


def list_in(text: str) -> list[Any] | dict[str, Any] | None:
    """The list or the object that a cell's text is, if any."""
    if not text.endswith(("]", ")", "}")):
        return None
    try:
        return value if isinstance(value := json.loads(text), list | dict) else None
    except (ValueError, RecursionError):
        pass
    if not _PRINTED.fullmatch(text) or re.fullmatch(r"\([0-9]+\)", text):
        return None
    try:
        with warnings.catch_warnings(action="ignore"):  # Of an unknown escape.
            items = re.findall(f"{_QUOTED}|[0-9]+", text.partition(", dtype=")[0])
            return [item if item.isdecimal() else ast.literal_eval(item) for item in items]
    except (ValueError, SyntaxError):
        return None


def _of_text(text: str, separator: str) -> tuple[str, ...]:
    if (found := list_in(text)) is not None:
        return tuple(_items(found))
    if text.startswith(LIST_STARTS):
        raise NotTags("it begins as a list, and is cut off or broken")
    if text.startswith("[") and text.endswith("]") and text.count("]") == 1 and separator in text:
        text = text[1:-1]  # Spark and Polars print a list without quotation marks.
    tags = (tag.strip() for line in text.splitlines() for tag in split_at(line, separator))
    return tuple(map(sys.intern, filter(None, tags)))


_of_short_text = lru_cache(maxsize=8192)(_of_text)  # Most cells of a long table are like an earlier one.


def _items(cell: list[Any] | dict[str, Any]) -> list[str]:
    labels = []
    for item in cell if isinstance(cell, list) else [cell]:
        found = (labels_in(item) if item else []) if isinstance(item, dict) else [item]
        if found is None or any(isinstance(label, dict | list) for label in found):
            raise NotTags("tags must be text, or a list of texts")
        labels += found
    return [sys.intern(tag) for tag in map(cell_text, labels) if tag]
