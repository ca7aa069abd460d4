"""The keywords inside an image file, read without decoding its pixels."""

import struct
import zlib
from contextlib import suppress
from typing import IO, Any

from PIL import ExifTags, Image, IptcImagePlugin

from tagprop.collection import xmp
from tagprop.collection.keywords import Keywords, read_keywords

_IPTC_KEYWORDS = (2, 25)
_PNG_XMP = b"XML:com.adobe.xmp\0"


def embedded_keywords(image: Image.Image, file: IO[bytes]) -> Keywords:
    packet, problem = xmp.Packet(), ""
    try:
        if content := _xmp(image, file):
            packet = xmp.Packet(content)
    except (xmp.BrokenXmp, zlib.error) as error:
        problem = f"its XMP was passed over, as {error}"
    keywords = read_keywords(packet, _iptc(image), _windows(image))
    keywords.problem = problem
    return keywords


def _xmp(image: Image.Image, file: IO[bytes]) -> bytes:
    content: Any = image.info.get("xmp") or (_late_png_xmp(file) if image.format == "PNG" else b"")
    content = content[0] if isinstance(content, tuple) else content
    return content.encode() if isinstance(content, str) else bytes(content)


def _late_png_xmp(file: IO[bytes]) -> bytes:
    """A PNG may keep its XMP behind the pixels, where Pillow looks only after decoding them."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        (length, kind), start = struct.unpack(">I4s", header), file.tell()
        if kind == b"iTXt" and file.read(len(_PNG_XMP)) == _PNG_XMP:
            xmp.check_size(length)
            body = file.read(max(length - len(_PNG_XMP), 0))
            text = body[2:].split(b"\0", 2)[-1]
            return zlib.decompressobj().decompress(text, xmp.MOST_BYTES + 1) if body[:1] == b"\1" else text
        file.seek(start + length + 4)
    return b""


def _iptc(image: Image.Image) -> list[str]:
    try:
        values = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS) or []  # type: ignore[arg-type]
    except (SyntaxError, OSError, ValueError, TypeError, struct.error):
        return []
    return [_iptc_text(value) for value in (values if isinstance(values, list) else [values]) if value]


def _iptc_text(value: bytes) -> str:
    """Programs write UTF-8 here without setting the marker for it, so the marker cannot be trusted."""
    with suppress(UnicodeDecodeError):
        return value.decode().rstrip("\0")
    return value.decode("cp1252", "replace").rstrip("\0")


def _windows(image: Image.Image) -> list[str]:
    if image.format == "PNG" and "exif" not in image.info:  # Pillow would decode the image to look further.
        return []
    try:
        value = bytes(image.getexif().get(ExifTags.Base.XPKeywords, b""))
    except (SyntaxError, OSError, ValueError, TypeError, struct.error):
        return []
    return value.decode("utf-16-le", "replace").partition("\0")[0].split(";")
