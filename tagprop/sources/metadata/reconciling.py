"""Making a copy of an image's XMP agree with its EXIF and IPTC.

A tool that finds a sidecar trusts it over the image. So the copy must hold what only EXIF or IPTC say,
and must not hold what EXIF contradicts: editors often leave old values in XMP.
"""

import re
from collections.abc import Mapping
from typing import Any

from PIL import ExifTags

from tagprop.sources.metadata import dates
from tagprop.sources.metadata.containers import Blocks
from tagprop.sources.metadata.exif import exif_text
from tagprop.sources.metadata.iptc import Iptc
from tagprop.sources.xmp.packets import Packet, qualified

_RATING = 0x4746
_Tag = ExifTags.Base
# Each XMP property, with its kind of list, and the IPTC dataset and the EXIF tags that may say the same.
_COUNTERPARTS: dict[str, tuple[str, int, tuple[int, ...]]] = {
    "dc:title": ("Alt", 5, (_Tag.XPTitle,)),
    "dc:description": ("Alt", 120, (_Tag.ImageDescription, _Tag.XPComment)),
    "dc:creator": ("Seq", 80, (_Tag.Artist, _Tag.XPAuthor)),
    "dc:rights": ("Alt", 116, (_Tag.Copyright,)),
    "exif:UserComment": ("Alt", 0, (_Tag.UserComment,)),
    "xmp:Rating": ("", 0, (_RATING,)),
    "photoshop:Instructions": ("", 40, ()),
    "photoshop:AuthorsPosition": ("", 85, ()),
    "photoshop:City": ("", 90, ()),
    "Iptc4xmpCore:Location": ("", 92, ()),
    "photoshop:State": ("", 95, ()),
    "Iptc4xmpCore:CountryCode": ("", 100, ()),
    "photoshop:Country": ("", 101, ()),
    "photoshop:TransmissionReference": ("", 103, ()),
    "photoshop:Headline": ("", 105, ()),
    "photoshop:Credit": ("", 110, ()),
    "photoshop:Source": ("", 115, ()),
    "photoshop:CaptionWriter": ("", 122, ()),
}
# The namespaces in which XMP repeats EXIF's tags, and the tags that Pillow has under other names.
_EXIF_NAMESPACES = tuple(map(qualified, ("tiff:", "exif:", "exifEX:")))
_TAG_BY_NAME = {name: tag for tag, name in ExifTags.TAGS.items()} | {
    "PixelXDimension": _Tag.ExifImageWidth,
    "PixelYDimension": _Tag.ExifImageHeight,
    "PhotographicSensitivity": _Tag.ISOSpeedRatings,
}
# XMP's text is Unicode and may be the only readable one. The dates are corrected and not removed.
_KEPT_TAGS = (_Tag.ImageDescription, _Tag.Artist, _Tag.Copyright, _Tag.UserComment)
_KEPT_TAGS_OF_DATES = (dates.ORIGINAL.exif, dates.DIGITISED.exif)
_DATES_OF_EDITS = ("ModifyDate", "MetadataDate")


def reconcile(packet: Packet, blocks: Blocks, iptc: Iptc) -> list[str]:
    """Change `packet` in place. Return the properties left out because their encoding is unknown."""
    _remove_copies_of_exif(packet, blocks)
    _correct_dates(packet, blocks.exif, iptc)
    return [name for name in _COUNTERPARTS if not packet.has(name) and not _fill(packet, name, blocks, iptc)]


def _fill(packet: Packet, name: str, blocks: Blocks, iptc: Iptc) -> bool:
    """Fill a property from IPTC or EXIF. Return False if those have only text of unknown encoding."""
    kind, dataset, tags = _COUNTERPARTS[name]
    candidates: list[list[str] | None] = []  # None stands for text whose encoding is unknown.
    if dataset:
        candidates.append(None if iptc.guessed_texts((2, dataset)) else iptc.texts((2, dataset)))
    for tag in tags:
        text = exif_text(blocks.exif, tag, iptc, blocks.is_big_endian)
        candidates.append(None if text is None else [text] if text else [])
    if texts := next(filter(None, candidates), None):
        packet.put(name, kind, texts)
    return bool(texts) or None not in candidates


def _remove_copies_of_exif(packet: Packet, blocks: Blocks) -> None:
    """Remove XMP's copies of EXIF tags, which may be stale. Tools then take the values from EXIF."""
    had_orientation = packet.has("tiff:Orientation")
    for name in packet.properties():
        if name.startswith(_EXIF_NAMESPACES):
            local_name = name.rpartition("}")[2]
            tag = _TAG_BY_NAME.get(local_name)
            is_in_exif = tag in blocks.exif and tag not in (*_KEPT_TAGS, *_KEPT_TAGS_OF_DATES)
            if is_in_exif or (ExifTags.GPS.GPSLatitude in blocks.gps and local_name.startswith("GPS")):
                packet.clear(name)
    # Pillow shows XMP's orientation as EXIF's where EXIF has none, so this one must be put back.
    if had_orientation and (orientation := blocks.exif.get(_Tag.Orientation)) in range(1, 9):
        packet.put("tiff:Orientation", "", [str(orientation)])


def _correct_dates(packet: Packet, exif: Mapping[int, Any], iptc: Iptc) -> None:
    """Replace XMP's dates where EXIF contradicts them, and add a date that only IPTC has."""
    has_original = dates.date_in_exif(exif, dates.ORIGINAL) or dates.date_in_xmp(packet, dates.ORIGINAL)
    if not has_original and (in_iptc := dates.date_in_iptc(iptc, dates.ORIGINAL)):
        packet.put("photoshop:DateCreated", "", [in_iptc])
    kinds = [fields for fields in (dates.ORIGINAL, dates.DIGITISED) if dates.date_in_exif(exif, fields)]
    for fields in kinds:
        right = {dates.date_in_exif(exif, fields)}
        stale = [name for name in fields.xmp if set(map(dates.parse_date, packet.items(name))) - right]
        # Immich takes any one date in a sidecar over all those in the image, so the photo's must be there.
        if fields is kinds[0] and not packet.items(fields.xmp[0]) and _dates_in(packet) - right:
            stale.append(fields.xmp[0])
        for name in stale:
            packet.put(name, "", [_as_xmp_date(exif, fields)])


def _dates_in(packet: Packet) -> set[str]:
    """Every date in the packet that a tool might take for the photo's."""
    found = {
        dates.parse_date(text)
        for name, texts in packet.properties().items()
        if re.search("Date|TimeStamp", name.rpartition("}")[2]) and not name.endswith(_DATES_OF_EDITS)
        for text in texts
    }
    return found - {""}


def _as_xmp_date(exif: Mapping[int, Any], fields: dates.DateFields) -> str:
    """An EXIF date in XMP's form, with the fraction of a second and the time zone if EXIF has them."""
    written = dates.date_in_exif(exif, fields)
    if "T" in written:
        if fraction := re.match("[0-9]+", str(exif.get(fields.exif_fraction, ""))):
            written += f".{fraction[0]}"
        if offset := re.match("[-+][0-9]{2}:[0-9]{2}", str(exif.get(fields.exif_offset, ""))):
            written += offset[0]
    return written
