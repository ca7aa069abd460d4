"""The keywords inside an image file, read without decoding its pixels."""

import re
import struct
import zlib
from contextlib import suppress
from typing import IO, Any

from PIL import ExifTags, Image, IptcImagePlugin

from tagprop.collection import xmp
from tagprop.collection.keywords import Keywords, read_keywords

_IPTC_KEYWORDS = (2, 25)
_PNG_XMP = b"XML:com.adobe.xmp"
_GIF_XMP = b"\x0bXMP DataXMP"


def embedded_keywords(image: Image.Image, file: IO[bytes]) -> Keywords:
    packet, problem = xmp.Packet(), ""
    try:
        if data := _xmp(image, file):
            packet = xmp.Packet(data)
    except (xmp.BrokenXmp, zlib.error, ValueError) as error:
        problem = f"its XMP was passed over, as {error}"
    keywords = read_keywords(packet, _iptc(image, file), _windows(image))
    keywords.problem = problem
    return keywords


def _xmp(image: Image.Image, file: IO[bytes]) -> bytes:
    if image.format == "PNG":
        return _png_text(file, _PNG_XMP) or _png_profile(file, b"xmp")
    if image.format == "GIF":
        file.seek(0)
        return file.read().partition(_GIF_XMP)[2].partition(b"\x01")[0]
    data: Any = image.info.get("xmp") or b""
    data = data[0] if isinstance(data, tuple) else data
    return data.encode() if isinstance(data, str) else bytes(data)


def _png_text(file: IO[bytes], name: bytes) -> bytes:
    """A PNG may keep text behind the pixels, where Pillow looks only after decoding them."""
    file.seek(8)
    while len(header := file.read(8)) == 8:
        (length, kind), start = struct.unpack(">I4s", header), file.tell()
        if kind in (b"iTXt", b"tEXt", b"zTXt") and file.read(len(name) + 1) == name + b"\0":
            xmp.check_size(length)
            body = file.read(max(length - len(name) - 1, 0))
            text = {b"tEXt": body, b"zTXt": body[1:], b"iTXt": body[2:].split(b"\0", 2)[-1]}[kind]
            is_packed = kind == b"zTXt" or (kind == b"iTXt" and body[:1] == b"\1")
            return zlib.decompressobj().decompress(text, xmp.MOST_BYTES + 1) if is_packed else text
        file.seek(start + length + 4)
    return b""


def _png_profile(file: IO[bytes], kind: bytes) -> bytes:
    """ImageMagick's form, which ExifTool uses for IPTC too: a name, a length, and hexadecimal digits."""
    return bytes.fromhex(b"".join(_png_text(file, b"Raw profile type " + kind).split()[2:]).decode())


def _iptc(image: Image.Image, file: IO[bytes]) -> list[str]:
    try:
        if image.format == "PNG":
            block = _png_profile(file, b"iptc")
            found = re.finditer(rb"\x1c\x02\x19(..)", block, re.DOTALL)
            values: Any = [block[match.end() : match.end() + int.from_bytes(match[1])] for match in found]
        else:
            values = (IptcImagePlugin.getiptcinfo(image) or {}).get(_IPTC_KEYWORDS) or []  # type: ignore[arg-type]
    except (SyntaxError, OSError, ValueError, TypeError, struct.error, zlib.error, xmp.BrokenXmp):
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
