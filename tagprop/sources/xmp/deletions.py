"""Finding keywords that the owner has deleted, but that remain in fields which their tool never writes.

Lightroom and darktable write `dc:subject` and `lr:hierarchicalSubject`, and Immich only `digiKam:TagsList`.
This module looks at one packet. Other deletions show only against the last scan: see `keyword_edits`.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import records
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet
from tagprop.sources.xmp.records import FIELDS, SEPARATORS, Record

_MAX_SEPARATORS_IN_A_NAME = 8
# The fields that each tool maintains. If one is absent, the tool has no keywords for it.
FIELDS_OF_TOOL = {
    "lightroom": (FLAT, LIGHTROOM),
    "darktable": (FLAT, LIGHTROOM),
    "digikam": FIELDS,
    "immich": (DIGIKAM,),
}


class Deletions(NamedTuple):
    keys: set[str]  # The `tag_key` of each deleted keyword's leaf.
    fields_disagree: bool = False  # Whether a keyword was kept although one field lacks it.


class _OwnersItems:
    """The items of one field, without proposals, machine keywords and the texts in `ours`."""

    def __init__(self, packet: Packet, name: str, ours: Collection[str] = ()) -> None:
        texts = [text for text in packet.items(name) if text not in ours and not records.is_proposal(text)]
        self.texts = [text for text in texts if not records.is_machine_keyword(text, name)]
        self.leaves = {tag_key(records.levels_in(text, name)[-1]) for text in self.texts}
        self.endings = {key for text in self.texts for key in leaf_keys(text, name)}


def endings(text: str, separator: str) -> list[str]:
    """A path and its endings, longest first: `a/b/c`, `b/c` and `c`."""
    levels = text.rsplit(separator, _MAX_SEPARATORS_IN_A_NAME + 1)
    return [separator.join(levels[first:]) for first in range(len(levels))]


def leaf_keys(text: str, field: str) -> list[str]:
    """Every key that an item's leaf may have: the leaf of `Music/AC/DC` may be `DC` or `AC/DC`."""
    return list(map(tag_key, endings(text, SEPARATORS.get(field, "\0"))))


def last_writer(packet: Packet) -> str | None:
    """The tool that last wrote a packet, if its toolkit and properties show that."""
    if packet.toolkit.startswith("Adobe"):
        return "lightroom"
    if packet.toolkit.endswith("Exiv2"):
        if packet.has("darktable:xmp_version"):
            return "darktable"
        signs_of_digikam = ("digiKam:PickLabel", "digiKam:ColorLabel", "acdsee:categories")
        return "digikam" if any(map(packet.has, signs_of_digikam)) else None
    return "immich" if "ExifTool" in packet.toolkit else None


def deletions_in(packet: Packet, tool: str | None) -> Deletions:
    """The keywords that a packet shows to be deleted. `tool` is the setting `photo_tool`."""
    deleted, mirrored = deleted_copies(packet, tool), records.read(packet, Record.MIRRORED)
    we_filled_digikam = packet.has(Record.CARRIED) or any(entry[0] == DIGIKAM for entry in mirrored)
    if we_filled_digikam or not packet.has(DIGIKAM):
        return Deletions(deleted)
    keys, fields_disagree = _by_comparison(packet, tool, {entry[-1] for entry in mirrored})
    return Deletions(deleted | keys, fields_disagree)


def _by_comparison(packet: Packet, tool: str | None, mirrored: set[str]) -> Deletions:
    """Compare the fields: what the owner's tool lacks is deleted. With no tool named, nothing is."""
    flat, digikam = _OwnersItems(packet, FLAT), _OwnersItems(packet, DIGIKAM)
    lightroom = _OwnersItems(packet, LIGHTROOM, mirrored)
    accepted = {tag_key(keyword[-1]) for keyword in records.read(packet, Record.ACCEPTED)}
    # Tools copy the levels of every hierarchy, ours and their own too, into the flat field.
    paths = set(packet.items(LIGHTROOM)) - mirrored
    paths.update(packet.items(DIGIKAM), packet.items(Record.PROPOSED))
    levels = set(map(tag_key, re.split("[|/]", "|".join(paths))))
    plain = flat.leaves - lightroom.endings - digikam.endings - levels
    not_in_digikam = (lightroom.leaves | plain) - digikam.endings - accepted
    elsewhere = _OwnersItems(packet, LIGHTROOM).leaves | flat.leaves
    only_in_digikam = {
        tag_key(text.rpartition("/")[2])
        for text in digikam.texts
        if elsewhere.isdisjoint(leaf_keys(text, DIGIKAM))
    }
    has_other_fields = bool(flat.leaves - accepted or lightroom.leaves - accepted)
    if tool is None:
        has_only_ours = bool(packet.items(DIGIKAM)) and not digikam.leaves - accepted
        return Deletions(
            set(), has_other_fields and not has_only_ours and bool(not_in_digikam or only_in_digikam)
        )
    if DIGIKAM in FIELDS_OF_TOOL[tool]:
        return Deletions(not_in_digikam)
    return Deletions(only_in_digikam if has_other_fields or last_writer(packet) == tool else set())


def deleted_copies(packet: Packet, tool: str | None) -> set[str]:
    """The keys of the owner's keywords that an export copied into a field, and that are gone from it."""
    if not (packet.has(Record.CARRIED) or packet.has(Record.MIRRORED)):
        return set()
    copies = []  # Pairs of a field and a leaf.
    for entry in records.read(packet, Record.MIRRORED):
        name, text = entry[0], entry[-1]
        if name in SEPARATORS and not records.is_machine_keyword(text, name):
            copies.append((name, records.levels_in(text, name)[-1]))
    left_out = set(map(tuple, records.read(packet, Record.DELETED)))
    for keyword in records.read(packet, Record.CARRIED):
        if tuple(keyword) not in left_out:
            copies += [(name, keyword[-1]) for name in FIELDS if records.item_text(keyword, name)]
    # A tool may lose a whole field that it does not know, so an absent field usually proves nothing.
    is_maintained = {FLAT: True, LIGHTROOM: False, DIGIKAM: (tool or last_writer(packet)) == "immich"}
    telling = [name for name in FIELDS if packet.has(name) or is_maintained[name]]
    present = {name: _OwnersItems(packet, name).endings for name in telling}
    return {tag_key(leaf) for name, leaf in copies if name in present and tag_key(leaf) not in present[name]}
