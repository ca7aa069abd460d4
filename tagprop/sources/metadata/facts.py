"""The facts that one file gives of a photo, besides its date: its position, camera, exposure and caption.

Each kind of file is first turned into *fields*, which are texts under ExifTool's names. `photo_facts.py`
chooses among a photo's files, and `store/catalog/facts.py` lists the facts.
"""

import math
import re
import unicodedata
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from PIL import ExifTags

from tagprop.sources.metadata.containers import Blocks
from tagprop.sources.metadata.exif import exif_text
from tagprop.sources.metadata.iptc import Iptc
from tagprop.sources.xmp.packets import Packet, clean, qualified
from tagprop.sources.xmp.regions import owners_regions, upright

Facts = dict[str, Any]  # As JSON. A fact that is missing has no entry.
Fields = Mapping[str, str]

MAX_LETTERS = 1000  # Of one fact.
MAX_REGIONS = 100  # Of one image.

_Tag, _Gps = ExifTags.Base, ExifTags.GPS
_EXIF_TEXTS = {
    "Make": (_Tag.Make,),
    "Model": (_Tag.Model,),
    "LensModel": (_Tag.LensModel,),
    "Title": (_Tag.XPTitle,),
    "Description": (_Tag.ImageDescription, _Tag.XPComment),
}
_EXIF_NUMBERS = {
    "ExposureTime": _Tag.ExposureTime,
    "FNumber": _Tag.FNumber,
    "ISO": _Tag.ISOSpeedRatings,
    "FocalLength": _Tag.FocalLength,
    "Flash": _Tag.Flash,
}
_GPS_TAGS = (_Gps.GPSLatitude, _Gps.GPSLatitudeRef, _Gps.GPSLongitude, _Gps.GPSLongitudeRef)
_IPTC = {"Title": 5, "Description": 120, "Location": 92, "City": 90, "State": 95, "Country": 101}
_XMP = {
    "GPSLatitude": ("exif:GPSLatitude",),
    "GPSLongitude": ("exif:GPSLongitude",),
    "Make": ("tiff:Make",),
    "Model": ("tiff:Model",),
    "LensModel": ("exifEX:LensModel", "aux:Lens"),
    "ExposureTime": ("exif:ExposureTime",),
    "FNumber": ("exif:FNumber",),
    "ISO": ("exif:ISOSpeedRatings", "exifEX:PhotographicSensitivity"),
    "FocalLength": ("exif:FocalLength",),
    "Title": ("dc:title", "photoshop:Headline"),
    "Description": ("dc:description",),
    "Location": ("Iptc4xmpCore:Location",),
    "City": ("photoshop:City",),
    "State": ("photoshop:State",),
    "Country": ("photoshop:Country",),
}
# What cameras and programs write where the owner has written nothing.
_STOCK_CAPTION = re.compile(r"(?i).*digital camera|sony dsc|dcim\W.*|default|created with gimp")
_NUMBER = r"[0-9]+(?:\.[0-9]*)?(?:e[-+]?[0-9]+)?"


def facts_of(fields: Fields) -> Facts:
    """Interpret one file's fields.

    >>> facts_of({"Make": "NIKON CORPORATION", "Model": "NIKON D300S", "ExposureTime": "1/160"})
    {'camera': 'NIKON D300S', 'exposure_time': 0.00625}
    """

    def text(*names: str) -> str:
        return clean(next(filter(None, map(fields.get, names)), "")[:MAX_LETTERS])

    make, model = text("Make").partition(" ")[0], text("Model")
    caption, flash = text("Description", "Caption-Abstract", "ImageDescription"), text("Flash").lower()
    facts = {
        "position": _position(fields),
        "camera": model if make.lower() in model.lower() else f"{make} {model}".strip(),
        "lens": text("LensModel", "Lens").strip("-"),
        "exposure_time": _positive_number(text("ExposureTime")),
        "aperture": _positive_number(text("FNumber")),
        "iso": _positive_number(text("ISO")),
        "focal_length": _positive_number(text("FocalLength")),
        "size": text("ImageSize"),
        "title": text("Title", "ObjectName"),
        "caption": "" if _STOCK_CAPTION.fullmatch(caption) else caption,
        "location": ", ".join(filter(None, map(text, ("Location", "City", "State", "Country")))),
    }
    known: Facts = {name: value for name, value in facts.items() if value}
    if flash:  # EXIF has a number whose lowest bit says that it fired, and ExifTool prints words.
        known["flash"] = flash[-1] in "13579" or "fired" in flash
    return known


def fields_in_image(blocks: Blocks, packet: Packet, iptc: Iptc) -> Fields:
    """EXIF has the last word on what the camera recorded, and XMP on what a person wrote."""
    of_exif = {name: _numbers_as_text(blocks.exif.get(tag)) for name, tag in _EXIF_NUMBERS.items()}
    for name, tags in _EXIF_TEXTS.items():
        of_exif[name] = next(filter(None, (exif_text(blocks.exif, tag, iptc) for tag in tags)), "")
    of_gps = {tag.name: _numbers_as_text(blocks.gps.get(tag)) for tag in _GPS_TAGS}
    of_iptc = {name: " ".join(iptc.texts((2, dataset))) for name, dataset in _IPTC.items()}
    of_xmp = fields_in_xmp(packet)
    written = {name: text for name, text in of_xmp.items() if name in _IPTC}
    layers = of_xmp, of_exif, of_gps if _position(of_gps) else {}, of_iptc, written
    size = "x".join(map(str, sorted(blocks.size, reverse=True)))  # The same, however the camera was held.
    return {"ImageSize": size} | {name: text for layer in layers for name, text in layer.items() if text}


def fields_in_xmp(packet: Packet, ignored: Collection[str] = ()) -> Fields:
    """Read a packet's fields, except those whose qualified names are in `ignored`."""
    present = packet.names().difference(ignored)
    return {
        field: text
        for field, names in _XMP.items()
        for name in reversed(names)
        if qualified(name) in present
        for text in packet.items(name)[:1]
    }


def regions_in(packet: Packet, ignored: Collection[str] = ()) -> Facts:
    """The named regions, each as a name and a box on the image as it is stored."""
    if qualified("mwg-rs:Regions") in ignored:
        return {}
    regions = [[region.name[:MAX_LETTERS], *region.box] for region in owners_regions(packet) if region.box]
    return {"regions": regions[:MAX_REGIONS]} if regions else {}


def with_upright_boxes(facts: Facts, orientation: int) -> Facts:
    """Replace the `regions` by `boxes`, which are on the upright image."""
    boxes = [
        [name, *(round(side, 4) for side in upright(box, orientation))]
        for name, *box in facts.get("regions", ())
    ]
    others = {name: value for name, value in facts.items() if name not in ("regions", "orientation")}
    return others | {"boxes": boxes} if boxes else others


def parse_degrees(written: str) -> float | None:
    """Parse a latitude or a longitude, as EXIF, XMP, ExifTool or a spreadsheet writes it.

    >>> [parse_degrees(text) for text in ("-33.5", "33,5", "33,30.0S", "33 deg 30' 0\\" W", "north")]
    [-33.5, 33.5, -33.5, -33.5, None]
    """
    # Some cameras write seconds that they do not know as 0/0.
    text = unicodedata.normalize("NFKC", re.sub("deg|º| nan", " ", written.strip().lower()))
    text = re.sub("[\N{MINUS SIGN}\N{EN DASH}]", "-", text)
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", text)  # A spreadsheet's two other negative formats.
    if re.fullmatch(r"[-+]?[0-9]+,[0-9]+", text):
        text = text.replace(",", ".")
    parts = list(map(float, re.findall(_NUMBER, text)))
    letters = re.sub(rf"{_NUMBER}|[\W_]", "", text)
    if not 1 <= len(parts) <= 3 or not re.fullmatch("(n|s|e|w|north|south|east|west){0,2}", letters):
        return None
    is_negative = text.startswith("-") or letters.startswith(("s", "w"))
    return (-1 if is_negative else 1) * sum(part / 60**power for power, part in enumerate(parts))


def _position(fields: Fields) -> list[float] | None:
    """A receiver that has no fix writes 0, 0."""
    latitude, longitude = (
        parse_degrees(f"{fields.get(name, '')} {fields.get(f'{name}Ref', '')}")
        for name in ("GPSLatitude", "GPSLongitude")
    )
    if latitude is None or longitude is None or abs(latitude) > 90 or abs(longitude) > 180:
        return None
    return [round(latitude, 6), round(longitude, 6)] if latitude or longitude else None


def _positive_number(text: str) -> float | None:
    """The number at the start of a text such as `1/160` or `50.0 mm`."""
    found = re.match(f"({_NUMBER})(?:/({_NUMBER}))?", text)
    number = float(found[1]) / (float(found[2] or 1) or math.inf) if found else 0
    return number if 0 < number < math.inf else None


def _numbers_as_text(value: Any) -> str:
    """An EXIF value, which may be several numbers, or a letter. A fraction over 0 comes out as `nan`."""
    if isinstance(value, tuple):
        return " ".join(map(_numbers_as_text, value))
    if isinstance(value, str | int | bytes):
        return (value.decode("latin-1") if isinstance(value, bytes) else str(value)).strip("\0")
    with suppress(TypeError, ValueError):
        return str(float(value))
    return ""
