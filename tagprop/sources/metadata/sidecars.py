"""What a photo's keywords are, from inside it and from its sidecars."""

from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.metadata import copied_metadata, dates
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.xmp import packets
from tagprop.sources.xmp.keywords import Keyword, Keywords, Rules, combine, read_keywords
from tagprop.store.locations import Location

UNREAD = "it cannot be read"  # The start of a problem that may pass.
# A copy gives files new times in any order, so a smaller difference says nothing.
MIN_SECONDS_LATER = 3600


class KeywordFile(NamedTuple):
    """An image or a sidecar, with its keywords."""

    name: str
    keywords: Keywords
    modified: float | None = None

    def is_later_than(self, other: "KeywordFile") -> bool:
        """By the dates that their tools noted, and else by the files' times."""
        with suppress(ValueError, TypeError):
            ours, theirs = (datetime.fromisoformat(file.keywords.edited) for file in (self, other))
            if ours != theirs:
                return ours > theirs
        return bool(self.modified and other.modified and self.modified > other.modified + MIN_SECONDS_LATER)


def deciding_file(image: KeywordFile, sidecars: Sequence[KeywordFile], preferred: str = "") -> KeywordFile:
    """The file whose keywords count: the first sidecar that has any, or says that it has none, or the image.

    A sidecar into which we carried keywords is not among them: `owned` applies its edits to the winner's.
    """
    speaking = [file for file in sidecars if file.keywords.replaces_others]
    speaking = [file for file in speaking if file.name == preferred] or speaking
    return min(speaking, key=lambda file: not file.keywords.owned, default=image)


def owned(winner: KeywordFile, sidecars: Sequence[KeywordFile]) -> list[Keyword]:
    keywords = winner.keywords.owned
    for file in sidecars:
        if file.keywords.carried or file.keywords.has_only_people:
            keywords = combine(Keywords(keywords), file.keywords)
    return keywords


def read_sidecar(location: Location) -> bytes:
    with location.open() as file:
        return file.read(packets.MAX_BYTES + 1)


def sidecar_keywords(rules: Rules, location: Location) -> Keywords:
    """Of an XMP sidecar, or of the RAW file beside a JPEG."""
    try:
        if not location.name.lower().endswith(".xmp"):
            return embedded_in(location, rules).keywords()
        packet = packets.Packet(read_sidecar(location))
    except (packets.BrokenXmp, Undecodable) as error:
        return Keywords(problem=str(error))
    keywords, our_copies = read_keywords(packet, tool=rules.tool), copied_metadata.untouched_copies(packet)
    keywords.taken = dates.date_in_xmp(packet, dates.ORIGINAL, our_copies)
    keywords.digitised = dates.date_in_xmp(packet, dates.DIGITISED, our_copies)
    return keywords


def embedded_in(location: Location, rules: Rules) -> Embedded:
    """Reads no more of the image than its metadata."""
    with location.open() as file:
        return Embedded(file, location.name, rules)


def unread(error: OSError) -> Keywords:
    return Keywords(problem=f"{UNREAD} ({error.strerror or type(error).__name__})")
