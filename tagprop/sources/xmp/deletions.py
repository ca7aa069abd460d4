"""The deletions that a packet shows by itself, where a tool left the keyword in fields that it never writes.

Lightroom and darktable write `dc:subject` and `lr:hierarchicalSubject`, and Immich only `digiKam:TagsList`.
All other deletions show only against the last scan: see `keyword_edits`.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import our_records
from tagprop.sources.xmp.our_records import (
    ACCEPTED,
    CARRIED,
    DELETED,
    FIELDS,
    MIRRORED,
    PROPOSED,
    SEPARATORS,
    recorded,
)
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet

_MAX_SEPARATORS_IN_A_NAME = 8
# The fields that each tool keeps up. Where one of them is absent, the tool found it empty.
FIELDS_OF_TOOL = {
    "lightroom": (FLAT, LIGHTROOM),
    "darktable": (FLAT, LIGHTROOM),
    "digikam": FIELDS,
    "immich": (DIGIKAM,),
}


class Deletions(NamedTuple):
    keys: set[str]  # Of the leaves.
    fields_disagree: bool = False  # A keyword is kept although a field lacks it.


class _Field:
    """The items of one field that may be the owner's."""

    def __init__(self, packet: Packet, name: str, ours: Collection[str] = ()) -> None:
        self.is_present, separator = packet.has(name), SEPARATORS.get(name, "\0")
        self.texts = [
            text
            for text in packet.items(name)
            if not (text in ours or our_records.is_proposal(text) or our_records.is_machines(text, name))
        ]
        self.leaves = {tag_key(text.split(separator)[-1]) for text in self.texts}
        self.endings = {key for text in self.texts for key in leaf_keys(text, name)}


def endings(text: str, separator: str) -> list[str]:
    """A path from each of its last levels on, longest first."""
    levels = text.rsplit(separator, _MAX_SEPARATORS_IN_A_NAME + 1)
    return [separator.join(levels[first:]) for first in range(len(levels))]


def leaf_keys(text: str, field: str) -> list[str]:
    """The keys that the leaf of a field's item may have, as `AC/DC` may be one name."""
    return list(map(tag_key, endings(text, SEPARATORS.get(field, "\0"))))


def writer_of(packet: Packet) -> str | None:
    """The tool that last wrote a packet, where that shows."""
    if packet.toolkit.startswith("Adobe"):
        return "lightroom"
    if packet.toolkit.endswith("Exiv2"):
        has_digikams = (
            packet.has("digiKam:PickLabel")
            or packet.has("digiKam:ColorLabel")
            or packet.has("acdsee:categories")
        )
        return "darktable" if packet.has("darktable:xmp_version") else "digikam" if has_digikams else None
    return "immich" if "ExifTool" in packet.toolkit else None


def deletions_in(packet: Packet, tool: str | None) -> Deletions:
    """`tool` is the one that the owner says they use."""
    lost, mirrored = lost_copies(packet, tool), recorded(packet, MIRRORED)
    is_our_list = packet.has(CARRIED) or any(entry[0] == DIGIKAM for entry in mirrored)
    if is_our_list or not packet.has(DIGIKAM):
        return Deletions(lost)
    keys, fields_disagree = _by_comparison(packet, tool, {entry[-1] for entry in mirrored})
    return Deletions(lost | keys, fields_disagree)


def _by_comparison(packet: Packet, tool: str | None, mirrored: set[str]) -> Deletions:
    """What the fields of the owner's tool lack is deleted. With no tool named, nothing is."""
    flat, digikam = _Field(packet, FLAT), _Field(packet, DIGIKAM)
    lightroom = _Field(packet, LIGHTROOM, mirrored)
    accepted = {tag_key(keyword[-1]) for keyword in recorded(packet, ACCEPTED)}
    # Tools copy the levels of every hierarchy, ours and their own too, into the flat field.
    paths = {*packet.items(LIGHTROOM)}.difference(mirrored).union(
        packet.items(DIGIKAM), packet.items(PROPOSED)
    )
    levels = set(map(tag_key, re.split("[|/]", "|".join(paths))))
    plain = flat.leaves - lightroom.endings - digikam.endings - levels
    not_in_list = (lightroom.leaves | plain) - digikam.endings - accepted
    elsewhere = _Field(packet, LIGHTROOM).leaves | flat.leaves
    only_in_list = {
        tag_key(text.rpartition("/")[2])
        for text in digikam.texts
        if elsewhere.isdisjoint(leaf_keys(text, DIGIKAM))
    }
    has_other_fields = bool(flat.leaves - accepted or lightroom.leaves - accepted)
    if tool is None:
        has_only_ours = bool(packet.items(DIGIKAM)) and not digikam.leaves - accepted
        return Deletions(set(), has_other_fields and not has_only_ours and bool(not_in_list or only_in_list))
    if DIGIKAM in FIELDS_OF_TOOL[tool]:
        return Deletions(not_in_list)
    return Deletions(only_in_list if has_other_fields or writer_of(packet) == tool else set())


def lost_copies(packet: Packet, tool: str | None) -> set[str]:
    """What we wrote into a field, and is no longer there."""
    if not (packet.has(CARRIED) or packet.has(MIRRORED)):
        return set()
    fields = {name: _Field(packet, name) for name in FIELDS}
    left_out = set(map(tuple, recorded(packet, DELETED)))
    copies = [(entry[0], entry[-1]) for entry in recorded(packet, MIRRORED) if entry[0] in SEPARATORS]
    leaves = [
        (name, text.rpartition(SEPARATORS[name])[2])
        for name, text in copies
        if not our_records.is_machines(text, name)
    ]
    carried = [keyword for keyword in recorded(packet, CARRIED) if tuple(keyword) not in left_out]
    leaves += [
        (name, keyword[-1]) for keyword in carried for name in FIELDS if our_records.written(keyword, name)
    ]
    # A tool may drop a whole field that it does not know.
    is_kept_up = {FLAT: True, LIGHTROOM: False, DIGIKAM: (tool or writer_of(packet)) == "immich"}
    return {
        tag_key(leaf)
        for name, leaf in leaves
        if tag_key(leaf) not in fields[name].endings and (fields[name].is_present or is_kept_up[name])
    }
