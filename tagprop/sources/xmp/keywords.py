"""An owner's keywords, from one source: an image's own metadata, or a sidecar.

A keyword is its path through a hierarchy, and its tag is the leaf. Our proposals, and other programs'
bookkeeping, are told apart from the owner's keywords here.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from tagprop.sources.names.hierarchy import fullest_forms
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import other_fields
from tagprop.sources.xmp.deletions import FIELDS_OF_TOOL, deletions_in, endings, leaf_keys, writer_of
from tagprop.sources.xmp.our_records import (
    ACCEPTED,
    ANSWERED,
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
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet
from tagprop.sources.xmp.rejections import (
    ExportedKeyword,
    deleted_by_owner,
    dropped_by_tool,
    recorded_in_image,
    recorded_revisions,
)

Keyword = list[str]

# The doubts that reading a file may leave.
GUESSED_ENCODING, FIELDS_DISAGREE, FLAT_COPY, PROPOSALS_DROPPED = "encoding", "fields", "flat", "dropped"
_VERSION = 4  # Raise it when the same file would give other keywords. Stores then read them all again.
# The fields of `Keywords` that have another name in a catalog.
_STORED_NAMES = {"owned": "own", "is_emptied": "emptied", "has_only_people": "people"}
_FIELD_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}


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
    # The keys of the owner's keywords in each XMP field, for the next scan to compare with.
    fields: dict[str, list[str]] = field(default_factory=dict)
    # The keys of faces' names, and of all that we have proposed. Such keywords leave a photo untagged.
    faces: list[str] = field(default_factory=list)
    proposed: list[str] = field(default_factory=list)
    rejected: list[tuple[int, Sequence[str]]] = field(
        default_factory=list
    )  # As `rejections.ExportedKeyword`.

    @property
    def has_a_say(self) -> bool:
        return (bool(self.owned) and not self.has_only_people) or self.is_emptied

    @property
    def replaces_others(self) -> bool:
        """Whether they can stand for the photo's. Those that we carried over only edit the image's."""
        return self.has_a_say and not self.carried

    def to_text(self) -> str:
        filled = {_STORED_NAMES.get(name, name): value for name, value in vars(self).items() if value}
        return json.dumps(filled) if filled else ""

    @classmethod
    def from_text(cls, text: str) -> "Keywords":
        stored = json.loads(text) if text else {}
        return cls(**{_FIELD_NAMES.get(name, name): value for name, value in stored.items()})


def _leaf_key(keyword: Keyword) -> str:
    """A flat keyword may be a whole path."""
    return tag_key(keyword[-1].rpartition("|")[2])


def leaves(keywords: Iterable[Sequence[str]]) -> set[str]:
    return {tag_key(keyword[-1]) for keyword in keywords}


def without(keywords: Iterable[Keyword], others: Iterable[Keyword]) -> list[Keyword]:
    unwanted = set(map(_leaf_key, others))
    return [keyword for keyword in keywords if _leaf_key(keyword) not in unwanted]


def rejected_in(files: Iterable[Keywords], owned: Iterable[Keyword]) -> list[ExportedKeyword]:
    """What the owner has deleted of ours in a photo's files, given the keywords that the photo has.

    A proposal that left our branch to become one of those keywords was accepted, not rejected.
    """
    keys, deletions = leaves(owned), (ExportedKeyword(*entry) for file in files for entry in file.rejected)
    return [entry for entry in deletions if not (entry.is_proposal and tag_key(entry.keyword[-1]) in keys)]


def partial_keys(keywords: Sequence[Keyword], named: Collection[str]) -> set[str]:
    """The keys of the keywords that are `named`, and of a tool's copies of their levels."""
    partial = [keyword for keyword in keywords if tag_key(keyword[-1]) in named]
    return {tag_key(level) for keyword in partial for level in keyword} & leaves(keywords)


def read_keywords(
    packet: Packet, *fallbacks: Sequence[str], tool: str | None = None, is_sidecar: bool = True
) -> Keywords:
    """Those of the XMP fields. Where they have none, those of the first flat list that has any."""
    owned, machine, proposed, has_flat_copy = _by_origin(packet, fallbacks)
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
    answered = leaves(
        entry.keyword for entry in recorded_revisions(packet, ANSWERED) + recorded_in_image(packet)
    )
    doubts = {
        FIELDS_DISAGREE: deletions.fields_disagree,
        FLAT_COPY: has_flat_copy,
        PROPOSALS_DROPPED: bool(dropped_by_tool(packet)),
    }
    return Keywords(
        once_each(owned + people),
        once_each(machine),
        recorded(packet, CARRIED),
        doubts=[doubt for doubt, applies in doubts.items() if applies],
        is_emptied=is_emptied,
        edited="".join(packet.items("xmp:MetadataDate")[:1]) if owned or is_emptied else "",
        has_only_people=bool(people) and not (owned or is_emptied),
        fields=_keys_by_field(packet, without(owned, accepted)),
        faces=sorted(leaves(people)),
        proposed=sorted(proposed | answered | leaves(accepted)),
        rejected=list(deleted_by_owner(packet)),
    )


class _ByOrigin(NamedTuple):
    owned: list[Keyword]
    machine: list[Keyword]
    proposed: set[str]  # The keys of our proposals.
    has_flat_copy: bool  # Whether a flat keyword was passed over as a tool's copy of a proposal.


def _by_origin(packet: Packet, fallbacks: Sequence[Sequence[str]]) -> _ByOrigin:
    """Tell the owner's keywords from other programs' and from ours."""
    flat, tree = _usual_fields(packet)
    proposals, machine, owned = list[Keyword](), list[Keyword](), list[Keyword]()
    for keyword in tree:
        if tag_key(keyword[0]) == tag_key(BRANCH):
            proposals.append(keyword)
        else:
            (machine if keyword[1:] and keyword[0] in MACHINE_BRANCHES else owned).append(keyword)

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
    proposed = {*map(tag_key, noted), *leaves(proposals)} - {tag_key(BRANCH)}
    return _ByOrigin(owned, machine, proposed, not (proposed & copies).isdisjoint(map(tag_key, flat)))


def _keys_by_field(packet: Packet, owned: list[Keyword]) -> dict[str, list[str]]:
    """Our own copies are left out, so that no export passes for an edit of the owner's."""
    keys = leaves(without(owned, recorded(packet, CARRIED)))
    mirrored = set(map(tuple, recorded(packet, MIRRORED)))
    kept_up = FIELDS_OF_TOOL.get(writer_of(packet) or "", ())
    in_fields = {
        name: {
            key
            for text in packet.items(name)
            if (name, text) not in mirrored and not is_proposal(text)
            for key in leaf_keys(text, name)
        }
        for name in FIELDS
        if packet.has(name) or name in kept_up
    }
    # Keywords from IPTC or another program's field are in none of the three.
    if elsewhere := keys.difference(*in_fields.values()):
        in_fields["other"] = elsewhere
    return {name: sorted(keys & found) for name, found in in_fields.items()}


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
    in_flat = set(flat)
    known = {"/".join(keyword) for keyword in tree} | in_flat
    tree += [_split(text, "/", in_flat) for text in texts[DIGIKAM] if text not in known or is_proposal(text)]
    tree += [[text] for text in texts[DIGIKAM] if text in in_flat and not is_proposal(text)]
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
    gone = [keyword for keyword in owned if tag_key(keyword[-1]) in deleted]
    above = {tag_key(level) for keyword in gone for level in keyword[:-1]}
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


def _split(text: str, separator: str, whole_leaves: Collection[str] = ()) -> Keyword:
    leaf = next((ending for ending in endings(text, separator)[1:] if ending in whole_leaves), "")
    return [part.strip() for part in [*text.removesuffix(leaf).split(separator), leaf] if part.strip()]


def combine(embedded: Keywords, sidecar: Keywords) -> list[Keyword]:
    """A sidecar's keywords replace the image's, unless we carried them over: then edits to either count."""
    if not sidecar.carried:
        return sidecar.owned if sidecar.has_a_say else once_each(embedded.owned + sidecar.owned)
    deleted = without(sidecar.carried, sidecar.owned)
    return once_each(without(sidecar.owned, sidecar.carried) + without(embedded.owned, deleted))
