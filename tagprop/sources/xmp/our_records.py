"""What an export puts into a sidecar, and the records by which it is told from the owner's."""

import json
from collections.abc import Iterable, Sequence

from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet, clean

BRANCH = "TagProp"
MACHINE_BRANCHES = ("darktable", "auto")
SEPARATORS = {LIGHTROOM: "|", DIGIKAM: "/"}

# What an export notes in a sidecar. docs/sidecars.md describes each.
PROPOSED, CARRIED, MIRRORED = "tagprop:Proposed", "tagprop:Carried", "tagprop:Mirrored"
ACCEPTED, DELETED, SEEDED = "tagprop:Accepted", "tagprop:Deleted", "tagprop:Seeded"
WRITTEN, ANSWERED, DROPPED = "tagprop:Written", "tagprop:Answered", "tagprop:Dropped"
RECORDS = (PROPOSED, CARRIED, MIRRORED, ACCEPTED, DELETED, SEEDED, WRITTEN, ANSWERED, DROPPED)
EMPTIED = [""]  # Among the deleted, for a sidecar that has no keyword left.
FIELDS = (FLAT, LIGHTROOM, DIGIKAM)


def is_proposal(text: str) -> bool:
    return text.casefold().startswith((f"{BRANCH}|".casefold(), f"{BRANCH}/".casefold()))


def is_machines(text: str, field: str) -> bool:
    return text.startswith(tuple(branch + SEPARATORS.get(field, "|") for branch in MACHINE_BRANCHES))


def written(keyword: Sequence[str], field: str) -> str:
    """Empty where the field cannot hold the keyword: it would read back as another."""
    if field == LIGHTROOM and keyword[0] != BRANCH and any("|" in part for part in keyword):
        return ""
    return clean(SEPARATORS[field].join(keyword) if field in SEPARATORS else keyword[-1])


def record(packet: Packet, name: str, entries: Iterable[Sequence[str]]) -> None:
    packet.add(name, [json.dumps(entry, ensure_ascii=False) for entry in entries])


def recorded(packet: Packet, name: str) -> list[list[str]]:
    """The items of one of our records, each a JSON list of texts. Spoilt ones are passed over."""
    found = []
    for item in packet.items(name):
        try:
            parts = json.loads(item)
        except (ValueError, RecursionError):
            continue
        if isinstance(parts, list) and parts and all(isinstance(part, str) for part in parts):
            found.append(parts)
    return found


def split_off(packet: Packet) -> list[str]:
    """What darktable has made of the parts after a comma, in the proposals that release 0.1.0 wrote."""
    with_commas = [name.split(",") for name in packet.items(PROPOSED) if "," in name]
    texts = packet.items(LIGHTROOM) if with_commas else []
    cut_at = {text.rpartition("|")[2].strip() for text in texts if is_proposal(text)}
    rests = {part.strip() for first, *others in with_commas if first.strip() in cut_at for part in others}
    return [text for text in texts if text.partition("|")[0].strip() in rests]
