"""Decoding the text of EXIF tags, which comes in several encodings."""

import codecs
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags

from tagprop.sources.metadata.iptc import Iptc

_Tag = ExifTags.Base
_WINDOWS_TAGS = (_Tag.XPTitle, _Tag.XPComment, _Tag.XPAuthor, _Tag.XPKeywords)
# The first eight bytes of a UserComment name its encoding.
_CODE_LENGTH, _UNICODE, _PLAIN_CODES = 8, b"UNICODE", (b"ASCII", b"")


def exif_text(exif: Mapping[int, Any], tag: int, iptc: Iptc, is_big_endian: bool = False) -> str | None:
    """A tag's text, which is empty where the tag is absent, and None where its encoding is unknown.

    EXIF names no code page, so text that is not Unicode is read in that of the image's `iptc`.
    """
    data = _as_bytes(exif.get(tag, b""))
    if tag in _WINDOWS_TAGS:
        return _trimmed(data.decode("utf-16-le", "replace"))
    if tag == _Tag.UserComment:
        code, data = data[:_CODE_LENGTH].rstrip(b"\0 "), data[_CODE_LENGTH:]
        if code.upper() == _UNICODE:
            return _from_utf16(data, is_big_endian)
        if code not in _PLAIN_CODES:
            return None if data.strip(b"\0 ") else ""
    text = iptc.decode_if_known(data.partition(b"\0")[0])
    return text and _trimmed(text)


def _as_bytes(value: Any) -> bytes:
    if isinstance(value, tuple) and all(isinstance(byte, int) and 0 <= byte < 256 for byte in value):
        return bytes(value)
    # Pillow takes EXIF's text for Latin-1.
    return value if isinstance(value, bytes) else str(value).encode("latin-1", "replace")


def _from_utf16(data: bytes, is_big_endian: bool) -> str | None:
    """Decode UTF-16. Some writers ignore the file's byte order, so a mark or ASCII's zeros overrule it."""
    zeros_first, zeros_last = data[::2].count(0), data[1::2].count(0)
    if data.startswith((codecs.BOM_UTF16_BE, codecs.BOM_UTF16_LE)):
        encoding = "utf-16"
    elif abs(zeros_first - zeros_last) > 1:
        encoding = "utf-16-be" if zeros_first > zeros_last else "utf-16-le"
    else:
        encoding = "utf-16-be" if is_big_endian else "utf-16-le"
    try:
        return _trimmed(data.removesuffix(b"\0" * (len(data) % 2)).decode(encoding))
    except UnicodeDecodeError:
        return None


def _trimmed(text: str) -> str:
    return text.partition("\0")[0].strip()
