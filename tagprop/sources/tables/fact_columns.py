"""The further columns of a tag table, which hold facts of the images, such as a survey's sites."""

import json
import re
from collections.abc import Callable, Collection, Sequence
from datetime import datetime
from typing import Any

from dateutil import parser

from tagprop.sources.metadata.dates import parse_date
from tagprop.sources.metadata.facts import MAX_LETTERS, facts_of
from tagprop.sources.tables.formats.boxes import MAX_BOXES, BoxesOf
from tagprop.sources.tables.formats.cells import cell_text
from tagprop.sources.tables.formats.raw_table import RawTable, column_key

MAX_OTHER_COLUMNS = 16
_DATE = "DateTimeOriginal"
# A spreadsheet's serial number and a Unix time would otherwise be read as a year and a month.
_YEAR_FIRST = re.compile(r"(1[89]|20)[0-9]{2}([0-9]{4})?(?![0-9])")
_YEAR_LAST = re.compile(r"[-/., ](1[89]|20)[0-9]{2}(?![0-9])")
_UNCLEAR_DATES = (
    "Some dates are not used, because they are no dates or have two readings, as 03/06/2019 has. "
    "Write the year first, as in 2019-06-03."
)
# The headers under which a table gives what an image's own metadata would.
_HEADERS = {
    _DATE: ("taken", "datetaken", "date", "datetime", "datetimeoriginal", "eventdate"),
    "GPSLatitude": ("latitude", "lat", "gpslatitude", "decimallatitude"),
    "GPSLongitude": ("longitude", "lon", "lng", "long", "gpslongitude", "decimallongitude"),
    "GPSLatitudeRef": ("gpslatituderef",),
    "GPSLongitudeRef": ("gpslongituderef",),
    "Model": ("camera",),
    "LensModel": ("lens", "lensmodel"),
    "Title": ("title",),
    "Description": ("caption", "description"),
}
_FIELD_OF = {header: field for field, headers in _HEADERS.items() for header in headers}


def facts_reader(
    table: RawTable, taken: Collection[int | None], boxes_of: BoxesOf | None, notes: list[str]
) -> Callable[[Sequence[Any], Sequence[str]], str]:
    """Make the function that gives a row's facts as JSON, or as "" for none, from the columns not `taken`."""
    free = {column: name for column, name in enumerate(table.header) if name and column not in taken}
    fields = {
        column: _FIELD_OF[key] for column, name in free.items() if (key := column_key(name)) in _FIELD_OF
    }
    others = [column for column in free if column not in fields][:MAX_OTHER_COLUMNS]

    def read(cells: Sequence[Any], tags: Sequence[str]) -> str:
        texts = {field: text for column, field in fields.items() if (text := _text_of(cells[column]))}
        facts = facts_of(texts) if texts else {}
        if date := _date_in(texts.get(_DATE, "")):
            facts["taken"] = date
        elif _DATE in texts and _UNCLEAR_DATES not in notes:
            notes.append(_UNCLEAR_DATES)
        if filled := {free[column]: text for column in others if (text := _text_of(cells[column]))}:
            facts["columns"] = filled
        if boxes := boxes_of and boxes_of(cells, tags):
            facts["boxes"] = boxes
        return json.dumps(facts) if facts else ""

    return read if free or boxes_of else lambda *_: ""


def with_boxes_of(facts: str, later_facts: str) -> str:
    """An image's first row gives its facts, but each of its rows may have a box."""
    if '"boxes"' not in later_facts:
        return facts
    first, later = json.loads(facts), json.loads(later_facts)
    boxes = first.get("boxes", []) + later.get("boxes", [])
    return json.dumps(first | {"boxes": boxes}) if len(boxes) <= MAX_BOXES else facts


def _date_in(written: str) -> str:
    """Give a date only if it has one reading. With dots, the day comes first.

    >>> [_date_in(text) for text in ("3.6.2019", "June 3, 2019", "14/06/2019 9:30", "03/06/2019", "43617")]
    ['2019-06-03', '2019-06-03', '2019-06-14T09:30:00', '', '']
    """
    if _YEAR_FIRST.match(written):
        return parse_date(written)
    if not _YEAR_LAST.search(written):
        return ""
    try:
        day_first, month_first = (
            parser.parse(written, default=datetime.min, ignoretz=True, dayfirst=order)
            for order in (True, False)
        )
    except (ValueError, OverflowError):
        return ""
    if day_first != month_first and not re.match(r"[0-9]+\.", written):
        return ""
    return day_first.isoformat(timespec="seconds") if ":" in written else day_first.date().isoformat()


def _text_of(cell: Any) -> str:
    return "" if isinstance(cell, dict | list | bytes) else cell_text(cell)[:MAX_LETTERS]
