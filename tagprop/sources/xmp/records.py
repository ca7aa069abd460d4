"""How an export marks what it has added to a sidecar, so that none of it is read as the owner's keywords."""

import json
from collections.abc import Iterable, Sequence
from enum import StrEnum

from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet, clean

BRANCH = "TagProp"  # The top level of every proposal.
MACHINE_BRANCHES = ("darktable", "auto")  # The top levels of other programs' automatic keywords.
FIELDS = (FLAT, LIGHTROOM, DIGIKAM)
SEPARATORS = {LIGHTROOM: "|", DIGIKAM: "/"}
EMPTIED = [""]  # The entry of `Record.DELETED` that says that the owner has deleted the last keyword.


class Record(StrEnum):
    """Our own XMP properties. docs/reference/sidecars.md says why each is needed."""

    PROPOSED = "tagprop:Proposed"  # The names of all levels under our branch.
    CARRIED = "tagprop:Carried"  # Keywords that we copied from the image into the sidecar.
    MIRRORED = "tagprop:Mirrored"  # The field and text of keywords that we copied into an empty field.
    ACCEPTED = "tagprop:Accepted"  # Accepted tags, which we wrote as plain keywords.
    DELETED = "tagprop:Deleted"  # Carried keywords and faces' names that the owner has deleted.
    SEEDED = "tagprop:Seeded"  # The name and digest of other properties that we copied from the image.
    WRITTEN = "tagprop:Written"  # The revision and levels of each proposal and accepted tag.
    ANSWERED = "tagprop:Answered"  # The same, of proposals that the owner has accepted or deleted.
    FACES = "tagprop:Faces"  # The name and area of each region that we wrote for a confirmed face.
    DROPPED = "tagprop:Dropped"  # The same, of keywords that a tool has left out, perhaps unread.


def is_proposal(text: str) -> bool:
    return text.casefold().startswith((f"{BRANCH}|".casefold(), f"{BRANCH}/".casefold()))


def is_machine_keyword(text: str, field: str) -> bool:
    return text.startswith(tuple(branch + SEPARATORS.get(field, "|") for branch in MACHINE_BRANCHES))


def levels_in(text: str, field: str) -> list[str]:
    return text.split(SEPARATORS[field]) if field in SEPARATORS else [text]


def item_text(keyword: Sequence[str], field: str) -> str:
    """A keyword as an item of a field, or "" if it would read back from that field as another keyword."""
    if field == LIGHTROOM and keyword[0] != BRANCH and any("|" in level for level in keyword):
        return ""
    return clean(SEPARATORS[field].join(keyword) if field in SEPARATORS else keyword[-1])


def append(packet: Packet, name: str, entries: Iterable[Sequence[str]]) -> None:
    packet.add(name, [json.dumps(entry, ensure_ascii=False) for entry in entries])


def read(packet: Packet, name: str) -> list[list[str]]:
    """The entries of a record, each stored as a JSON list of texts. Malformed entries are skipped."""
    entries = []
    for item in packet.items(name):
        try:
            parts = json.loads(item)
        except (ValueError, RecursionError):
            continue
        if isinstance(parts, list) and parts and all(isinstance(part, str) for part in parts):
            entries.append(parts)
    return entries
