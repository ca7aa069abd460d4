"""Copying an image's caption, rating, dates and other metadata into a sidecar that an export creates.

A tool that finds a sidecar takes it for all of the photo's metadata, so ours must repeat the image's. A copy
follows the image, and an undo removes it, until a tool changes it. `Record.SEEDED` has each copy's digest.
"""

import hashlib
import json
from collections.abc import Iterable

from tagprop.sources.metadata.dates import DIGITISED, ORIGINAL
from tagprop.sources.xmp import records
from tagprop.sources.xmp.other_fields import JOINED_FIELDS
from tagprop.sources.xmp.packets import TOOLKIT, Packet, qualified
from tagprop.sources.xmp.records import FIELDS, Record

# `sidecar_edits` copies the keywords. The rest is bulk, or edit settings that a tool would apply twice.
_BULK = ("xmpNote:", "xmp:Thumbnails", "photoshop:DocumentAncestors")
_NOT_COPIED = (*FIELDS, *JOINED_FIELDS, "tagprop:", *_BULK, "darktable:")
_DATES_TAKEN = set(map(qualified, ORIGINAL.xmp))
_DATES = _DATES_TAKEN.union(map(qualified, DIGITISED.xmp))
_MAX_CHARACTERS = 65_536  # Phones keep depth maps and whole pictures in properties.


def update_copies(packet: Packet, embedded: Packet) -> None:
    """Bring the copies in a sidecar that we created up to date. The owner's changes and removals stay."""
    if packet.toolkit != TOOLKIT and not packet.has(Record.SEEDED):
        return
    present, wanted = packet.properties(), _worth_copying(embedded)
    digests = {entry[0]: entry[-1] for entry in records.read(packet, Record.SEEDED)}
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
    packet.clear(Record.SEEDED)
    records.append(packet, Record.SEEDED, sorted(digests.items()))


def remove_copies(packet: Packet) -> None:
    """Remove the copies if the sidecar holds nothing else. Otherwise they stay, and become the owner's."""
    if packet.has(Record.SEEDED) and not is_edited(packet) and not any(map(packet.has, FIELDS)):
        for name in (*untouched_copies(packet), Record.DELETED):
            packet.clear(name)
    packet.clear(Record.SEEDED)


def is_edited(packet: Packet) -> bool:
    """Whether another program has written a sidecar that we created. Changed keywords do not count."""
    has_all = len(untouched_copies(packet)) == len(records.read(packet, Record.SEEDED))
    return packet.has(Record.SEEDED) and not (
        packet.toolkit == TOOLKIT and has_all and not _owners_properties(packet)
    )


def with_owners_edits(embedded: Packet, sidecars: Iterable[Packet]) -> Packet:
    """Overwrite the properties of `embedded` with those that the owner has set in the sidecars."""
    for sidecar in sidecars:
        names = _owners_properties(sidecar)
        for name in _DATES if _DATES_TAKEN.intersection(names) else ():  # The owner has corrected the date.
            embedded.clear(name)
        for name in names:
            embedded.clear(name)
            embedded.copy_from(sidecar, name)
    return embedded


def _owners_properties(packet: Packet) -> list[str]:
    others = untouched_copies(packet).union(map(qualified, (*Record, *FIELDS)))
    return [name for name in packet.properties() if name.startswith("{") and name not in others]


def untouched_copies(packet: Packet) -> set[str]:
    """The qualified names of the properties that we copied from the image, and that no one has changed."""
    if not packet.has(Record.SEEDED):
        return set()
    present = packet.properties()
    entries = records.read(packet, Record.SEEDED)
    return {name for name, *digest in entries if name in present and [_digest(present[name])] == digest}


def _worth_copying(embedded: Packet) -> dict[str, list[str]]:
    unwanted = tuple(map(qualified, _NOT_COPIED))
    if embedded.items("crs:AlreadyApplied") == ["True"]:  # Lightroom's edits are in the pixels already.
        unwanted += (qualified("crs:"),)
    return {
        name: texts
        for name, texts in embedded.properties().items()
        if name.startswith("{")
        and (not name.startswith(unwanted) or name == qualified("darktable:colorlabels"))
        and max(map(len, texts), default=0) <= _MAX_CHARACTERS
    }


def _digest(texts: list[str]) -> str:
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]
