"""The metadata of a film: its XMP, and what its container says of its date, place, camera and keywords."""

import io
import re
from collections.abc import Iterator, Mapping
from typing import IO, Any

from PIL import ExifTags

from tagprop.sources.decoding import films
from tagprop.sources.decoding.boxes import boxes_in
from tagprop.sources.metadata.avchd import camcorder_tags
from tagprop.sources.xmp import packets

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_Tag, _Gps = ExifTags.Base, ExifTags.GPS
# For each EXIF tag, the last words of the container's keys that say the same, with the best first.
_AS_EXIF = {
    _Tag.DateTimeOriginal: ("creationdate", "date_recorded", "date"),  # These are in the local time.
    _Tag.Make: ("make", "manufacturer"),
    _Tag.Model: ("model",),
}
_AS_WINDOWS_TEXT = {
    _Tag.XPTitle: ("title",),
    _Tag.XPComment: ("description",),
    _Tag.XPKeywords: ("keywords",),
}
_POSITION = re.compile(r"([-+][0-9]{1,2}(?:\.[0-9]*)?)([-+][0-9]{1,3}(?:\.[0-9]*)?)(?![0-9])")  # ISO 6709.


def container_tags(
    file: IO[bytes], has_xmp_date: bool
) -> tuple[dict[int, Any], dict[int, Any], tuple[int, int]]:
    """A film's metadata as tags of EXIF and of its GPS directory, and the size of its frames."""
    with films.opened(file) as (container, stream):
        found = {**stream.metadata, **container.metadata}
        size = stream.codec_context.width, stream.codec_context.height
        if container.format.name == "mpegts" and any(of_camcorder := camcorder_tags(container.demux(stream))):
            return *of_camcorder, size
    by_key = {key.lower().rpartition(".")[2]: text for key, text in found.items()}
    exif: dict[int, Any] = {tag: _first(by_key, *keys).encode() for tag, keys in _AS_EXIF.items()}
    if len(exif[_Tag.DateTimeOriginal]) < len("20190603"):  # A year alone is that of a song or a release.
        exif[_Tag.DateTimeOriginal] = b""
    if not has_xmp_date:  # Most cameras write this one in UTC, so it is the last resort.
        exif[_Tag.DateTimeDigitized] = _first(by_key, "creation_time").encode()
    for tag, keys in _AS_WINDOWS_TEXT.items():
        text = _first(by_key, *keys)
        exif[tag] = (text.replace(",", ";") if tag == _Tag.XPKeywords else text).encode("utf-16-le")
    position = _POSITION.match(_first(by_key, "iso6709", "location"))
    gps: dict[int, Any] = {_Gps.GPSLatitude: position[1], _Gps.GPSLongitude: position[2]} if position else {}
    return {tag: value for tag, value in exif.items() if value}, gps, size


def xmp_in(file: IO[bytes]) -> bytes:
    """The XMP of an MP4 or a QuickTime film, each of which has its own place for it."""
    for length in _lengths_of(file, b"uuid"):
        if file.read(16) == _XMP_UUID:
            packets.check_size(length)
            return file.read(length - 16)
    for length in _lengths_of(file, b"moov", b"udta", b"XMP_"):
        packets.check_size(length)
        return file.read(length)
    return b""


def seconds_of_quicktime(file: IO[bytes]) -> float | None:
    """The length that an MP4 or a QuickTime film states. This needs no extra, and reads a few bytes."""
    for _ in _lengths_of(file, b"moov", b"mvhd"):
        header = file.read(32)
        scale, duration = (
            (header[20:24], header[24:32]) if header[:1] == b"\1" else (header[12:16], header[16:20])
        )
        return int.from_bytes(duration) / max(int.from_bytes(scale), 1) or None
    return None


def _lengths_of(file: IO[bytes], *path: bytes, span: tuple[int, int] | None = None) -> Iterator[int]:
    """Yield the length of each box at a path of types, with `file` positioned at its content."""
    for kind, length in boxes_in(file, *(span or (0, file.seek(0, io.SEEK_END)))):
        if kind == path[0]:
            inside = file.tell(), file.tell() + length
            yield from _lengths_of(file, *path[1:], span=inside) if path[1:] else [length]


def _first(by_key: Mapping[str, str], *keys: str) -> str:
    return next(filter(None, map(by_key.get, keys)), "").strip()
