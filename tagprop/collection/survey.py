"""A collection as the settings name it: which images there are, and the sources of their tags."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

from tagprop.collection.folders import Entry, Listing, list_folder
from tagprop.collection.hierarchy import Hierarchy
from tagprop.collection.inria import InriaSet
from tagprop.collection.sources.protocol import Findings, Metadata, Reader
from tagprop.collection.sources.registry import SOURCES
from tagprop.collection.tables import Annotation
from tagprop.collection.thesaurus import Thesaurus
from tagprop.collection.vectors import open_vectors
from tagprop.collection.word_list import ListedWord, read_word_list
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.locations import Location


@dataclass(frozen=True)
class Survey:
    listing: Listing
    readers: list[Reader]
    words: list[ListedWord]

    def read_tags(
        self, paths: Sequence[str], metadata: Metadata, known_tags: Sequence[str] = ()
    ) -> tuple[Findings, Thesaurus]:
        """What all the sources say together. They may speak of more images than `paths`.

        `known_tags` are those of the last run, which keep their names.
        """
        together, all_findings = Findings(), [reader(paths, metadata) for reader in self.readers]
        keywords = Counter(word.keyword for word in self.words)
        in_use = set(known_tags)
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
            together.notes += findings.notes
        return together, Thesaurus.of(hierarchy, self.words, in_use.union(map(hierarchy.tag_of, keywords)))


def survey(settings: Settings, known_paths: Sequence[str] = ()) -> Survey:
    """List the images and open the sources, which reads no image. `known_paths` are files seen before."""
    if settings.images is None and settings.inria is None and not settings.vectors:
        raise InputError("Name the folder of images: tagprop run IMAGES --store DIR")
    sources = [source for source in SOURCES.values() if source.is_used(settings)]
    if not sources:
        raise InputError("Vectors without images need a tag table. Name it with --tags.")
    words = read_word_list(Location(settings.vocabulary), settings.encoding) if settings.vocabulary else []
    listing = _list_files(settings, settings.images) if settings.images else _list_vectors(settings)
    unlisted = list(filter(listing.failed_at, known_paths))
    return Survey(listing, [source.open(settings, listing, unlisted) for source in sources], words)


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
