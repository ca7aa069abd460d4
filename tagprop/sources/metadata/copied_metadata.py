"""A tool that finds a sidecar takes it for all of a photo's metadata. So ours begin with the image's own.

A copy stays ours until a tool changes it. Until then it follows the image, and an undo can take it away.
"""

import hashlib
import json
from collections.abc import Iterable

from tagprop.sources.metadata.dates import DIGITISED, ORIGINAL
from tagprop.sources.xmp.other_fields import JOINED_FIELDS
from tagprop.sources.xmp.our_records import DELETED, FIELDS, RECORDS, SEEDED, record, recorded
from tagprop.sources.xmp.packets import TOOLKIT, Packet, qualified

# The keywords are carried by other rules. The rest is bulk, or a recipe that the pixels have had already.
_NOT_COPIED = (
    *FIELDS,
    *JOINED_FIELDS,
    "tagprop:",
    "darktable:",
    "xmpNote:",
    "xmp:Thumbnails",
    "photoshop:DocumentAncestors",
)
_COPIED_ALL_THE_SAME = ("darktable:colorlabels",)
_DATES_TAKEN = set(map(qualified, ORIGINAL.xmp))
_DATES = _DATES_TAKEN.union(map(qualified, DIGITISED.xmp))
_MAX_LETTERS = 65_536  # Phones keep depth maps and whole pictures in properties.


def seed(packet: Packet, embedded: Packet) -> None:
    """Bring the copies up to date, in a sidecar that we began. The owner's changes and removals stand."""
    if packet.toolkit != TOOLKIT and not packet.has(SEEDED):
        return
    present, wanted = packet.properties(), _worth_copying(embedded)
    digests = {entry[0]: entry[-1] for entry in recorded(packet, SEEDED)}
    untouched = untouched_copies(packet)
    # A date that we added beside one of the owner's might be the one that a tool shows.
    not_added = _DATES if _DATES.intersection(present) - untouched else set()
    for name in sorted({*wanted, *untouched}):
        if name in untouched and wanted.get(name) != present[name]:
            packet.clear(name)
            del digests[name], present[name]
        if name in wanted and name not in present and name not in digests and name not in not_added:
            packet.copy_from(embedded, name)
            digests[name] = _digest(wanted[name])
    packet.clear(SEEDED)
    record(packet, SEEDED, sorted(digests.items()))


def release(packet: Packet) -> None:
    """Take the copies out, if that leaves nothing. Where the sidecar must stay, they become the owner's."""
    if packet.has(SEEDED) and not is_edited(packet) and not any(map(packet.has, FIELDS)):
        for name in (*untouched_copies(packet), DELETED):
            packet.clear(name)
    packet.clear(SEEDED)


def is_edited(packet: Packet) -> bool:
    """Whether anyone else has written a sidecar that we began, its keywords aside."""
    has_all = len(untouched_copies(packet)) == len(recorded(packet, SEEDED))
    return packet.has(SEEDED) and not (packet.toolkit == TOOLKIT and has_all and not _of_the_owner(packet))


def overlaid(embedded: Packet, sidecars: Iterable[Packet]) -> Packet:
    """`embedded`, with what the owner has put into other sidecars in the place of its own."""
    for sidecar in sidecars:
        names = _of_the_owner(sidecar)
        for name in _DATES if _DATES_TAKEN.intersection(names) else ():  # The owner has corrected the date.
            embedded.clear(name)
        for name in names:
            embedded.clear(name)
            embedded.copy_from(sidecar, name)
    return embedded


def _of_the_owner(packet: Packet) -> list[str]:
    others = untouched_copies(packet).union(map(qualified, (*RECORDS, *FIELDS)))
    return [name for name in packet.properties() if name.startswith("{") and name not in others]


def untouched_copies(packet: Packet) -> set[str]:
    """The qualified names of the properties that we copied from the image, and that no one has changed."""
    if not packet.has(SEEDED):
        return set()
    present = packet.properties()
    entries = recorded(packet, SEEDED)
    return {name for name, *digest in entries if name in present and [_digest(present[name])] == digest}


def _worth_copying(embedded: Packet) -> dict[str, list[str]]:
    is_developed = embedded.items("crs:AlreadyApplied") == ["True"]
    unwanted = tuple(map(qualified, (*_NOT_COPIED, *["crs:"] * is_developed)))
    return {
        name: texts
        for name, texts in embedded.properties().items()
        if name.startswith("{")
        and (not name.startswith(unwanted) or name in map(qualified, _COPIED_ALL_THE_SAME))
        and max(map(len, texts), default=0) <= _MAX_LETTERS
    }


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
