"""Interpreting one cell of a table: as a text, a number, yes or no, or a list of tags."""

import ast
import json
import math
import re
import sys
import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any

from tagprop.sources.names.separators import split_at
from tagprop.sources.tables.formats.label_studio import labels_in

_BOOLEANS = dict.fromkeys(["true", "yes", "y", "x"], True) | dict.fromkeys(["", "false", "no", "n"], False)
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
# A list, a tuple, a set or an array, as Python and NumPy print them. NumPy leaves out the commas.
_ITEM = rf"[0-9]|nan|None|(?:np\.str_\()?(?:{_QUOTED})\)??"
_PRINTED = re.compile(rf"(?:array\(|set)?[\[({{](?:[\s,]|{_ITEM})*[\])}}](?:, dtype=\S+\))?")
_QUOTED_OR_NUMBER = re.compile(f"{_QUOTED}|[0-9]+")
_MAX_REMEMBERED_LETTERS = 100
LIST_STARTS = ("['", '["', '{"', "[{")


class NotTags(Exception):
    """A cell cannot be read as tags. The message is a clause that says why."""


def cell_text(cell: Any) -> str:
    if isinstance(cell, str) and cell.isprintable():  # As nearly all are.
        return cell.strip()
    if isinstance(cell, float):
        return "" if math.isnan(cell) else str(int(cell) if cell.is_integer() else cell)
    data = cell if isinstance(cell, bytes) else ("" if cell is None else str(cell)).encode(errors="replace")
    return data.decode(errors="replace").replace("\0", "").strip()


def number_in(cell: Any) -> float | None:
    try:
        return float(cell_text(cell).replace(",", "."))
    except ValueError:
        return None


def boolean_in(cell: Any) -> bool | None:
    """Read 0 or 1, yes or no, or a spreadsheet's `x`. An empty cell is False, and anything else None."""
    number = number_in(cell)
    return (
        _BOOLEANS.get(cell_text(cell).casefold()) if number is None else {0.0: False, 1.0: True}.get(number)
    )


def tags_in(cell: Any, separator: str) -> Sequence[str]:
    """The tags in a cell, which is a list, a list printed as text, or text with separators or lines.

    >>> tags_in("sea; sky", ";"), tags_in("['sea' 'sky']", ";")
    (['sea', 'sky'], ['sea', 'sky'])
    """
    if isinstance(cell, dict | list):
        return _items(cell)
    text = cell_text(cell)
    return (_tags_in_short_text if len(text) < _MAX_REMEMBERED_LETTERS else _tags_in_text)(text, separator)


def _tags_in_text(text: str, separator: str) -> list[str]:
    if text == "-":  # ExifTool's option `-f` writes that for a missing field.
        return []
    if (found := list_in(text)) is not None:
        return _items(found)
    if text.startswith(LIST_STARTS):
        raise NotTags("it begins as a list, and is cut off or broken")
    if text.startswith("[") and text.endswith("]") and text.count("]") == 1 and separator in text:
        text = text[1:-1]  # Spark and Polars print a list without quotation marks.
    parts = [part for line in text.splitlines() for part in split_at(line, separator)]
    return [sys.intern(tag) for part in parts if (tag := part.strip())]


# Many rows of a table have the same few tags.
_tags_in_short_text = lru_cache(2**15)(_tags_in_text)


def list_in(text: str) -> list[Any] | dict[str, Any] | None:
    """Parse a text that is a JSON list or object, or a list as Python prints it. Else return None."""
    if not text.endswith(("]", ")", "}")):
        return None
    with suppress(ValueError, RecursionError):
        if not text.startswith("['"):  # That is never JSON, and a failed attempt is slow.
            return value if isinstance(value := json.loads(text), list | dict) else None
    if not _PRINTED.fullmatch(text) or (text[0] == "(" and re.fullmatch(r"\([0-9]+\)", text)):
        return None
    with suppress(ValueError, SyntaxError):
        return list(map(_unquoted, _QUOTED_OR_NUMBER.findall(text.partition(", dtype=")[0])))
    return None


def _unquoted(item: str) -> str:
    if item.isprintable() and "\\" not in item:  # Nearly all items have no escape, and need no parser.
        return item if item.isdecimal() else item[1:-1]
    with warnings.catch_warnings(action="ignore"):  # Python warns of an unknown escape.
        return ast.literal_eval(item)


def _items(cell: list[Any] | dict[str, Any]) -> list[str]:
    labels = []
    for item in cell if isinstance(cell, list) else [cell]:
        found = (labels_in(item) if item else []) if isinstance(item, dict) else [item]
        if found is None or any(isinstance(label, dict | list) for label in found):
            raise NotTags("tags must be text, or a list of texts")
        labels += found
    return [sys.intern(tag) for tag in map(cell_text, labels) if tag]
