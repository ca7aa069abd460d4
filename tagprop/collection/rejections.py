"""Which of our proposals and accepted tags the owner has deleted from a sidecar or an image.

A photo tool with a database writes its keyword fields whole, and may not have read what the last export put
there. So each keyword that we write is recorded with the revision of the file that brought it. A missing
keyword was deleted only if the field kept one of the same revision or a later one.
"""

import json
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tagprop.collection.deletions import endings
from tagprop.collection.our_records import (
    ACCEPTED,
    ANSWERED,
    BRANCH,
    FIELDS,
    PROPOSED,
    SEPARATORS,
    WRITTEN,
    is_proposal,
    record,
    recorded,
    written,
)
from tagprop.collection.spelling import tag_key
from tagprop.collection.xmp import FLAT, LIGHTROOM, TOOLKIT, Packet

# ExifTool writes no property of ours without a configuration file. So inside an image, each entry of the
# record `Written` is an item of this standard list, after the record's name.
IN_IMAGE = "dc:relation"


class Written(NamedTuple):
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


def recorded_revisions(packet: Packet, name: str) -> list[Written]:
    return _with_revisions(recorded(packet, name))


def recorded_in_image(packet: Packet) -> list[Written]:
    return _with_revisions(entry for name, *entry in recorded(packet, IN_IMAGE) if name == WRITTEN)


def as_item_in_image(entry: Written) -> str:
    return json.dumps([WRITTEN, str(entry.revision), *entry.keyword])


def _with_revisions(entries: Iterable[Sequence[str]]) -> list[Written]:
    return [
        Written(int(revision), tuple(keyword))
        for revision, *keyword in filter(None, entries)
        if keyword and re.fullmatch("[0-9]{1,9}", revision)
    ]


def record_revisions(packet: Packet, name: str, entries: Iterable[Written]) -> None:
    packet.clear(name)
    record(packet, name, ([str(entry.revision), *entry.keyword] for entry in entries))


def last_written(packet: Packet) -> list[Written]:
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
    return [Written(0, tuple(keyword)) for keyword in (*keywords, *recorded(packet, ACCEPTED))]


def deleted_by_owner(packet: Packet) -> list[Written]:
    """A proposal that the owner has moved out of our branch is among them. Its tag is then the photo's."""
    if not (packet.has(PROPOSED) or packet.has(ACCEPTED)):
        # An image gets its keywords in the other fields only where it has those already.
        in_image = recorded_in_image(packet)
        return _deleted_from(packet, LIGHTROOM, in_image) if in_image else []
    entries = last_written(packet)
    return list(dict.fromkeys(entry for name in FIELDS for entry in _deleted_from(packet, name, entries)))


def lacks_our_branch(packet: Packet) -> bool:
    """Whether a field has lost all the proposals that the last export wrote."""
    has_emptied_field = not all(any(map(is_proposal, packet.items(name))) for name in SEPARATORS)
    return has_emptied_field and any(entry.is_proposal for entry in last_written(packet))


def _deleted_from(packet: Packet, name: str, entries: list[Written]) -> list[Written]:
    texts = packet.items(name)
    in_branch = _path_endings(text[len(BRANCH) + 1 :] for text in texts if is_proposal(text))
    outside = _path_endings(text for text in texts if not is_proposal(text))
    kept, missing = list[Written](), list[Written]()
    for entry in entries:
        if (name != FLAT or not entry.is_proposal) and written(entry.keyword, name):
            key = path_key(entry.levels[-1:] if name == FLAT else entry.levels)
            (kept if key in (in_branch if entry.is_proposal else outside) else missing).append(entry)
    if not missing:
        return []
    # Where several went and none is left, the field was replaced or cleared, which judges none of them.
    if _is_edited_in_place(packet, name) and (kept or len(missing) == 1):
        return missing
    # The last proposal leaves none to keep, but the answers to the others show what the tool has read.
    seen = kept + recorded_revisions(packet, ANSWERED) * (len(missing) == 1)
    newest_seen = max((entry.revision for entry in seen), default=-1)
    return [entry for entry in missing if entry.revision <= newest_seen]


def _is_edited_in_place(packet: Packet, name: str) -> bool:
    """Whether a program that reads the file first has changed the field. ExifTool and text editors do.

    Immich writes through ExifTool from its database, but only after a change to the photo's tags. So a field
    that has gained no keyword was written for a deletion.
    """
    if packet.toolkit not in ("", TOOLKIT) and "ExifTool" not in packet.toolkit:
        return False
    elsewhere = _path_endings(text for other in FIELDS if other != name for text in packet.items(other))
    return all(path_key([text]).rpartition("|")[2] in elsewhere for text in packet.items(name))


def _path_endings(texts: Iterable[str]) -> set[str]:
    """Each path from each of its levels on, as a tool may have moved a tag in the hierarchy."""
    return {ending for text in texts for ending in endings(path_key([text]), "|")}
