"""A collection's source as the settings name it: which images there are, and what the table says of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from tagprop.collection.folders import Entry, Listing, list_folder
from tagprop.collection.inria import InriaSet
from tagprop.collection.matching import PathMatcher
from tagprop.collection.tables import Annotation, TagTable, read_table
from tagprop.collection.vectors import open_vectors
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.locations import Location, printable

_EXAMPLES = 5


@dataclass
class Survey:
    listing: Listing
    annotations: dict[str, Annotation] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


def survey(settings: Settings, known_paths: Sequence[str] = ()) -> Survey:
    """Reads no image. `known_paths` are files seen before, which may lie in a folder that fails to list."""
    if settings.images is None and settings.inria is None and not settings.vectors:
        raise InputError("Name the folder of images: tagprop run IMAGES --store DIR")
    listing = None
    if settings.images:
        store = Location(settings.store) if settings.store else None
        if settings.store == settings.images:
            raise InputError("The store needs a folder of its own, which may lie inside the images' folder.")
        listing = list_folder(Location(settings.images), store, settings.include, settings.exclude)
    table = _table(settings)
    listing = listing or _without_files(settings, table)
    found = Survey(listing, notes=table.notes)
    matcher = PathMatcher(
        [*listing.images, *listing.companions, *listing.left_out, *filter(listing.failed_at, known_paths)],
        settings.images,
    )
    unmatched = []
    for written, annotation in table.entries.items():
        if (path := matcher.match(written)) is None:
            unmatched.append(written)
            continue
        merged = found.annotations.setdefault(listing.companions.get(path, path), Annotation())
        merged.tags += annotation.tags
        merged.test |= annotation.test
    if unmatched and not found.annotations:
        raise InputError(
            f"No row of the tag table matches a file. Its paths look like {unmatched[0]!r}, and the "
            f"images' like {printable(next(iter(listing.images)))!r}: paths start inside the images' folder."
        )
    if unmatched:
        found.notes.append(f"Paths in the tag table that match no file: {some_of(unmatched)}.")
    return found


def some_of(names: Sequence[str]) -> str:
    """A count with examples, such as `7 (a, b, c, d, e, …)`."""
    shown = ", ".join(map(printable, names[:_EXAMPLES])) + ", …" * (len(names) > _EXAMPLES)
    return f"{len(names):,} ({shown})"


def _table(settings: Settings) -> TagTable:
    if settings.tags:
        return read_table(Location(settings.tags), settings)
    if settings.inria:
        return InriaSet(settings.inria).table()
    if not settings.images:
        raise InputError("Vectors without images need a tag table. Name it with --tags.")
    return TagTable()


def _without_files(settings: Settings, table: TagTable) -> Listing:
    """A collection of vectors alone consists of the paths that they are keyed by."""
    paths = table.entries if settings.inria else open_vectors(next(iter(settings.vectors.values()))).paths()
    if not paths:
        raise InputError("The source lists no images.")
    return Listing(dict.fromkeys(sorted(paths), Entry(0, "")))
