"""What a photo's keywords are, from inside it and from its sidecars."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import IO

from tagprop.collection import images, xmp
from tagprop.collection.embedded import embedded_keywords
from tagprop.collection.keywords import Keyword, Keywords, choose, combine, once_each, read_keywords
from tagprop.collection.sidecar_names import Sidecars
from tagprop.store.locations import Location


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
