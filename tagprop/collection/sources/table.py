"""A tag table: the user's, or the annotations that the paper's authors publish."""

from tagprop.collection.folders import Listing
from tagprop.collection.inria import InriaSet
from tagprop.collection.matching import PathMatcher
from tagprop.collection.sources.protocol import Findings, Reader
from tagprop.collection.tables import TagTable, read_table
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.locations import Location, printable, some_of


class Table:
    name = "table"

    def is_used(self, settings: Settings) -> bool:
        return bool(settings.tags or settings.inria)

    def open(self, settings: Settings, listing: Listing) -> Reader:
        table = table_of(settings)
        matcher = PathMatcher([*listing.images, *listing.companions, *listing.left_out], settings.images)
        findings, unmatched = Findings(notes=table.notes), []
        for written, annotation in table.entries().items():
            if (path := matcher.match(written)) is None:
                unmatched.append(written)
            else:
                path = listing.companions.get(path, path)
                findings.annotations[path] = annotation.joined(findings.annotations.get(path))
        if unmatched:
            example = printable(next(iter(listing.images)))
            findings.notes.append(
                check_matches(bool(findings.annotations), unmatched[0], example, some_of(unmatched))
            )
        return lambda paths, metadata: findings


def table_of(settings: Settings) -> TagTable:
    return (
        read_table(Location(settings.tags), settings)
        if settings.tags
        else InriaSet(settings.inria or "").table()
    )


def check_matches(has_matches: bool, first_unmatched: str, image: str, unmatched: str) -> str:
    """The note on a table with paths that match no file. Where none does, it is refused."""
    if not has_matches:
        raise InputError(
            f"No row of the tag table matches a file. Its paths look like {first_unmatched!r}, and the "
            f"images' like {image!r}: paths start inside the images' folder."
        )
    return f"Paths in the tag table that match no file: {unmatched}."
