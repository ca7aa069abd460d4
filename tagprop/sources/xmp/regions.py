"""Named regions in XMP, as photo tools write them for faces, and the regions that an export adds.

A region's box is in fractions of the image as it is stored, before EXIF's orientation turns it upright.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from tagprop.model.boxes import Box
from tagprop.sources.xmp import records
from tagprop.sources.xmp.packets import Packet, append_element, clean, detach, member_of, qualified
from tagprop.sources.xmp.records import Record

_MWG, _MWG_NAME = "mwg-rs:Regions", "mwg-rs:Name"
# A region's name, and the member that says what kind of region it is.
_KINDS = {_MWG_NAME: "mwg-rs:Type", "acdsee-rs:Name": "acdsee-rs:Type", "MPReg:PersonDisplayName": ""}
_NAMED_KINDS = ("", "face", "pet")
_IPTC_BOUNDARY = "Iptc4xmpExt:RegionBoundary"
_ROUNDING = 0.01  # A tool that saves our region again rounds it to its own pixels.


class Region(NamedTuple):
    name: str
    box: Box | None
    is_someone: bool  # It is a face or a pet, so its name is a keyword.
    element: Any


def owners_regions(packet: Packet) -> list[Region]:
    """All named regions but those that an export added."""
    ours = _recorded(packet)
    return [region for region in _regions(packet) if region.name and not _is_among(region, ours)]


def upright(box: Sequence[float], orientation: int) -> Box:
    """Turn a box as EXIF's orientation turns its image.

    >>> upright((0, 0, 0.25, 0.5), orientation=6)
    (0.5, 0, 1, 0.25)
    """
    x0, y0, x1, y1 = box
    if orientation in (5, 6, 7, 8):
        x0, y0, x1, y1 = y0, x0, y1, x1
    if orientation in (2, 3, 6, 7):
        x0, x1 = 1 - x1, 1 - x0
    if orientation in (3, 4, 7, 8):
        y0, y1 = 1 - y1, 1 - y0
    return x0, y0, x1, y1


def as_stored(box: Sequence[float], orientation: int) -> Box:
    """The inverse of `upright`."""
    return upright(box, {6: 8, 8: 6}.get(orientation, orientation))


def box_from(numbers: Iterable[object], is_centre: bool = False) -> Box | None:
    """A box from x and y of its corner or centre, its width and its height. None if those make no box."""
    try:
        left, top, across, down = (float(str(number).replace(",", ".")) for number in numbers)
    except ValueError:
        return None
    left, top = left - is_centre * across / 2, top - is_centre * down / 2
    x0, y0, x1, y1 = (round(min(max(side, 0), 1), 4) for side in (left, top, left + across, top + down))
    is_sound = math.isfinite(left + top + across + down) and max(across, down) < 1.5
    return (x0, y0, x1, y1) if is_sound and x0 < x1 and y0 < y1 else None


def remove_our_faces(packet: Packet) -> list[list[str]]:
    """Take out the faces that an export added. Gives the records of those that the owner has deleted."""
    ours = _recorded(packet)
    found = [region for region in _regions(packet) if _is_among(region, ours)]
    for region in found:
        item = next(node for node in (region.element, *region.element.iterancestors()) if _is_item(node))
        detach(item)
    if found and not packet.structures("mwg-rs:Area"):
        packet.clear(_MWG)
    names = {region.name for region in found}
    deleted = [entry for entry in records.read(packet, Record.FACES) if entry[0] not in names]
    packet.clear(Record.FACES)
    return deleted


def add_faces(
    packet: Packet, faces: Sequence[tuple[str, Box]], size: Sequence[int], deleted: Sequence[list[str]]
) -> None:
    """Add named faces as regions of the Metadata Working Group, unless the owner has, or has deleted, one."""
    wanted = {clean(name): box for name, box in faces}
    records.append(packet, Record.FACES, [entry for entry in deleted if entry[0] in wanted])
    taken = {region.name for region in _regions(packet)}.union(entry[0] for entry in deleted)
    for name, (x0, y0, x1, y1) in sorted(wanted.items()):
        if name not in taken and (bag := _region_list(packet, size)) is not None:
            area = {"x": (x0 + x1) / 2, "y": (y0 + y1) / 2, "w": x1 - x0, "h": y1 - y0}
            texts = {key: f"{number:.4f}" for key, number in area.items()}
            region = _structure(bag, "rdf:li", {_MWG_NAME: name, "mwg-rs:Type": "Face"})
            members = {f"stArea:{key}": text for key, text in texts.items()} | {"stArea:unit": "normalized"}
            _structure(region, "mwg-rs:Area", members)
            records.append(packet, Record.FACES, [[name, *texts.values()]])


def _regions(packet: Packet) -> Iterator[Region]:
    for name, kind in _KINDS.items():
        for element in packet.structures(name):
            is_someone = not kind or member_of(element, kind).casefold() in _NAMED_KINDS
            yield Region(member_of(element, name), _box_of(element), is_someone, element)
    for element in packet.structures(_IPTC_BOUNDARY):
        names = (text for name in element.iter(qualified("Iptc4xmpExt:Name")) for text in name.itertext())
        sides = (_within(element, f"Iptc4xmpExt:rb{side}") for side in "XYWH")
        box = box_from(sides) if _within(element, "Iptc4xmpExt:rbUnit") == "relative" else None
        yield Region(next(filter(None, map(str.strip, names)), ""), box, False, element)


def _box_of(element: Any) -> Box | None:
    if rectangle := member_of(element, "MPReg:Rectangle"):  # Some write their numbers with decimal commas.
        return box_from(rectangle.split(", " if ", " in rectangle else ","))
    for prefix in ("stArea", "acdsee-stArea"):
        if box := box_from((_within(element, f"{prefix}:{side}") for side in "xywh"), is_centre=True):
            return box
    return None


def _within(element: Any, member: str) -> str:
    """The first value of a member at any depth below an element."""
    return next(filter(None, (member_of(node, member) for node in element.iter("*"))), "")


def _recorded(packet: Packet) -> list[tuple[str, Box | None]]:
    entries = records.read(packet, Record.FACES)
    return [(name, box_from(area, is_centre=True)) for name, *area in entries]


def _is_among(region: Region, ours: Sequence[tuple[str, Box | None]]) -> bool:
    """A region that the owner has moved or renamed is theirs."""
    return any(
        name == region.name and box and region.box and math.dist(box, region.box) < _ROUNDING
        for name, box in ours
    )


def _is_item(node: Any) -> bool:
    return node.tag == qualified("rdf:li")


def _region_list(packet: Packet, size: Sequence[int]) -> Any:
    """The list that takes a new region, or None where the owner's regions have none."""
    if not packet.has(_MWG):
        regions = _structure(packet.first_description(), _MWG, {})
        if size:
            sides = {"stDim:w": str(size[0]), "stDim:h": str(size[1]), "stDim:unit": "pixel"}
            _structure(regions, "mwg-rs:AppliedToDimensions", sides)
        append_element(append_element(regions, "mwg-rs:RegionList"), "rdf:Bag")
    lists = (node.find(qualified("mwg-rs:RegionList")) for node in packet.structures("mwg-rs:RegionList"))
    return next((bag for found in lists if found is not None for bag in found.iterchildren("*")), None)


def _structure(parent: Any, name: str, members: dict[str, str]) -> Any:
    element = append_element(parent, name)
    element.set(qualified("rdf:parseType"), "Resource")
    for member, text in members.items():
        append_element(element, member).text = text
    return element
