"""A collection as the settings name it: which images there are, and the sources of their tags."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, islice

from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing, TooManyFiles, list_folder
from tagprop.sources.folders.walking import Entry
from tagprop.sources.names.hierarchy import Hierarchy
from tagprop.sources.tables.inria import InriaSet
from tagprop.sources.tables.tag_tables import Annotation
from tagprop.sources.tables.vectors import open_vectors
from tagprop.sources.tags.limits import within_limits
from tagprop.sources.tags.protocol import Findings, Metadata, Reader, TagSource
from tagprop.sources.tags.registry import SOURCES
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.sources.tags.word_list import ListedWord, read_word_list
from tagprop.store.locations import Location


@dataclass(frozen=True)
class Survey:
    listing: Listing
    readers: list[Reader]
    words: list[ListedWord]

    def read_tags(self, paths: Sequence[str], metadata: Metadata) -> tuple[Findings, Thesaurus]:
        """What all the sources say together. They may speak of more images than `paths`."""
        together, all_findings = Findings(), [within_limits(read(paths, metadata)) for read in self.readers]
        keywords = Counter(word.keyword for word in self.words)
        in_use: set[str] = set()
        for findings in all_findings:
            keywords.update(tuple(keyword) for found in findings.keywords.values() for keyword in found)
            in_use.update(tag for annotation in findings.annotations.values() for tag in annotation.tags)
        hierarchy = Hierarchy(keywords, in_use)
        for findings in all_findings:
            named = (
                (path, Annotation(list(map(hierarchy.tag_of, found))))
                for path, found in findings.keywords.items()
            )
            for path, annotation in chain(findings.annotations.items(), named):
                together.annotations[path] = annotation.joined(together.annotations.get(path))
            together.in_doubt |= findings.in_doubt
            together.add_remarks(findings)
        return together, Thesaurus.of(hierarchy, self.words, in_use.union(map(hierarchy.tag_of, keywords)))


def survey(settings: Settings, max_files: float = math.inf) -> Survey:
    """List the images and open the sources in this process, which reads no image."""
    sources, words = sources_of(settings), words_of(settings)
    n_read = None if math.isinf(max_files) else int(max_files) + 1
    if settings.images:
        listing = list_folder(*folders_of(settings), settings.include, settings.exclude, max_files)
    elif len(paths := list(islice(vector_paths(settings), n_read))) <= max_files:
        listing = Listing(dict.fromkeys(sorted(paths), Entry(0, "")))
    else:
        raise TooManyFiles
    return Survey(listing, [source.open(settings, listing) for source in sources], words)


def sources_of(settings: Settings) -> list[TagSource]:
    if settings.images is None and settings.inria is None and not settings.vectors:
        raise InputError("Name the folder of images: tagprop run IMAGES --store DIR")
    if not (sources := [source for source in SOURCES.values() if source.is_used(settings)]):
        raise InputError("Vectors without images need a tag table. Name it with --tags.")
    return sources


def words_of(settings: Settings) -> list[ListedWord]:
    return read_word_list(Location(settings.vocabulary), settings.encoding) if settings.vocabulary else []


def folders_of(settings: Settings) -> tuple[Location, Location | None]:
    """Those of the images and of the store."""
    if settings.store == settings.images:
        raise InputError("The store needs a folder of its own, which may lie inside the images' folder.")
    return Location(settings.images or ""), Location(settings.store) if settings.store else None


def vector_paths(settings: Settings) -> Iterator[str]:
    """A collection of vectors alone consists of the paths that they are keyed by."""
    source = (
        InriaSet(settings.inria) if settings.inria else open_vectors(next(iter(settings.vectors.values())))
    )
    paths = iter(source.paths())
    if (first := next(paths, None)) is None:
        raise InputError("The source lists no images.")
    return chain([first], paths)
