"""Which of our proposals and accepted tags the owner has deleted from a sidecar or an image.

A photo tool with a database writes its keyword fields whole, and may not have read what the last export put
there. So each keyword that we write is recorded with the revision of the file that brought it. A missing
keyword was deleted if the field kept one of the same revision or a later one. Any other is only *dropped*:
nothing is learnt from that, but a keyword that is dropped twice is not written a third time.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tagprop.sources.names.spelling import tag_key
from tagprop.sources.xmp.deletions import FIELDS_OF_TOOL, endings, writer_of
from tagprop.sources.xmp.our_records import (
    ACCEPTED,
    ANSWERED,
    BRANCH,
    DROPPED,
    FIELDS,
    PROPOSED,
    SEPARATORS,
    WRITTEN,
    is_proposal,
    record,
    recorded,
    written,
)
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, TOOLKIT, Packet

# ExifTool writes no property of ours without a configuration file. So inside an image, each entry of the
# record `ExportedKeyword` is an item of this standard list, after the record's name.
IN_IMAGE = "dc:relation"


class ExportedKeyword(NamedTuple):
    """A keyword that an export wrote: a proposal, which begins with our branch, or an accepted tag."""

    revision: int
    keyword: Sequence[str]

    @property
    def is_proposal(self) -> bool:
        return len(self.keyword) > 1 and self.keyword[0] == BRANCH

    @property
    def levels(self) -> Sequence[str]:
        """The tag's place in the owner's hierarchy."""
        return self.keyword[1:] if self.is_proposal else self.keyword


def path_key(levels: Iterable[str]) -> str:
    """The same for a path in every field, though a tool may take the `/` of `AC/DC` for a separator."""
    return tag_key("|".join(levels).replace("/", "|"))


def recorded_revisions(packet: Packet, name: str) -> list[ExportedKeyword]:
    return _with_revisions(recorded(packet, name))


def recorded_in_image(packet: Packet) -> list[ExportedKeyword]:
    return _with_revisions(entry for name, *entry in recorded(packet, IN_IMAGE) if name == WRITTEN)


def as_item_in_image(entry: ExportedKeyword) -> str:
    return json.dumps([WRITTEN, str(entry.revision), *entry.keyword])


def _with_revisions(entries: Iterable[Sequence[str]]) -> list[ExportedKeyword]:
    return [
        ExportedKeyword(int(revision), tuple(keyword))
        for revision, *keyword in filter(None, entries)
        if keyword and re.fullmatch("[0-9]{1,9}", revision)
    ]


def record_revisions(packet: Packet, name: str, entries: Iterable[ExportedKeyword]) -> None:
    packet.clear(name)
    record(packet, name, ([str(entry.revision), *entry.keyword] for entry in entries))


def last_written(packet: Packet) -> list[ExportedKeyword]:
    """What the last export left in the packet."""
    if packet.has(WRITTEN):
        return recorded_revisions(packet, WRITTEN)
    if in_image := recorded_in_image(packet):
        return in_image
    # Releases before 0.3.0 recorded no revisions, and only the names of the proposals' levels.
    proposals = {
        path_key([text]): tuple(text.split(separator))
        for name, separator in reversed(SEPARATORS.items())
        for text in filter(is_proposal, packet.items(name))
    }
    names = packet.items(PROPOSED) if proposals else []
    in_use = {level for key in proposals for level in key.split("|")} | {*map(tag_key, packet.items(FLAT))}
    gone = [(BRANCH, name) for name in names if not in_use.issuperset(path_key([name]).split("|"))]
    # darktable cut the names that had commas.
    keywords = [keyword for keyword in (*proposals.values(), *gone) if "," not in keyword[-1]]
    return [ExportedKeyword(0, tuple(keyword)) for keyword in (*keywords, *recorded(packet, ACCEPTED))]


def deleted_by_owner(packet: Packet) -> list[ExportedKeyword]:
    """A proposal that the owner has moved out of our branch is among them. Its tag is then the photo's."""
    return list(dict.fromkeys(entry for field in _written_fields(packet) for entry in field.deleted()))


def dropped_by_tool(packet: Packet) -> list[ExportedKeyword]:
    """What a tool's own fields lack, though nothing shows that the tool had read it."""
    fields = _written_fields(packet)
    if not any(field.missing for field in fields):
        return []
    # Any other tool may leave out a field that it does not know, and keep our branch in the rest.
    kept_up = FIELDS_OF_TOOL.get(writer_of(packet) or "", ())
    kept_somewhere = {entry for field in fields for entry in field.kept}
    explained = {entry for field in fields for entry in (*field.deleted(), *field.moved)}
    dropped = (
        entry
        for field in fields
        for entry in field.missing
        if entry not in explained and (field.name in kept_up or entry not in kept_somewhere)
    )
    return list(dict.fromkeys(dropped))


def dropped_twice(packet: Packet) -> list[ExportedKeyword]:
    """Either the owner does not want these, or their tool does not read them."""
    if not (dropped_before := recorded_revisions(packet, DROPPED)):
        return []
    still_there = {
        path_key(entry.keyword) for entry in set(last_written(packet)) - {*dropped_by_tool(packet)}
    }
    return [entry for entry in dropped_before if path_key(entry.keyword) not in still_there]


def _written_fields(packet: Packet) -> list["_Field"]:
    if packet.has(PROPOSED) or packet.has(ACCEPTED):
        entries = last_written(packet)
        return [_Field(packet, name, entries) for name in FIELDS]
    # An image gets our keywords in the other fields only where it has those already.
    in_image = recorded_in_image(packet)
    return [_Field(packet, LIGHTROOM, in_image)] if in_image else []


class _Field:
    """One keyword field, compared with what an export wrote into it."""

    def __init__(self, packet: Packet, name: str, entries: list[ExportedKeyword]) -> None:
        self.name, self._packet, self._entries = name, packet, entries
        self.kept, self.missing, self.moved = (
            list[ExportedKeyword](),
            list[ExportedKeyword](),
            list[ExportedKeyword](),
        )
        texts = packet.items(name)
        self._branch = [text[len(BRANCH) + 1 :] for text in texts if is_proposal(text)]
        in_branch = _path_endings(self._branch)
        outside = _path_endings(text for text in texts if not is_proposal(text))
        for entry in entries:
            if (name == FLAT and entry.is_proposal) or not written(entry.keyword, name):
                continue
            key = path_key(entry.levels[-1:] if name == FLAT else entry.levels)
            (self.kept if key in (in_branch if entry.is_proposal else outside) else self.missing).append(
                entry
            )
            if entry.is_proposal and path_key(entry.levels[-1:]) in outside:
                self.moved.append(entry)

    def deleted(self) -> list[ExportedKeyword]:
        if not self.missing:
            return []
        # A name that is the only one of ours in the flat field is no tool's copy, and may be meant as a yes.
        flat = _path_endings(self._packet.items(FLAT))
        has_copies = any(path_key(entry.levels[-1:]) in flat for entry in self.kept if entry.is_proposal)
        return [
            entry
            for entry in self._seen_and_missing()
            if has_copies or not (entry.is_proposal and path_key(entry.levels[-1:]) in flat)
        ]

    def _seen_and_missing(self) -> list[ExportedKeyword]:
        answered = recorded_revisions(self._packet, ANSWERED)
        ours = {_leaf(entry.levels[-1]) for entry in self._entries + answered}
        is_outdated = any(_leaf(text) not in ours for text in self._branch)
        if is_outdated and len({entry.revision for entry in self._entries}) == 1:
            return []  # The tool has an export from before the revisions began.
        # The last proposal leaves none to keep, but the answers to the others show what the tool has read.
        seen = self.kept + answered if len(self.missing) == 1 else self.kept
        newest_seen = max((entry.revision for entry in seen), default=-1)
        certain = [entry for entry in self.missing if entry.revision <= newest_seen]
        return self.missing if not is_outdated and self._is_edited_in_place(certain) else certain

    def _is_edited_in_place(self, certain: list[ExportedKeyword]) -> bool:
        """Whether a program that reads the file first has changed the field, as ExifTool and editors do."""
        toolkit = self._packet.toolkit
        if toolkit not in ("", TOOLKIT) and "ExifTool" not in toolkit:
            return False
        here = self._owners_leaves(self.name)
        elsewhere = {leaf for name in FIELDS if name != self.name for leaf in self._owners_leaves(name)}
        # Where several went and none is left, the field was replaced or cleared, which judges none of them.
        is_lone_deletion = len(self.missing) == 1 and here <= elsewhere
        if self.name == DIGIKAM:
            # Immich writes this field through ExifTool, but from its database. It does so only after a
            # change to the tags, so a missing keyword was deleted if nothing else has changed.
            return is_lone_deletion and not certain and self._owners_leaves(LIGHTROOM) <= here
        return bool(self.kept or self.moved) or is_lone_deletion

    def _owners_leaves(self, name: str) -> set[str]:
        accepted = {_leaf(entry.keyword[-1]) for entry in self._entries if not entry.is_proposal}
        return {_leaf(text) for text in self._packet.items(name) if not is_proposal(text)} - accepted


def _leaf(text: str) -> str:
    return path_key([text]).rpartition("|")[2]


def _path_endings(texts: Iterable[str]) -> set[str]:
    """Each path from each of its levels on, as a tool may have moved a tag in the hierarchy."""
    return {ending for text in texts for ending in endings(path_key([text]), "|")}
