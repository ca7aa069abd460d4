"""Finding which of our proposals and accepted tags the owner has deleted from a sidecar or an image.

A photo tool with a database rewrites its keyword fields whole, and may not have read our last export. So each
keyword that we write is recorded with a *revision*: the number of the export that added it. A missing keyword
was deleted if its field still has one of the same or a later revision. Otherwise it was only *dropped*:
nothing is learnt from that, but a keyword that is dropped twice is not written a third time.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tagprop.sources.names.hierarchy import path_key
from tagprop.sources.xmp import old_releases, records
from tagprop.sources.xmp.deletions import FIELDS_OF_TOOL, endings, last_writer
from tagprop.sources.xmp.packets import DIGIKAM, FLAT, LIGHTROOM, TOOLKIT, Packet
from tagprop.sources.xmp.records import BRANCH, FIELDS, Record, is_proposal

# ExifTool needs a configuration file to write our own properties. So inside an image, each entry of
# `Record.WRITTEN` is an item of this standard property, prefixed with the record's name.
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
        """The keyword without our branch."""
        return self.keyword[1:] if self.is_proposal else self.keyword


def recorded_revisions(packet: Packet, name: str) -> list[ExportedKeyword]:
    """Read one of the records that hold revisions: `WRITTEN`, `ANSWERED` or `DROPPED`."""
    return _with_revisions(records.read(packet, name))


def recorded_in_image(packet: Packet) -> list[ExportedKeyword]:
    return _with_revisions(entry for name, *entry in records.read(packet, IN_IMAGE) if name == Record.WRITTEN)


def as_item_in_image(entry: ExportedKeyword) -> str:
    return json.dumps([Record.WRITTEN, str(entry.revision), *entry.keyword])


def _with_revisions(entries: Iterable[Sequence[str]]) -> list[ExportedKeyword]:
    return [
        ExportedKeyword(int(revision), tuple(keyword))
        for revision, *keyword in filter(None, entries)
        if keyword and re.fullmatch("[0-9]{1,9}", revision)
    ]


def record_revisions(packet: Packet, name: str, entries: Iterable[ExportedKeyword]) -> None:
    """Replace one of the records that hold revisions."""
    packet.clear(name)
    records.append(packet, name, ([str(entry.revision), *entry.keyword] for entry in entries))


def last_written(packet: Packet) -> list[ExportedKeyword]:
    """The proposals and accepted tags that the last export wrote into the packet."""
    if packet.has(Record.WRITTEN):
        return recorded_revisions(packet, Record.WRITTEN)
    if in_image := recorded_in_image(packet):
        return in_image
    return [ExportedKeyword(0, keyword) for keyword in old_releases.exported_keywords(packet)]


def deleted_by_owner(packet: Packet) -> list[ExportedKeyword]:
    """The exported keywords that the owner has deleted, or has moved out of our branch to accept them."""
    return list(dict.fromkeys(entry for field in _compare_fields(packet) for entry in field.deleted()))


def dropped_by_tool(packet: Packet) -> list[ExportedKeyword]:
    """The exported keywords that a tool has left out, with no sign that it had read them."""
    fields = _compare_fields(packet)
    if not any(field.missing for field in fields):
        return []
    # A tool may lose a whole field that it does not maintain, and keep our keywords in the other fields.
    maintained = FIELDS_OF_TOOL.get(last_writer(packet) or "", ())
    kept_somewhere = {entry for field in fields for entry in field.kept}
    explained = {entry for field in fields for entry in (*field.deleted(), *field.moved)}
    dropped = (
        entry
        for field in fields
        for entry in field.missing
        if entry not in explained and (field.name in maintained or entry not in kept_somewhere)
    )
    return list(dict.fromkeys(dropped))


def dropped_twice(packet: Packet) -> list[ExportedKeyword]:
    """The keywords not to write again: either the owner does not want them, or their tool loses them."""
    if not (dropped_before := recorded_revisions(packet, Record.DROPPED)):
        return []
    still_there = set(last_written(packet)).difference(dropped_by_tool(packet))
    keys = {path_key(entry.keyword) for entry in still_there}
    return [entry for entry in dropped_before if path_key(entry.keyword) not in keys]


def _compare_fields(packet: Packet) -> list["_FieldComparison"]:
    if packet.has(Record.PROPOSED) or packet.has(Record.ACCEPTED):
        entries = last_written(packet)
        return [_FieldComparison(packet, name, entries) for name in FIELDS]
    # An image gets our keywords in the other fields only where it has those already.
    in_image = recorded_in_image(packet)
    return [_FieldComparison(packet, LIGHTROOM, in_image)] if in_image else []


class _FieldComparison:
    """One keyword field, compared with what an export wrote into it."""

    def __init__(self, packet: Packet, name: str, entries: list[ExportedKeyword]) -> None:
        self.name, self._packet, self._entries = name, packet, entries
        self.kept: list[ExportedKeyword] = []
        self.missing: list[ExportedKeyword] = []
        self.moved: list[ExportedKeyword] = []  # Proposals whose leaf is now outside our branch.
        texts = packet.items(name)
        self._branch = [text[len(BRANCH) + 1 :] for text in texts if is_proposal(text)]
        in_branch = _path_endings(self._branch)
        outside = _path_endings(text for text in texts if not is_proposal(text))
        for entry in entries:
            if (name == FLAT and entry.is_proposal) or not records.item_text(entry.keyword, name):
                continue  # The export did not write it into this field.
            key = path_key(entry.levels[-1:] if name == FLAT else entry.levels)
            is_kept = key in (in_branch if entry.is_proposal else outside)
            (self.kept if is_kept else self.missing).append(entry)
            if _is_proposal_among(entry, outside):
                self.moved.append(entry)

    def deleted(self) -> list[ExportedKeyword]:
        if not self.missing:
            return []
        flat = _path_endings(self._packet.items(FLAT))
        if any(_is_proposal_among(entry, flat) for entry in self.kept):
            return self._missing_though_read()
        # This tool copies no proposals into the flat field. So the owner put any there, perhaps as a yes.
        return [entry for entry in self._missing_though_read() if not _is_proposal_among(entry, flat)]

    def _missing_though_read(self) -> list[ExportedKeyword]:
        """The missing keywords that the field's last writer has certainly read."""
        answered = recorded_revisions(self._packet, Record.ANSWERED)
        ours = {_leaf(entry.levels[-1]) for entry in self._entries + answered}
        has_older_export = any(_leaf(text) not in ours for text in self._branch)
        if has_older_export and len({entry.revision for entry in self._entries}) == 1:
            return []  # The tool has an export from before the revisions began.
        # Deleting the last proposal leaves none, but earlier answers still show what the tool has read.
        seen = self.kept + answered if len(self.missing) == 1 else self.kept
        newest_seen = max((entry.revision for entry in seen), default=-1)
        certain = [entry for entry in self.missing if entry.revision <= newest_seen]
        return self.missing if not has_older_export and self._is_edited_in_place(certain) else certain

    def _is_edited_in_place(self, certain: list[ExportedKeyword]) -> bool:
        """Whether the last writer read the file before it changed this field, as ExifTool and editors do."""
        toolkit = self._packet.toolkit
        if toolkit not in ("", TOOLKIT) and "ExifTool" not in toolkit:
            return False
        here = self._owners_leaves(self.name)
        elsewhere = {leaf for name in FIELDS if name != self.name for leaf in self._owners_leaves(name)}
        # If several keywords went and none is left, the field was replaced or cleared. That rejects none.
        is_lone_deletion = len(self.missing) == 1 and here <= elsewhere
        if self.name == DIGIKAM:
            # Immich writes this field through ExifTool, but from its database. It does so only after a
            # change to the tags, so a missing keyword was deleted if nothing else has changed.
            return is_lone_deletion and not certain and self._owners_leaves(LIGHTROOM) <= here
        return bool(self.kept or self.moved) or is_lone_deletion

    def _owners_leaves(self, name: str) -> set[str]:
        accepted = {_leaf(entry.keyword[-1]) for entry in self._entries if not entry.is_proposal}
        return {_leaf(text) for text in self._packet.items(name) if not is_proposal(text)} - accepted


def _is_proposal_among(entry: ExportedKeyword, keys: set[str]) -> bool:
    return entry.is_proposal and path_key(entry.levels[-1:]) in keys


def _leaf(text: str) -> str:
    return path_key([text]).rpartition("|")[2]


def _path_endings(texts: Iterable[str]) -> set[str]:
    """The keys of each path and of its endings, as a tool may have moved a tag in the hierarchy."""
    return {ending for text in texts for ending in endings(path_key([text]), "|")}
