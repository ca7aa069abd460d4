"""One photo's files, as an export needs them. The image is opened only if a sidecar is to be written."""

import os
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import name_for, name_key, stem_name
from tagprop.sources.metadata import sidecars
from tagprop.sources.metadata.copied_metadata import overlaid
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.metadata.sidecars import KeywordFile
from tagprop.sources.xmp.keywords import (
    Keyword,
    Keywords,
    Rules,
    leaves,
    once_each,
    read_keywords,
    rejected_in,
    without,
)
from tagprop.sources.xmp.packets import Packet
from tagprop.sources.xmp.rejections import IN_IMAGE, ExportedKeyword, as_item_in_image, recorded_in_image
from tagprop.store.locations import Location


@dataclass(frozen=True)
class Photo:
    root: Location
    path: str
    listing: Listing
    existing: Mapping[str, bytes]  # Its sidecars.
    rules: Rules
    deleted: Collection[str] = ()  # The keys of keywords that the scans saw deleted, and a file still has.

    def rejected(self) -> list[ExportedKeyword]:
        """What the owner has deleted of an earlier export's, and has not given the photo as a keyword."""
        files = [file.keywords for file in self._sidecar_files]
        if not any(file.rejected for file in files):  # The image need not be opened.
            return []
        winner = self._deciding(self._image, self._sidecar_files)
        return rejected_in(files, sidecars.owned(winner, self._sidecar_files))

    def sidecar_that_counts(self) -> str:
        """Else one that we have filled, and else the first."""
        winner = self._deciding(KeywordFile("", Keywords()), self._sidecar_files)
        return winner.name or max(self._sidecar_files, key=lambda file: bool(file.keywords.carried)).name

    def beneath(self, name: str) -> Keywords:
        """The keywords that the photo would have without one sidecar."""
        others = [file for file in self._sidecar_files if file.name != name]
        winner = self._deciding(self._image, others)
        of_raw = raw.keywords().owned if winner is self._image and (raw := self._raw_behind(name)) else []
        owned = sidecars.owned(winner._replace(keywords=Keywords(winner.keywords.owned + of_raw)), others)
        as_paths = (
            keyword if keyword[1:] else list(filter(None, keyword[0].split("|"))) for keyword in owned
        )
        kept = without(filter(None, as_paths), [*([key] for key in self.deleted), *self.uncopied_keywords])
        inside = self._image.keywords
        return Keywords(once_each(kept), inside.machine, faces=inside.faces, proposed=inside.proposed)

    @cached_property
    def uncopied_keywords(self) -> list[Keyword]:
        """The image's keywords that no sidecar gets, as their encoding is unknown."""
        if any(file.keywords.replaces_others for file in self._sidecar_files):
            return []  # The image's keywords do not count.
        # One that an earlier export carried must stay, or it would read as deleted.
        carried = [keyword for file in self._sidecar_files for keyword in file.keywords.carried]
        return without(self._embedded.guessed_among(self._image.keywords.owned), carried)

    def has_uncopied_text(self) -> bool:
        return bool(self.uncopied_keywords or self._embedded.text_of_unknown_encoding())

    def metadata_for(self, name: str) -> Packet:
        """What a tool would have shown, had it not found that sidecar."""
        others = (Packet(data) for other, data in self.existing.items() if other != name)
        inside = (self._raw_behind(name) or self._embedded).as_xmp()
        # Our record of the image's proposals would make them look deleted from the sidecar.
        inside.remove(IN_IMAGE, map(as_item_in_image, recorded_in_image(inside)))
        return overlaid(inside, others)

    def keep_time(self, name: str) -> None:
        """A first scan adds the keywords of a file that is newer than the one that counts.

        So where the photo's files disagree, our edit must not change which of them is the newer.
        """
        speaking = [file for file in (self._image, *self._sidecar_files) if file.keywords.replaces_others]
        winner = self._deciding(self._image, self._sidecar_files)
        counted = leaves(winner.keywords.owned)
        others = [file for file in speaking if leaves(file.keywords.owned) - counted]
        matters = [*others, winner] if any(other.is_later_than(winner) for other in others) else others
        for file in matters:
            if file.name == name and file.modified:
                with suppress(OSError):  # Some shares let no time be set.
                    os.utime((self.root / name).url, (file.modified, file.modified))

    def _deciding(self, image: KeywordFile, files: list[KeywordFile]) -> KeywordFile:
        return sidecars.deciding_file(
            image, files, name_for(self.rules.tool, self.path) if self.rules.tool else ""
        )

    def _raw_behind(self, name: str) -> Embedded | None:
        """Lightroom takes `a.xmp` for that of the RAW file."""
        for raw in self.listing.sidecar_names.raws_of(self.path):
            if name_key(name) == name_key(stem_name(raw)):
                return sidecars.embedded_in(self.root / raw, self.rules)
        return None

    @cached_property
    def _embedded(self) -> Embedded:
        return sidecars.embedded_in(self.root / self.path, self.rules)

    @cached_property
    def _image(self) -> KeywordFile:
        return KeywordFile(self.path, self._embedded.keywords(), self.listing.modified(self.path))

    @cached_property
    def _sidecar_files(self) -> list[KeywordFile]:
        return [
            KeywordFile(name, read_keywords(Packet(data), tool=self.rules.tool), self.listing.modified(name))
            for name, data in self.existing.items()
        ]
