"""An owner's keywords, from one source: an image's own metadata, or a sidecar.

A keyword is its path through a hierarchy, and its tag is the leaf. Our proposals, and other programs'
bookkeeping, are told apart from the owner's keywords here.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tagprop.collection import other_fields
from tagprop.collection.deletions import deletions_in, writer_of
from tagprop.collection.hierarchy import fullest_forms
from tagprop.collection.our_records import (
    ACCEPTED,
    BRANCH,
    CARRIED,
    DELETED,
    EMPTIED,
    FIELDS,
    MACHINE_BRANCHES,
    MIRRORED,
    PROPOSED,
    SEPARATORS,
    is_machines,
    is_proposal,
    recorded,
    split_off,
)
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import DIGIKAM, FLAT, LIGHTROOM, Packet

Keyword = list[str]

GUESSED_ENCODING, FIELDS_DISAGREE = "encoding", "fields"  # Doubts.
_VERSION = 4  # Raise it when the same file would give other keywords. Stores then read them all again.
# Of the fields of `Keywords`, in a catalog.
_STORED_NAMES = (
    "own",
    "machine",
    "carried",
    "problem",
    "doubts",
    "emptied",
    "edited",
    "people",
    "taken",
    "digitised",
)


class Rules(NamedTuple):
    """The settings that a file's keywords depend on."""

    encoding: str = "utf-8"
    tool: str | None = None

    @property
    def key(self) -> str:
        return f"{_VERSION} {self.encoding} {self.tool or ''}"


@dataclass
class Keywords:
    owned: list[Keyword] = field(default_factory=list)
    machine: list[Keyword] = field(default_factory=list)
    carried: list[Keyword] = field(default_factory=list)  # Copied from the image by an export.
    problem: str = ""
    doubts: list[str] = field(default_factory=list)
    is_emptied: bool = False  # It has none, and says so: the owner has deleted the last.
    edited: str = ""  # Its `xmp:MetadataDate`.
    has_only_people: bool = False  # To name a face says nothing of the photo's other keywords.
    taken: str = ""  # When the photo was taken, by this file, as `2019-06-03T14:05:09`.
    digitised: str = ""  # When the image file was made, by a sidecar. It counts where the image has no date.

    @property
    def has_a_say(self) -> bool:
        return (bool(self.owned) and not self.has_only_people) or self.is_emptied

    def to_text(self) -> str:
        filled = {
            name: value for name, value in zip(_STORED_NAMES, vars(self).values(), strict=True) if value
        }
        return json.dumps(filled) if filled else ""

    @classmethod
    def from_text(cls, text: str) -> "Keywords":
        stored = json.loads(text) if text else {}
        return cls(**{_FIELD_NAMES[name]: value for name, value in stored.items()})


_FIELD_NAMES = dict(zip(_STORED_NAMES, vars(Keywords()), strict=True))


def _leaf_key(keyword: Keyword) -> str:
    """A flat keyword may be a whole path."""
    return tag_key(keyword[-1].rpartition("|")[2])


def leaves(keywords: Iterable[Keyword]) -> set[str]:
    return {tag_key(keyword[-1]) for keyword in keywords}


def without(keywords: Iterable[Keyword], others: Iterable[Keyword]) -> list[Keyword]:
    unwanted = set(map(_leaf_key, others))
    return [keyword for keyword in keywords if _leaf_key(keyword) not in unwanted]


def read_keywords(
    packet: Packet, *fallbacks: Sequence[str], tool: str | None = None, is_sidecar: bool = True
) -> Keywords:
    """Those of the XMP fields. Where they have none, those of the first flat list that has any."""
    flat, tree = _usual_fields(packet)
    proposals = [keyword for keyword in tree if tag_key(keyword[0]) == tag_key(BRANCH)]
    machine = [keyword for keyword in tree if len(keyword) > 1 and keyword[0] in MACHINE_BRANCHES]
    owned = [keyword for keyword in tree if keyword not in proposals and keyword not in machine]

    # Photo tools copy a hierarchy's leaves, and often all its levels, into the flat fields.
    noted = packet.items(PROPOSED)
    copies = {
        tag_key(part) for keyword in proposals for part in ([keyword[0], keyword[-1]] if noted else keyword)
    }
    copies |= {tag_key(part) for text in split_off(packet) for part in text.split("|")}
    copies |= {tag_key(text) for text in noted} | {tag_key(part) for keyword in machine for part in keyword}
    copies -= {tag_key(part) for keyword in owned for part in keyword}
    for texts_of_field in (flat, *fallbacks):
        for text in filter(None, map(str.strip, texts_of_field)):
            if is_machines(text, FLAT):
                machine.append(_split(text, "|"))
            elif tag_key(text) not in copies and not is_proposal(text):
                owned.append([text])
        if owned:
            break
    has_empty_list = any(packet.has(name) and not packet.items(name) for name in FIELDS)
    is_whole, accepted = has_empty_list or (is_sidecar and speaks_for_all(packet)), recorded(packet, ACCEPTED)
    deletions, left_out = deletions_in(packet, tool), recorded(packet, DELETED)
    others = without(_other_hierarchies(packet), left_out)
    owned = _with_places(owned, others) if is_whole or without(owned, accepted) else owned + others
    owned = other_fields.without_face_marks(packet, owned)
    owned, deleted = _less(owned, deletions.keys), deletions.keys | leaves(left_out)
    people = [[name] for name in other_fields.people(packet) if tag_key(name) not in deleted]
    has_deletions = deletions.keys or EMPTIED in left_out or (left_out and packet.has(CARRIED))
    is_emptied = not without(owned, accepted) and bool(is_whole or has_deletions)
    return Keywords(
        once_each(owned + people),
        once_each(machine),
        recorded(packet, CARRIED),
        doubts=[FIELDS_DISAGREE] * deletions.is_guess,
        is_emptied=is_emptied,
        edited="".join(packet.items("xmp:MetadataDate")[:1]) if owned or is_emptied else "",
        has_only_people=bool(people) and not (owned or is_emptied),
    )


def speaks_for_all(sidecar: Packet) -> bool:
    """These tools write all that they know of a photo, so a field that their sidecar lacks is empty."""
    return writer_of(sidecar) in ("lightroom", "darktable", "digikam")


def _usual_fields(packet: Packet) -> tuple[list[str], list[Keyword]]:
    """The flat field's items, and the keywords of the hierarchical two, less our copies there."""
    ours = {*map(tuple, recorded(packet, MIRRORED)), *((LIGHTROOM, text) for text in split_off(packet))}
    texts = {
        name: [text for text in packet.items(name) if (name, text) not in ours or is_machines(text, name)]
        for name in SEPARATORS
    }
    flat = packet.items(FLAT)
    if writer_of(packet) == "darktable":  # It lists every level there, as if each were a keyword.
        paths_of_tags = [text.split("|") for text in packet.items(LIGHTROOM)]
        above = {level for path in paths_of_tags for level in path[:-1]} - {
            path[-1] for path in paths_of_tags
        }
        flat = [text for text in flat if text not in above]
    tree = [_split(text, "|") for text in texts[LIGHTROOM]]
    # digiKam cannot tell "AC/DC" from a hierarchy, but the other fields can.
    known = {"/".join(keyword) for keyword in tree} | set(flat)
    tree += [_split(text, "/", flat) for text in texts[DIGIKAM] if text not in known or is_proposal(text)]
    tree += [[text] for text in texts[DIGIKAM] if text in flat and not is_proposal(text)]
    # Windows writes whole paths into the flat field, and into one of its own.
    paths = {text for name in other_fields.WINDOWS_FIELDS for text in packet.items(name) if "/" in text}
    paths.difference_update(texts[DIGIKAM])
    tree += [_split(text, "/") for text in flat if text in paths]
    flat = [text for text in flat if text not in paths]
    return flat, list(filter(None, tree))


def _other_hierarchies(packet: Packet) -> list[Keyword]:
    return [
        keyword
        for keyword in other_fields.other_hierarchies(packet)
        if tag_key(keyword[0]) != tag_key(BRANCH) and not (keyword[1:] and keyword[0] in MACHINE_BRANCHES)
    ]


def _with_places(owned: list[Keyword], others: list[Keyword]) -> list[Keyword]:
    """Most tools leave other programs' fields as they were. So those only give a keyword its place."""
    unplaced = leaves(without(owned, [keyword for keyword in owned if keyword[1:]])) if others else set()
    return owned + [keyword for keyword in others if tag_key(keyword[-1]) in unplaced]


def _less(owned: list[Keyword], deleted: set[str]) -> list[Keyword]:
    """The levels above a deleted keyword go with it, where they are only a tool's copies."""
    kept = [keyword for keyword in owned if tag_key(keyword[-1]) not in deleted]
    above = {tag_key(level) for keyword in owned if keyword not in kept for level in keyword[:-1]}
    above -= {tag_key(level) for keyword in kept for level in keyword[:-1]}
    return [keyword for keyword in kept if keyword[1:] or tag_key(keyword[0]) not in above]


def once_each(keywords: Iterable[Keyword]) -> list[Keyword]:
    """Each keyword in its fullest form. Two branches that end in the same leaf are both kept."""
    by_leaf: dict[str, list[Keyword]] = {}
    for keyword in keywords:
        by_leaf.setdefault(tag_key(keyword[-1]), []).append(keyword)
    return [
        forms[position]
        for forms in by_leaf.values()
        for position in (sorted(set(fullest_forms(forms))) if len(forms) > 1 else [0])
    ]


def _split(text: str, separator: str, whole_leaves: Sequence[str] = ()) -> Keyword:
    leaf = max((leaf for leaf in whole_leaves if text.endswith(separator + leaf)), key=len, default="")
    return [part.strip() for part in [*text.removesuffix(leaf).split(separator), leaf] if part.strip()]


def combine(embedded: Keywords, sidecar: Keywords) -> list[Keyword]:
    """A sidecar's keywords replace the image's, unless we carried them over: then edits to either count."""
    if not sidecar.carried:
        return sidecar.owned if sidecar.has_a_say else once_each(embedded.owned + sidecar.owned)
    deleted = without(sidecar.carried, sidecar.owned)
    return once_each(without(sidecar.owned, sidecar.carried) + without(embedded.owned, deleted))
