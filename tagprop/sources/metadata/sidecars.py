"""Reading a photo's sidecars, and choosing which of its files decides its keywords."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.metadata import copied_metadata, dates
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.metadata.facts import facts_of, fields_in_xmp, regions_in
from tagprop.sources.xmp import packets
from tagprop.sources.xmp.keywords import Keyword, Keywords, Rules, combine, read_keywords
from tagprop.store.files.locations import Location

UNREAD = "it cannot be read"  # A `Keywords.problem` that begins with this may be temporary.
# Copying a folder gives its files new times in any order, so a smaller difference says nothing.
MIN_SECONDS_LATER = 3600


class KeywordFile(NamedTuple):
    """An image or a sidecar, with its keywords."""

    name: str
    keywords: Keywords
    modified: float | None = None

    def is_later_than(self, other: "KeywordFile") -> bool:
        """Whether this file was edited after another: by their tools' dates, else by the files' times."""
        with suppress(ValueError, TypeError):
            ours, theirs = (datetime.fromisoformat(file.keywords.edited) for file in (self, other))
            if ours != theirs:
                return ours > theirs
        return bool(self.modified and other.modified and self.modified > other.modified + MIN_SECONDS_LATER)


def deciding_file(image: KeywordFile, sidecars: Sequence[KeywordFile], preferred: str = "") -> KeywordFile:
    """The file whose keywords count: the `preferred` sidecar, else the first with keywords, else the image.

    A sidecar into which we carried keywords never wins: `owned` applies its edits to the winner's keywords.
    """
    candidates = [file for file in sidecars if file.keywords.replaces_others]
    named = [file for file in candidates if file.name == preferred]
    return min(named or candidates, key=lambda file: not file.keywords.owned, default=image)


def owned(winner: KeywordFile, sidecars: Sequence[KeywordFile]) -> list[Keyword]:
    """The photo's keywords: the winner's, plus the edits to carried keywords and the names of faces."""
    keywords = winner.keywords.owned
    for file in sidecars:
        if file.keywords.carried or file.keywords.has_only_people:
            keywords = combine(Keywords(keywords), file.keywords)
    return keywords


def read_sidecar(location: Location, max_bytes: int = packets.MAX_BYTES) -> bytes:
    """Read up to one byte past a limit, which is enough to show that the file is too long."""
    with location.open() as file:
        return file.read(max_bytes + 1)


def sidecar_keywords(rules: Rules, location: Location) -> Keywords:
    """Read the keywords, dates and facts of an XMP sidecar, or of a JPEG's companion RAW file."""
    try:
        if not location.name.lower().endswith(".xmp"):
            return embedded_in(location, rules).keywords()
        packet = packets.Packet(read_sidecar(location))
    except (packets.BrokenXmp, Undecodable) as error:
        return Keywords(problem=str(error))
    keywords, our_copies = read_keywords(packet, tool=rules.tool), copied_metadata.untouched_copies(packet)
    keywords.taken = dates.date_in_xmp(packet, dates.ORIGINAL, our_copies)
    keywords.digitised = dates.date_in_xmp(packet, dates.DIGITISED, our_copies)
    keywords.facts = facts_of(fields_in_xmp(packet, our_copies)) | regions_in(packet, our_copies)
    return keywords


def embedded_in(location: Location, rules: Rules) -> Embedded:
    """Open an image's metadata, and read no more of the file than that."""
    with location.open() as file:
        return Embedded(file, location.name, rules)


def unread(error: OSError) -> Keywords:
    return Keywords(problem=f"{UNREAD} ({error.strerror or type(error).__name__})")
