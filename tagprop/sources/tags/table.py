"""A tag table: the user's, or the annotations that the paper's authors publish."""

from collections import defaultdict
from functools import cache

from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.names.tag_limits import MAX_TAGS_AN_IMAGE, TOO_MANY_TAGS
from tagprop.sources.tables.inria import InriaSet
from tagprop.sources.tables.matching import PathMatcher, roots_of
from tagprop.sources.tables.path_ends import match_ends, name_of
from tagprop.sources.tables.tag_tables import MergedRows, TagTable, read_table
from tagprop.sources.tags.protocol import Findings, Reader
from tagprop.store.locations import EXAMPLES, Location, printable, some_of

_MAX_PATHS_TOLD_APART = 100_000  # Past that, a path that matches nothing may be counted more than once.


class Table:
    name = "table"

    def is_used(self, settings: Settings) -> bool:
        return bool(settings.tags or settings.inria)

    def open(self, settings: Settings, listing: Listing) -> Reader:
        """Only the rows that may match a file are kept, so memory follows the images and not the table."""
        table, files = table_of(settings), [*listing.images, *listing.companions, *listing.left_out]
        matcher, by_name = PathMatcher(files, settings.images), cache(lambda: _by_name(files))
        of_files = MergedRows()
        of_names: dict[str, MergedRows] = defaultdict(MergedRows)
        unmatched: dict[str, None] = {}
        n_more = 0
        for written, tags, test in table.rows:
            if (path := matcher.match(written)) is not None:
                of_files.add(path, tags, test)
                continue
            if (name := name_of(written, is_written=True)) in by_name():
                of_names[name].add(written, tags, test)
            elif len(unmatched) >= _MAX_PATHS_TOLD_APART and written not in unmatched:
                n_more += 1
                continue
            unmatched[written] = None
        matched = of_files.annotations()
        doubtful = {name: rows.annotations() for name, rows in of_names.items()}
        roots, by_ends = roots_of(settings.images), dict[str, str]()
        matches = [
            (match, rows[match.written])
            for name, rows in doubtful.items()
            for match in match_ends(rows, by_name()[name], matched, roots)
        ]
        has_our_folders = bool(matched) or any(match.is_by_folders for match, _ in matches)
        for (written, path, is_doubtful, _), annotation in matches:
            if not (is_doubtful and has_our_folders):
                matched[path], by_ends[written] = annotation.joined(matched.get(path)), path
                del unmatched[written]
        findings = Findings(notes=table.notes)
        for path, annotation in matched.items():
            photo = listing.companions.get(path, path)
            findings.annotations[photo] = annotation.joined(findings.annotations.get(photo))
            if len(findings.annotations[photo].tags) > MAX_TAGS_AN_IMAGE:
                raise too_many_tags(settings, photo)
        for photo in filter(
            lambda photo: photo in listing.images and findings.annotations[photo].tags, findings.annotations
        ):
            findings.read.count("tags in the table", photo)
        if by_ends:
            findings.notes.append(note_on_ends(len(by_ends), *min(by_ends.items())))
        if examples := list(unmatched)[:EXAMPLES]:
            described, image = (
                some_of(examples, len(unmatched) + n_more),
                printable(next(iter(listing.images))),
            )
            findings.notes.append(check_matches(bool(matched), examples[0], image, described))
        return lambda paths, metadata: findings


def _by_name(files: list[str]) -> dict[str, list[str]]:
    by_name = defaultdict(list)
    for path in files:
        by_name[name_of(path, is_written=False)].append(path)
    return by_name


def table_of(settings: Settings) -> TagTable:
    return (
        read_table(Location(settings.tags), settings)
        if settings.tags
        else InriaSet(settings.inria or "").table()
    )


def too_many_tags(settings: Settings, path: str) -> InputError:
    return InputError(f"{printable(settings.tags or '')}, the rows of {printable(path)}: {TOO_MANY_TAGS}.")


def note_on_ends(count: int, written: str, path: str) -> str:
    return f"Paths in the tag table that match by their ends: {count:,} ({written} is {printable(path)})."


def check_matches(has_matches: bool, first_unmatched: str, image: str, unmatched: str) -> str:
    """The note on a table with paths that match no file. Where none does, it is refused."""
    if not has_matches:
        raise InputError(
            f"No row of the tag table matches a file. Its paths look like {first_unmatched!r}, and the "
            f"images' like {image!r}. A path must end as just one image's does: where names repeat, give "
            "their folders too."
        )
    return f"Paths in the tag table that match no file: {unmatched}."
