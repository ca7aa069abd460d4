"""The inputs that the settings name: the folders, the sources of tags, the word list and the vectors."""

from collections.abc import Iterator
from itertools import chain

from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.sources.tables.inria import InriaSet
from tagprop.sources.tables.vectors import open_vectors
from tagprop.sources.tags.protocol import TagSource
from tagprop.sources.tags.registry import SOURCES
from tagprop.sources.tags.word_list import ListedWord, read_word_list
from tagprop.store.files.locations import Location


def sources_of(settings: Settings) -> list[TagSource]:
    """The sources of tags in use. A tag table is not among them, as the scan joins that in SQL."""
    if settings.images is None and settings.inria is None and not settings.vectors:
        raise InputError("Name the folder of images: tagprop run IMAGES --store DIR")
    sources = [source for source in SOURCES.values() if source.is_used(settings)]
    if not (sources or settings.tags or settings.inria):
        raise InputError("Vectors without images need a tag table. Name it with --tags.")
    return sources


def words_of(settings: Settings) -> list[ListedWord]:
    return read_word_list(Location(settings.vocabulary), settings.encoding) if settings.vocabulary else []


def folders_of(settings: Settings) -> tuple[Location, Location | None]:
    """The images' folder and the store's folder."""
    if settings.store == settings.images:
        raise InputError("The store needs a folder of its own, which may lie inside the images' folder.")
    return Location(settings.images or ""), Location(settings.store) if settings.store else None


def vector_paths(settings: Settings) -> Iterator[str]:
    """The paths of a collection without image files, which are those of its first file of vectors."""
    source = (
        InriaSet(settings.inria) if settings.inria else open_vectors(next(iter(settings.vectors.values())))
    )
    paths = iter(source.paths())
    if (first := next(paths, None)) is None:
        raise InputError("The source lists no images.")
    return chain([first], paths)
