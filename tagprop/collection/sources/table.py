"""A tag table: the user's, or the annotations that the paper's authors publish."""

from collections.abc import Sequence

from tagprop.collection.folders import Listing
from tagprop.collection.inria import InriaSet
from tagprop.collection.matching import PathMatcher
from tagprop.collection.sources.protocol import Findings, Reader
from tagprop.collection.tables import read_table
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.store.locations import Location, printable, some_of


class Table:
    name = "table"

    def is_used(self, settings: Settings) -> bool:
        return bool(settings.tags or settings.inria)

    def open(self, settings: Settings, listing: Listing, unlisted: Sequence[str]) -> Reader:
        if settings.tags:
            table = read_table(Location(settings.tags), settings)
        else:
            table = InriaSet(settings.inria or "").table()
        matcher = PathMatcher(
            [*listing.images, *listing.companions, *listing.left_out, *unlisted], settings.images
        )
        findings, unmatched = Findings(notes=table.notes), []
        for written, annotation in table.entries.items():
            if (path := matcher.match(written)) is None:
                unmatched.append(written)
            else:
                path = listing.companions.get(path, path)
                findings.annotations[path] = annotation.joined(findings.annotations.get(path))
        if unmatched and not findings.annotations:
            example = printable(next(iter(listing.images)))
            raise InputError(
                f"No row of the tag table matches a file. Its paths look like {unmatched[0]!r}, and the "
                f"images' like {example!r}: paths start inside the images' folder."
            )
        if unmatched:
            findings.notes.append(f"Paths in the tag table that match no file: {some_of(unmatched)}.")
        return lambda paths, metadata: findings
