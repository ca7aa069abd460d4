"""When a photo was taken, by its camera's clock."""

import re
from datetime import datetime
from typing import IO

from PIL import ExifTags

from tagprop.collection import images

_FIELDS = (ExifTags.Base.DateTimeOriginal, ExifTags.Base.DateTimeDigitized)


def date_taken(file: IO[bytes], name: str) -> str:
    """As `2019-06-03T14:05:09`, or empty. No pixel is decoded."""
    try:
        with images.opened(file, name) as image:
            if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode it to look further.
                return ""
            exif = image.getexif().get_ifd(ExifTags.IFD.Exif)
            written = [str(exif[field]) for field in _FIELDS if field in exif]
    except images.Undecodable:
        return ""
    return next(filter(None, map(_as_iso, written)), "")


def _as_iso(written: str) -> str:
    """Cameras whose clock was never set write zeros or spaces."""
    numbers = [*map(int, re.findall(r"[0-9]{1,4}", written)), 0, 0, 0]
    try:
        return datetime(*numbers[:6]).isoformat()  # type: ignore[arg-type]
    except (ValueError, TypeError):
        return ""
