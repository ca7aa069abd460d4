"""The keywords and facts in what `exiftool -json` prints of one photo. osxphotos writes such sidecars too."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from tagprop.sources.metadata.dates import first_date, parse_date
from tagprop.sources.metadata.facts import facts_of
from tagprop.sources.xmp.keywords import Keywords, read_keywords
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet, clean

_XMP_FIELDS = {
    FLAT: "Subject",
    LIGHTROOM: "HierarchicalSubject",
    DIGIKAM: "TagsList",
    "Iptc4xmpExt:PersonInImage": "PersonInImage",
}
_MAX_DEPTH = 6  # A region's name lies that deep under the options `-g`, `-l` and `-struct`.
_MISSING = "-"  # What the option `-f` prints for a field that a photo lacks.


def is_from_exiftool(document: dict[str, Any]) -> bool:
    return "SourceFile" in document or any(":" in name for name in document)


def keywords_in(document: dict[str, Any]) -> Keywords:
    """Put the fields into an XMP packet and read that, which sets proposals and machine keywords apart."""
    fields: dict[str, list[str]] = defaultdict(list)
    for name, text in _texts(document):
        fields[name].append(text)
    # The names of regions are those of people only where no region is of another type, such as `Focus`.
    if set(fields["RegionType"]) <= {"Face", "Pet"}:
        fields["PersonInImage"] += fields["RegionName"]
    fields["PersonInImage"] += fields["RegionPersonDisplayName"]
    packet = Packet()
    for xmp_name, name in _XMP_FIELDS.items():
        packet.add(xmp_name, fields[name])
    of_windows = [item for text in fields["XPKeywords"] for item in text.split(";")]
    keywords = read_keywords(Packet(packet.to_bytes()), fields["Keywords"], of_windows, is_sidecar=False)
    keywords.taken = first_date(map(parse_date, fields["DateTimeOriginal"] + fields["CreateDate"]))
    keywords.facts = facts_of({name: texts[0] for name, texts in fields.items() if texts})
    return keywords


def _texts(value: Any, name: str = "", depth: int = 0) -> Iterator[tuple[str, str]]:
    """Yield each text or number in a JSON value with its field's name, less any group like `XMP-dc:`."""
    if isinstance(value, dict) and depth < _MAX_DEPTH:
        for key, member in value.items():
            yield from _texts(member, _member_name(name, key.rpartition(":")[2]), depth + 1)
    elif isinstance(value, list) and depth < _MAX_DEPTH:
        for item in value:
            yield from _texts(item, name, depth + 1)
    elif isinstance(value, str | int | float) and (text := clean(str(value))) not in ("", _MISSING):
        yield name, text


def _member_name(parent: str, member: str) -> str:
    """The flat name that ExifTool prints for a member of a structure, when it runs without `-struct`."""
    if member == "val":  # The options `-l` and `-D` wrap each value in an object.
        return parent
    return f"Region{member}" if parent in ("RegionList", "Regions") else member
