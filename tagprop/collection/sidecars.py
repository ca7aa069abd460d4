"""Which sidecars belong to which photo, and what a photo's keywords then are."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from tagprop.collection import images, xmp
from tagprop.collection.embedded import embedded_keywords
from tagprop.collection.folders import Listing
from tagprop.collection.keywords import Keyword, Keywords, choose, combine, once_each, read_keywords
from tagprop.store.locations import Location


def name_key(path: str) -> str:
    """The folder must match exactly, and the file's name in any letter case."""
    folder, name = posixpath.split(path)
    return posixpath.join(folder, unicodedata.normalize("NFC", name).casefold())


def stem_name(path: str) -> str:
    return f"{posixpath.splitext(path)[0]}.xmp"


class Sidecars:
    def __init__(self, listing: Listing) -> None:
        self._by_key: dict[str, list[str]] = defaultdict(list)
        for path in [*listing.sidecars, *listing.failures]:
            self._by_key[name_key(path)].append(path)
        self._raws = {photo: raw for raw, photo in listing.companions.items()}
        self._images = {*listing.images, *listing.left_out}
        self._claims = Counter(
            name_key(name) for path in self._images for name in (f"{path}.xmp", stem_name(path))
        )

    def of(self, path: str) -> list[str]:
        """The photo's sidecars, with `a.jpg.xmp` before `a.xmp`."""
        return self._named(f"{path}.xmp") + self._named(stem_name(path))

    def of_raw(self, path: str) -> list[str]:
        """The sidecars of the RAW file that this JPEG stands for."""
        return self._named(f"{self._raws[path]}.xmp") if path in self._raws else []

    def all_of(self, path: str) -> list[str]:
        return self.of(path) + self.of_raw(path)

    def is_shared(self, sidecar: str) -> bool:
        return self._claims[name_key(sidecar)] > 1

    def _named(self, name: str) -> list[str]:
        found = self._by_key.get(name_key(name), [])
        # Of a.jpg and A.jpg, each keeps the sidecar that is spelt like it.
        exact = [path for path in found if path[:-4] == name[:-4]]
        return exact or [path for path in found if path[:-4] not in self._images]


@dataclass(frozen=True)
class PhotoKeywords:
    """The keywords of one photo, from each of the files that may hold some."""

    embedded: Keywords
    sidecars: Sequence[Keywords]
    raw_sidecars: Sequence[Keywords]

    @classmethod
    def of(
        cls, path: str, embedded: Keywords, names: Sidecars, parsed: Mapping[str, Keywords]
    ) -> "PhotoKeywords":
        return cls(
            embedded, [parsed[name] for name in names.of(path)], [parsed[name] for name in names.of_raw(path)]
        )

    @property
    def has_broken_sidecar(self) -> bool:
        return any(sidecar.problem for sidecar in (*self.sidecars, *self.raw_sidecars))

    def owned(self) -> list[Keyword]:
        sidecar = self.sidecars[choose(self.sidecars)] if self.sidecars else Keywords()
        return once_each(
            combine(self.embedded, sidecar) + [keyword for raw in self.raw_sidecars for keyword in raw.owned]
        )

    def machine(self) -> list[Keyword]:
        return once_each(
            keyword
            for source in (self.embedded, *self.sidecars, *self.raw_sidecars)
            for keyword in source.machine
        )


def read_sidecar(location: Location) -> bytes:
    with location.open() as file:
        return file.read(xmp.MOST_BYTES + 1)


def sidecar_keywords(location: Location) -> Keywords:
    try:
        return read_keywords(xmp.Packet(read_sidecar(location)))
    except xmp.BrokenXmp as error:
        return Keywords(problem=str(error))
    except OSError as error:
        return Keywords(problem=f"it cannot be read ({error.strerror or type(error).__name__})")


def file_keywords(location: Location) -> Keywords:
    """Reads no more of the image than its metadata."""
    with location.open() as file:
        return keywords_in(file, location.name)


def keywords_in(file: IO[bytes], name: str) -> Keywords:
    try:
        with images.opened(file, name) as image:
            return embedded_keywords(image, file)
    except images.Undecodable:
        # Most RAW formats are TIFF inside. The others have a preview all the same, but no keywords for us.
        if images.is_raw(name):
            return Keywords()
        raise
