"""A collection as the settings name it: which images there are, and the sources of their tags."""

from collections.abc import Sequence
from dataclasses import dataclass

from tagprop.collection.folders import Entry, Listing, list_folder
from tagprop.collection.inria import InriaSet
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.collection.sources.registry import SOURCES
from tagprop.collection.vectors import open_vectors
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.locations import Location


@dataclass(frozen=True)
class Survey:
    listing: Listing
    readers: list[Reader]

    def read_tags(self, paths: Sequence[str], metadata: Metadata) -> Findings:
        """What all the sources say together. They may speak of more images than `paths`."""
        together = Findings()
        for reader in self.readers:
            findings = reader(paths, metadata)
            for path, annotation in findings.annotations.items():
                together.annotations[path] = annotation.joined(together.annotations.get(path))
            together.in_doubt |= findings.in_doubt
            together.parents = findings.parents | together.parents
            together.notes += findings.notes
        return together


def survey(settings: Settings, known_paths: Sequence[str] = ()) -> Survey:
    """List the images and open the sources, which reads no image. `known_paths` are files seen before."""
    if settings.images is None and settings.inria is None and not settings.vectors:
        raise InputError("Name the folder of images: tagprop run IMAGES --store DIR")
    sources = [source for source in SOURCES.values() if source.is_used(settings)]
    if not sources:
        raise InputError("Vectors without images need a tag table. Name it with --tags.")
    listing = _list_files(settings, settings.images) if settings.images else _list_vectors(settings)
    unlisted = list(filter(listing.failed_at, known_paths))
    return Survey(listing, [source.open(settings, listing, unlisted) for source in sources])


def _list_files(settings: Settings, folder: str) -> Listing:
    if settings.store == folder:
        raise InputError("The store needs a folder of its own, which may lie inside the images' folder.")
    store = Location(settings.store) if settings.store else None
    return list_folder(Location(folder), store, settings.include, settings.exclude)


def _list_vectors(settings: Settings) -> Listing:
    """A collection of vectors alone consists of the paths that they are keyed by."""
    if settings.inria:
        paths = InriaSet(settings.inria).paths()
    else:
        paths = open_vectors(next(iter(settings.vectors.values()))).paths()
    if not paths:
        raise InputError("The source lists no images.")
    return Listing(dict.fromkeys(sorted(paths), Entry(0, "")))
