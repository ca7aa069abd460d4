"""One photo's files, as an export needs them. The image is opened only if a sidecar is to be written."""

import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tagprop.collection import sidecars
from tagprop.collection.embedded import Embedded
from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keywords, Rules, once_each, read_keywords
from tagprop.collection.seeding import overlaid
from tagprop.collection.sidecar_names import name_for, name_key, stem_name
from tagprop.collection.sidecars import Holder
from tagprop.collection.xmp import Packet
from tagprop.store.locations import Location


@dataclass(frozen=True)
class Photo:
    root: Location
    path: str
    listing: Listing
    existing: Mapping[str, bytes]  # Its sidecars.
    rules: Rules

    def sidecar_that_counts(self) -> str:
        """Else one that we have filled, and else the first."""
        winner = self._latest(Holder("", Keywords()), self._holders)
        return winner.name or max(self._holders, key=lambda holder: bool(holder.keywords.carried)).name

    def beneath(self, name: str) -> Keywords:
        """The keywords that the photo would have without one sidecar."""
        others = [holder for holder in self._holders if holder.name != name]
        winner = self._latest(self._image, others)
        of_raw = raw.keywords().owned if winner is self._image and (raw := self._raw_behind(name)) else []
        owned = sidecars.owned(winner._replace(keywords=Keywords(winner.keywords.owned + of_raw)), others)
        as_paths = (
            keyword if keyword[1:] else list(filter(None, keyword[0].split("|"))) for keyword in owned
        )
        return Keywords(once_each(filter(None, as_paths)), self._image.keywords.machine)

    def metadata_for(self, name: str) -> Packet:
        """What a tool would have shown, had it not found that sidecar."""
        others = (Packet(data) for other, data in self.existing.items() if other != name)
        return overlaid((self._raw_behind(name) or self._embedded).as_xmp(), others)

    def keep_overruled(self, name: str) -> None:
        """Our edit must not make a sidecar's stale keywords look like the owner's latest."""
        winner = self._latest(self._image, self._holders)
        for holder in self._holders:
            is_overruled = holder.keywords.has_a_say and not holder.keywords.carried and holder is not winner
            if holder.name == name and is_overruled and holder.modified:
                with suppress(OSError):  # Some shares let no time be set.
                    os.utime((self.root / name).url, (holder.modified, holder.modified))

    def _latest(self, image: Holder, holders: list[Holder]) -> Holder:
        return sidecars.latest(
            image, holders, name_for(self.rules.tool, self.path) if self.rules.tool else ""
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
    def _image(self) -> Holder:
        return Holder(self.path, self._embedded.keywords(), self.listing.modified(self.path))

    @cached_property
    def _holders(self) -> list[Holder]:
        return [
            Holder(name, read_keywords(Packet(data), tool=self.rules.tool), self.listing.modified(name))
            for name, data in self.existing.items()
        ]
