"""One photo's image and sidecars, as an export reads them. The image is opened only when necessary."""

import os
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.sidecar_names import name_for, name_key, stem_name
from tagprop.sources.metadata import sidecars
from tagprop.sources.metadata.copied_metadata import with_owners_edits
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.metadata.sidecars import KeywordFile
from tagprop.sources.xmp import regions
from tagprop.sources.xmp.keywords import (
    Keyword,
    Keywords,
    Rules,
    deduplicated,
    leaves,
    read_keywords,
    rejected_in,
    without,
)
from tagprop.sources.xmp.packets import Packet
from tagprop.sources.xmp.rejections import IN_IMAGE, ExportedKeyword, as_item_in_image, recorded_in_image
from tagprop.store.files.locations import Location


@dataclass(frozen=True)
class Photo:
    root: Location
    path: str
    listing: Listing
    existing: Mapping[str, bytes]  # The bytes of each of its sidecars, by name.
    rules: Rules
    deleted: Collection[str] = ()  # The keys of keywords that the scans saw deleted, and a file still has.

    def rejected(self) -> list[ExportedKeyword]:
        """The exported keywords that the owner has deleted, and has not given the photo as keywords."""
        files = [file.keywords for file in self._sidecar_files]
        if not any(file.rejected for file in files):  # The image need not be opened.
            return []
        winner = self._deciding(self._image, self._sidecar_files)
        return rejected_in(files, sidecars.owned(winner, self._sidecar_files))

    def sidecar_that_counts(self) -> str:
        """The sidecar that decides the keywords, else one that we carried keywords into, else the first."""
        winner = self._deciding(KeywordFile("", Keywords()), self._sidecar_files)
        return winner.name or max(self._sidecar_files, key=lambda file: bool(file.keywords.carried)).name

    def beneath(self, name: str) -> Keywords:
        """The keywords that the photo would have without the sidecar `name`."""
        others = [file for file in self._sidecar_files if file.name != name]
        winner = self._deciding(self._image, others)
        if winner is self._image and (raw := self._raw_behind(name)):
            winner = winner._replace(keywords=Keywords(winner.keywords.owned + raw.keywords().owned))
        owned = sidecars.owned(winner, others)
        # A flat keyword may hold a whole path.
        paths = [keyword if keyword[1:] else list(filter(None, keyword[0].split("|"))) for keyword in owned]
        kept = without(filter(None, paths), [[key] for key in self.deleted] + self.uncopied_keywords)
        inside = self._image.keywords
        return Keywords(deduplicated(kept), inside.machine, faces=inside.faces, proposed=inside.proposed)

    @cached_property
    def uncopied_keywords(self) -> list[Keyword]:
        """The image's keywords that no sidecar gets, as their encoding is unknown."""
        if any(file.keywords.replaces_others for file in self._sidecar_files):
            return []  # The image's keywords do not count.
        # One that an earlier export carried must stay, or it would read as deleted.
        carried = [keyword for file in self._sidecar_files for keyword in file.keywords.carried]
        return without(self._embedded.with_guessed_encoding(self._image.keywords.owned), carried)

    def has_uncopied_text(self) -> bool:
        return bool(self.uncopied_keywords or self._embedded.text_of_unknown_encoding())

    def metadata_for(self, name: str) -> Packet:
        """The metadata that a tool would show for the photo if the sidecar `name` did not exist."""
        others = [Packet(data) for other, data in self.existing.items() if other != name]
        for sidecar in others:
            regions.remove_our_faces(sidecar)
        inside = (self._raw_behind(name) or self._embedded).as_xmp()
        # Our record of the image's proposals would make them look deleted from the sidecar.
        inside.remove(IN_IMAGE, map(as_item_in_image, recorded_in_image(inside)))
        return with_owners_edits(inside, others)

    def add_faces(
        self, packet: Packet, faces: Sequence[tuple[str, list[float]]], deleted: Sequence[list[str]]
    ) -> None:
        """A sidecar's regions hide the image's own, so faces are not added to one that lacks those."""
        if faces and (regions.owners_regions(packet) or not self._embedded.has_regions):
            stored = [(name, regions.as_stored(box, self._embedded.orientation)) for name, box in faces]
            regions.add_faces(packet, stored, self._embedded.size, deleted)

    def keep_time(self, name: str) -> None:
        """Give an edited sidecar its old modification time again, where the photo's files disagree.

        A first scan adds the keywords of files newer than the deciding one, so the order of times must stay.
        """
        decisive = [file for file in (self._image, *self._sidecar_files) if file.keywords.replaces_others]
        winner = self._deciding(self._image, self._sidecar_files)
        counted = leaves(winner.keywords.owned)
        others = [file for file in decisive if leaves(file.keywords.owned) - counted]
        to_keep = [*others, winner] if any(other.is_later_than(winner) for other in others) else others
        for file in to_keep:
            if file.name == name and file.modified:
                with suppress(OSError):  # Some shares let no time be set.
                    os.utime((self.root / name).url, (file.modified, file.modified))

    def _deciding(self, image: KeywordFile, files: list[KeywordFile]) -> KeywordFile:
        preferred = name_for(self.rules.tool, self.path) if self.rules.tool else ""
        return sidecars.deciding_file(image, files, preferred)

    def _raw_behind(self, name: str) -> Embedded | None:
        """The metadata of the RAW file for which Lightroom reads the sidecar `name`, if there is one."""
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
