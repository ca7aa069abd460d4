"""Reading the keywords of one file, which is an image or a sidecar, and combining lists of keywords.

A keyword is a list of levels, such as `["Places", "Paris"]`, and its last level, the leaf, names its tag. The
owner's keywords are told apart here from our proposals and from other programs' automatic keywords.
"""

import json
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tagprop.sources.names.hierarchy import fullest_forms
from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp import old_releases, other_fields, records, rejections
from tagprop.sources.xmp.deletions import FIELDS_OF_TOOL, deletions_in, endings, last_writer, leaf_keys
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, Packet
from tagprop.sources.xmp.records import (
    BRANCH,
    EMPTIED,
    FIELDS,
    MACHINE_BRANCHES,
    Record,
    is_proposal,
)
from tagprop.sources.xmp.rejections import ExportedKeyword

Keyword = list[str]

# The values of `Keywords.doubts`, which a run turns into notes for the owner.
GUESSED_ENCODING, FIELDS_DISAGREE, FLAT_COPY, PROPOSALS_DROPPED = "encoding", "fields", "flat", "dropped"
_VERSION = 6  # Raise it when a file would give other keywords or facts. Stores then read them all again.
# The attributes of `Keywords` that are stored under another name.
_STORED_NAMES = {"owned": "own", "is_emptied": "emptied", "has_only_people": "people"}
_FIELD_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}


class Rules(NamedTuple):
    """The settings that change how a file's keywords are read. `key` is their fingerprint in a store."""

    encoding: str = "utf-8"
    tool: str | None = None

    @property
    def key(self) -> str:
        return f"{_VERSION} {self.encoding} {self.tool or ''}"


@dataclass
class Keywords:
    """What one file says of a photo: its keywords by origin, its dates and its other facts."""

    owned: list[Keyword] = field(default_factory=list)  # The owner's own keywords.
    machine: list[Keyword] = field(default_factory=list)  # Other programs' automatic keywords.
    carried: list[Keyword] = field(default_factory=list)  # Copied from the image by an export.
    problem: str = ""  # Why the file, or its XMP, could not be read.
    doubts: list[str] = field(default_factory=list)
    is_emptied: bool = False  # The file says that it has no keywords: the owner has deleted the last.
    edited: str = ""  # When a tool last edited the file, from `xmp:MetadataDate`.
    has_only_people: bool = False  # `owned` has only faces' names, which say nothing of other keywords.
    taken: str = ""  # When the photo was taken, by this file, as `2019-06-03T14:05:09`.
    digitised: str = ""  # When the image file was made, by a sidecar. It counts where the image has no date.
    facts: dict[str, Any] = field(default_factory=dict)  # As `facts_of` gives them.
    # The keys of the owner's keywords in each XMP field, for the next scan to compare with.
    fields: dict[str, list[str]] = field(default_factory=dict)
    # The keys of faces' names, and of all our proposals. A photo with only such keywords counts as untagged.
    faces: list[str] = field(default_factory=list)
    proposed: list[str] = field(default_factory=list)
    rejected: list[tuple[int, Sequence[str]]] = field(default_factory=list)  # As `ExportedKeyword`.

    @property
    def is_decisive(self) -> bool:
        """Whether the file states the photo's keywords, even if only by saying that there are none."""
        return (bool(self.owned) and not self.has_only_people) or self.is_emptied

    @property
    def replaces_others(self) -> bool:
        """Whether the file overrules the image. Keywords that an export carried only edit the image's."""
        return self.is_decisive and not self.carried

    def to_text(self) -> str:
        """Serialise for the store, as JSON with only the attributes that are filled."""
        filled = {_STORED_NAMES.get(name, name): value for name, value in vars(self).items() if value}
        return json.dumps(filled) if filled else ""

    @classmethod
    def from_text(cls, text: str) -> "Keywords":
        stored = json.loads(text) if text else {}
        return cls(**{_FIELD_NAMES.get(name, name): value for name, value in stored.items()})


def _leaf_key(keyword: Keyword) -> str:
    """The key of a keyword's leaf, also where a flat keyword holds a whole path such as `a|b`."""
    return tag_key(keyword[-1].rpartition("|")[2])


def leaves(keywords: Iterable[Sequence[str]]) -> set[str]:
    """The `tag_key` of each keyword's leaf."""
    return {tag_key(keyword[-1]) for keyword in keywords}


def _level_keys(keywords: Iterable[Sequence[str]]) -> set[str]:
    return {tag_key(level) for keyword in keywords for level in keyword}


def without(keywords: Iterable[Keyword], others: Iterable[Keyword]) -> list[Keyword]:
    """The keywords whose leaves are not among those of `others`.

    >>> without([["Places", "Paris"], ["sea"]], [["paris"]])
    [['sea']]
    """
    unwanted = set(map(_leaf_key, others))
    return [keyword for keyword in keywords if _leaf_key(keyword) not in unwanted]


def rejected_in(files: Iterable[Keywords], owned: Iterable[Keyword]) -> list[ExportedKeyword]:
    """The exported keywords that the owner has deleted from a photo's files.

    A proposal that left our branch to become one of the `owned` keywords was accepted, not rejected.
    """
    keys = leaves(owned)
    deleted = (ExportedKeyword(*entry) for file in files for entry in file.rejected)
    return [entry for entry in deleted if not (entry.is_proposal and tag_key(entry.keyword[-1]) in keys)]


def partial_keys(keywords: Sequence[Keyword], named: Collection[str]) -> set[str]:
    """The keys of keywords whose leaf is in `named`, and of keywords that only repeat a level of those."""
    partial = [keyword for keyword in keywords if tag_key(keyword[-1]) in named]
    return _level_keys(partial) & leaves(keywords)


def read_keywords(
    packet: Packet, *fallbacks: Sequence[str], tool: str | None = None, is_sidecar: bool = True
) -> Keywords:
    """Read a packet's keywords. If the owner has none there, the first of `fallbacks` with any counts."""
    owned, machine, proposed, has_flat_copy = _by_origin(packet, fallbacks)
    accepted = records.read(packet, Record.ACCEPTED)
    left_out = records.read(packet, Record.DELETED)
    has_empty_list = any(packet.has(name) and not packet.items(name) for name in FIELDS)
    is_complete = has_empty_list or (is_sidecar and lists_all_keywords(packet))

    others = without(_other_hierarchies(packet), left_out)
    owned = _with_parents_from(others, owned) if is_complete or without(owned, accepted) else owned + others
    deletions = deletions_in(packet, tool)
    owned = _without_deleted(other_fields.without_face_marks(packet, owned), deletions.keys)
    deleted = deletions.keys | leaves(left_out)
    people = [[name] for name in other_fields.people(packet) if tag_key(name) not in deleted]

    has_deletions = deletions.keys or EMPTIED in left_out or (left_out and packet.has(Record.CARRIED))
    is_emptied = not without(owned, accepted) and bool(is_complete or has_deletions)
    answered = rejections.recorded_revisions(packet, Record.ANSWERED) + rejections.recorded_in_image(packet)
    doubts = {
        FIELDS_DISAGREE: deletions.fields_disagree,
        FLAT_COPY: has_flat_copy,
        PROPOSALS_DROPPED: bool(rejections.dropped_by_tool(packet)),
    }
    return Keywords(
        owned=deduplicated(owned + people),
        machine=deduplicated(machine),
        carried=records.read(packet, Record.CARRIED),
        doubts=[doubt for doubt, applies in doubts.items() if applies],
        is_emptied=is_emptied,
        edited="".join(packet.items("xmp:MetadataDate")[:1]) if owned or is_emptied else "",
        has_only_people=bool(people) and not (owned or is_emptied),
        fields=_keys_by_field(packet, without(owned, accepted)),
        faces=sorted(leaves(people)),
        proposed=sorted(proposed | leaves(entry.keyword for entry in answered) | leaves(accepted)),
        rejected=list(rejections.deleted_by_owner(packet)),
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
    noted = packet.items(Record.PROPOSED)
    copies = _level_keys([keyword[0], keyword[-1]] if noted else keyword for keyword in proposals)
    copies |= _level_keys(text.split("|") for text in old_releases.comma_fragments(packet))
    copies = (copies | _level_keys([noted, *machine])) - _level_keys(owned)
    for texts_of_field in (flat, *fallbacks):
        for text in filter(None, map(str.strip, texts_of_field)):
            if records.is_machine_keyword(text, FLAT):
                machine.append(_split(text, "|"))
            elif tag_key(text) not in copies and not is_proposal(text):
                owned.append([text])
        if owned:
            break
    proposed = {*map(tag_key, noted), *leaves(proposals)} - {tag_key(BRANCH)}
    return _ByOrigin(owned, machine, proposed, not (proposed & copies).isdisjoint(map(tag_key, flat)))


def _keys_by_field(packet: Packet, owned: list[Keyword]) -> dict[str, list[str]]:
    """The keys of the owner's keywords in each field. Our copies are left out: they are no one's edit."""
    keys = leaves(without(owned, records.read(packet, Record.CARRIED)))
    mirrored = set(map(tuple, records.read(packet, Record.MIRRORED)))
    maintained = FIELDS_OF_TOOL.get(last_writer(packet) or "", ())
    in_fields = {}
    for name in FIELDS:
        if packet.has(name) or name in maintained:
            texts = [text for text in packet.items(name) if (name, text) not in mirrored]
            texts = [text for text in texts if not is_proposal(text)]
            in_fields[name] = {key for text in texts for key in leaf_keys(text, name)}
    # Keywords from IPTC or another program's field are in none of the three.
    if elsewhere := keys.difference(*in_fields.values()):
        in_fields["other"] = elsewhere
    return {name: sorted(keys & found) for name, found in in_fields.items()}


def lists_all_keywords(sidecar: Packet) -> bool:
    """Whether the sidecar's last writer is a tool that writes every keyword, so that absent means none."""
    return last_writer(sidecar) in ("lightroom", "darktable", "digikam")


def _usual_fields(packet: Packet) -> tuple[list[str], list[Keyword]]:
    """Return the flat field's items, and the keywords of both hierarchical fields, without our copies."""
    ours = set(map(tuple, records.read(packet, Record.MIRRORED)))
    ours.update((LIGHTROOM, text) for text in old_releases.comma_fragments(packet))

    def items_of(name: str) -> list[str]:
        texts = packet.items(name)
        return [text for text in texts if (name, text) not in ours or records.is_machine_keyword(text, name)]

    flat, digikam = packet.items(FLAT), items_of(DIGIKAM)
    if last_writer(packet) == "darktable":  # darktable lists every level as if it were a flat keyword.
        paths = [text.split("|") for text in packet.items(LIGHTROOM)]
        only_parents = {level for path in paths for level in path[:-1]} - {path[-1] for path in paths}
        flat = [text for text in flat if text not in only_parents]
    tree = [_split(text, "|") for text in items_of(LIGHTROOM)]
    # digiKam cannot tell "AC/DC" from a hierarchy, but the other fields can.
    in_flat = set(flat)
    known = {"/".join(keyword) for keyword in tree} | in_flat
    tree += [_split(text, "/", in_flat) for text in digikam if text not in known or is_proposal(text)]
    tree += [[text] for text in digikam if text in in_flat and not is_proposal(text)]
    # Windows writes whole paths into the flat field, and into a field of its own.
    windows = {text for name in other_fields.WINDOWS_FIELDS for text in packet.items(name) if "/" in text}
    windows.difference_update(digikam)
    tree += [_split(text, "/") for text in flat if text in windows]
    return [text for text in flat if text not in windows], list(filter(None, tree))


def _other_hierarchies(packet: Packet) -> list[Keyword]:
    return [
        keyword
        for keyword in other_fields.other_hierarchies(packet)
        if tag_key(keyword[0]) != tag_key(BRANCH) and not (keyword[1:] and keyword[0] in MACHINE_BRANCHES)
    ]


def _with_parents_from(others: list[Keyword], owned: list[Keyword]) -> list[Keyword]:
    """Other programs' fields may be stale. So they add no keyword, and only give a flat one its parents."""
    only_flat = leaves(without(owned, [keyword for keyword in owned if keyword[1:]])) if others else set()
    return owned + [keyword for keyword in others if tag_key(keyword[-1]) in only_flat]


def _without_deleted(owned: list[Keyword], deleted: set[str]) -> list[Keyword]:
    """Remove the deleted keywords, and the flat copies of their parents that no other keyword has."""
    kept = [keyword for keyword in owned if tag_key(keyword[-1]) not in deleted]
    parents = _level_keys(keyword[:-1] for keyword in owned if tag_key(keyword[-1]) in deleted)
    parents -= _level_keys(keyword[:-1] for keyword in kept)
    return [keyword for keyword in kept if keyword[1:] or tag_key(keyword[0]) not in parents]


def deduplicated(keywords: Iterable[Keyword]) -> list[Keyword]:
    """Keep each keyword once, in its fullest form. Two branches that end in the same leaf both stay."""
    by_leaf: dict[str, list[Keyword]] = {}
    for keyword in keywords:
        by_leaf.setdefault(tag_key(keyword[-1]), []).append(keyword)
    return [
        forms[position]
        for forms in by_leaf.values()
        for position in (sorted(set(fullest_forms(forms))) if len(forms) > 1 else [0])
    ]


def _split(text: str, separator: str, whole_leaves: Collection[str] = ()) -> Keyword:
    """Split an item into levels, but keep a leaf whole that is among `whole_leaves`, such as `AC/DC`."""
    leaf = next((ending for ending in endings(text, separator)[1:] if ending in whole_leaves), "")
    return [part.strip() for part in [*text.removesuffix(leaf).split(separator), leaf] if part.strip()]


def combine(embedded: Keywords, sidecar: Keywords) -> list[Keyword]:
    """Merge an image's and a sidecar's keywords. The sidecar wins, but carried keywords follow both."""
    if not sidecar.carried:
        return sidecar.owned if sidecar.is_decisive else deduplicated(embedded.owned + sidecar.owned)
    deleted = without(sidecar.carried, sidecar.owned)
    return deduplicated(without(sidecar.owned, sidecar.carried) + without(embedded.owned, deleted))
