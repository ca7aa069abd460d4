"""The date and position that an AVCHD camcorder writes beside each key frame. Its container has neither."""

import struct
from collections.abc import Iterable
from itertools import islice
from typing import Any, SupportsBytes

from PIL import ExifTags

_Tag, _Gps = ExifTags.Base, ExifTags.GPS
# The block begins with a UUID, its name and a count. Each of its entries is a number and four bytes.
_START = bytes.fromhex("17ee8c60f84d11d98cd60800200c9a66") + b"MDPM"
_ENTRY = struct.Struct("B4s")
_MAX_PACKETS = 64  # A film that was cut out of another may begin between two key frames.
_ZONE_YEAR_MONTH, _DAY_AND_TIME = 0x18, 0x19
# A coordinate has four entries: its letter, and then its degrees, minutes and seconds as fractions.
_COORDINATES = {
    0xB1: (_Gps.GPSLatitudeRef, _Gps.GPSLatitude),
    0xB5: (_Gps.GPSLongitudeRef, _Gps.GPSLongitude),
}


def camcorder_tags(packets: Iterable[SupportsBytes]) -> tuple[dict[int, Any], dict[int, Any]]:
    """What the first packets of a film's pictures say, as tags of EXIF and of its GPS directory."""
    entries = _entries_in(packets)
    exif: dict[int, Any] = {}
    gps: dict[int, Any] = {}
    if _ZONE_YEAR_MONTH in entries and _DAY_AND_TIME in entries:
        # Each half of a byte is one decimal digit of the local time.
        year_month, day_time = entries[_ZONE_YEAR_MONTH][1:].hex(), entries[_DAY_AND_TIME].hex(":")
        exif[_Tag.DateTimeOriginal] = (
            f"{year_month[:4]}:{year_month[4:]}:{day_time[:2]} {day_time[3:]}".encode()
        )
    for first, (letter_tag, degrees_tag) in _COORDINATES.items():
        fractions = [struct.unpack(">HH", entries.get(first + offset, bytes(4))) for offset in (1, 2, 3)]
        if first in entries and all(divisor for _, divisor in fractions):
            gps[letter_tag] = entries[first][:1]
            gps[degrees_tag] = tuple(number / divisor for number, divisor in fractions)
    return exif, gps


def _entries_in(packets: Iterable[SupportsBytes]) -> dict[int, bytes]:
    for packet in islice(packets, _MAX_PACKETS):
        if block := bytes(packet).partition(_START)[2]:
            n_entries, body = block[0], block[1:].replace(b"\0\0\3", b"\0\0")  # H.264 escapes runs of zeros.
            n_entries = min(n_entries, len(body) // _ENTRY.size)
            return dict(_ENTRY.iter_unpack(body[: n_entries * _ENTRY.size]))
    return {}
