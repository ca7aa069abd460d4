"""When a photo was taken, by its camera's clock."""

import re
from datetime import datetime
from typing import IO

from PIL import ExifTags

from tagprop.collection.containers import blocks_in
from tagprop.collection.decoding.limits import Undecodable

_FIELDS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)


def date_taken(file: IO[bytes], name: str) -> str:
    """As `2019-06-03T14:05:09`, or empty. No pixel is decoded."""
    try:
        exif = blocks_in(file, name).exif
    except Undecodable:
        return ""
    written = [str(exif[field]) for field in _FIELDS if field in exif]
    return next(filter(None, map(_as_iso, written)), "")


def _as_iso(written: str) -> str:
    """Cameras whose clock was never set write zeros or spaces."""
    numbers = [*map(int, re.findall(r"[0-9]{1,4}", written)), 0, 0, 0]
    try:
        return datetime(*numbers[:6]).isoformat()  # type: ignore[arg-type]
    except (ValueError, TypeError):
        return ""
