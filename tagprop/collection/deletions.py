"""Keywords that the owner has deleted, in a tool that left them in the fields which it does not write.

Lightroom and darktable write `dc:subject` and `lr:hierarchicalSubject`, and Immich only `digiKam:TagsList`.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from tagprop.collection import our_records
from tagprop.collection.our_records import (
    ACCEPTED,
    CARRIED,
    DELETED,
    FIELDS,
    MIRRORED,
    PROPOSED,
    SEPARATORS,
    recorded,
)
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import DIGIKAM, FLAT, LIGHTROOM, Packet

_KEEP_TAGS_LIST = ("digikam", "immich")


class Deletions(NamedTuple):
    keys: set[str]  # Of the leaves.
    is_guess: bool = False  # Whether the fields disagree, and nothing says for certain which is the latest.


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
        self.endings = {ending for text in self.texts for ending in _endings(text, separator)}


def _endings(text: str, separator: str) -> list[str]:
    """What a path's leaf may be, as `AC/DC` may be one name."""
    return [tag_key(text.split(separator, n_above)[-1]) for n_above in range(text.count(separator) + 1)]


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
    keys, is_guess = _by_comparison(packet, tool, [entry[-1] for entry in mirrored])
    return Deletions(lost | keys, is_guess)


def _by_comparison(packet: Packet, tool: str | None, mirrored: list[str]) -> Deletions:
    flat, digikam = _Field(packet, FLAT), _Field(packet, DIGIKAM)
    lightroom, writer = _Field(packet, LIGHTROOM, mirrored), writer_of(packet)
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
        if elsewhere.isdisjoint(_endings(text, "/"))
    }
    has_other_fields = bool(flat.leaves - accepted or lightroom.leaves - accepted)
    if tool in _KEEP_TAGS_LIST:
        return Deletions(not_in_list)
    if writer in ("lightroom", "darktable") or (tool and has_other_fields):
        return Deletions(only_in_list, bool(only_in_list) and not tool)
    has_only_ours = packet.items(DIGIKAM) and not digikam.leaves - accepted
    if has_only_ours or not (has_other_fields and (not_in_list or only_in_list)):
        return Deletions(set())
    are_of_one_edit = lightroom.texts and lightroom.leaves <= flat.leaves and not plain
    if are_of_one_edit and (writer == "immich" or not only_in_list):
        return Deletions(not_in_list, bool(not_in_list))
    return Deletions(only_in_list if are_of_one_edit and not not_in_list else set(), True)


def lost_copies(packet: Packet, tool: str | None) -> set[str]:
    """What we wrote into a field, and is no longer there. Here nothing need be guessed."""
    if not (packet.has(CARRIED) or packet.has(MIRRORED)):
        return set()
    fields = {name: _Field(packet, name) for name in FIELDS}
    left_out = recorded(packet, DELETED)
    copies = [(entry[0], entry[-1]) for entry in recorded(packet, MIRRORED) if entry[0] in SEPARATORS]
    leaves = [
        (name, text.rpartition(SEPARATORS[name])[2])
        for name, text in copies
        if not our_records.is_machines(text, name)
    ]
    carried = [keyword for keyword in recorded(packet, CARRIED) if keyword not in left_out]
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
