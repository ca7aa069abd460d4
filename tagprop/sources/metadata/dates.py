"""The dates that one file gives: in its EXIF, XMP and IPTC, and in its name.

A date is text in the local time of the photo: `2019-06-03T14:05:09`, or `2019-06-03` where only the day is
known, or empty. `photo_facts.py` chooses among the dates of a photo's files.
"""

import posixpath
import re
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from datetime import date, time
from typing import Any, NamedTuple

from PIL import ExifTags

from tagprop.sources.metadata.iptc import Iptc
from tagprop.sources.xmp.packets import Packet, qualified


class DateFields(NamedTuple):
    """Where each standard keeps one kind of date."""

    exif: int
    exif_fraction: int  # The tag with the fraction of a second.
    exif_offset: int  # The tag with the offset from UTC.
    xmp: tuple[str, ...]
    iptc_day: tuple[int, int]
    iptc_time: tuple[int, int]


_Tag = ExifTags.Base
ORIGINAL = DateFields(
    _Tag.DateTimeOriginal,
    _Tag.SubsecTimeOriginal,
    _Tag.OffsetTimeOriginal,
    ("exif:DateTimeOriginal", "photoshop:DateCreated"),
    (2, 55),
    (2, 60),
)
# When the file was made, which for a scanned print is long after the photo was taken.
DIGITISED = DateFields(
    _Tag.DateTimeDigitized,
    _Tag.SubsecTimeDigitized,
    _Tag.OffsetTimeDigitized,
    ("xmp:CreateDate", "exif:DateTimeDigitized"),
    (2, 62),
    (2, 63),
)

_DAY = re.compile(r"\s*([0-9]{4})(?:[-:/.]? ?([0-9]{1,2})(?:[-:/.]? ?([0-9]{1,2}))?)?")
_TIME = re.compile(r"[T :_]\s*([0-9]{1,2})[:.]? ?([0-9]{1,2})(?:[:.]? ?([0-9]{1,2}))?")
# Programs write the start of their calendar for a date that they do not know.
_PLACEHOLDERS = ("0001-01-01T00:00:00", "1899-12-30T00:00:00", "1904-01-01T00:00:00", "1970-01-01T00:00:00")
# A day must stand apart from other digits, or be followed by a time, so that serial numbers give none.
_DAY_IN_A_NAME = re.compile(
    r"(?<![0-9])(?P<year>(?:19|20)[0-9]{2})(?P<gap>[-_. ]?)(?P<month>[01][0-9])(?P=gap)(?P<day>[0-3][0-9])"
    r"(?=T?(?:[01][0-9]|2[0-3])[0-5][0-9][0-5][0-9](?:[0-9]{3})?(?![0-9])|[^0-9a-f]|$)"
)


def parse_date(written: str) -> str:
    """Parse a date in the form of EXIF, XMP or IPTC. A year or a month alone stands for its first day.

    >>> parse_date("2019:06:03 14:05:09"), parse_date("2019"), parse_date("0000:00:00")
    ('2019-06-03T14:05:09', '2019-01-01', '')
    """
    if not (day_match := _DAY.match(written)):
        return ""
    year, month, day = (int(number or 0) for number in day_match.groups())
    try:
        parsed = date(year, month or 1, day or 1).isoformat()
    except ValueError:  # A camera whose clock was never set writes zeros.
        return ""
    if time_match := _TIME.match(written, day_match.end()):
        hour, minute, second = (int(number or 0) for number in time_match.groups())
        with suppress(ValueError):  # The day is right even where the time is not.
            # Some phones write the hour after midnight as 24, with the day that has just begun.
            parsed += f"T{time(0 if hour == 24 else hour, minute, second).isoformat()}"
    return "" if parsed in _PLACEHOLDERS else parsed


def first_date(dates: Iterable[str]) -> str:
    return next(filter(None, dates), "")


def date_in_exif(exif: Mapping[int, Any], fields: DateFields) -> str:
    value = exif.get(fields.exif, "")
    return parse_date(value.decode("latin-1") if isinstance(value, bytes) else str(value))


def date_in_xmp(packet: Packet, fields: DateFields, ignored: Collection[str] = ()) -> str:
    """The first date among a packet's `fields`, except those whose qualified names are in `ignored`."""
    names = (name for name in fields.xmp if qualified(name) not in ignored)
    return first_date(parse_date(text) for name in names for text in packet.items(name))


def date_in_iptc(iptc: Iptc, fields: DateFields) -> str:
    return parse_date("T".join(iptc.texts(fields.iptc_day)[:1] + iptc.texts(fields.iptc_time)[:1]))


def date_in_image(exif: Mapping[int, Any], packet: Packet, iptc: Iptc) -> str:
    """The date taken, else the date digitised. For each, EXIF comes before XMP, and XMP before IPTC."""
    return first_date(
        date_in_exif(exif, fields) or date_in_xmp(packet, fields) or date_in_iptc(iptc, fields)
        for fields in (ORIGINAL, DIGITISED)
    )


def date_in_name(path: str) -> str:
    """The day in a name such as `IMG-20190615-WA0001.jpg` or `Screenshot 2019-06-15 at 14.00.00.png`."""
    for match in _DAY_IN_A_NAME.finditer(posixpath.basename(path)):
        with suppress(ValueError):
            return date(int(match["year"]), int(match["month"]), int(match["day"])).isoformat()
    return ""
