"""Sorting the files that a walk has found into images, sidecars, companion RAW files and the rest."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePosixPath

from tagprop.errors import InputError
from tagprop.sources.decoding.contents import MEDIA_SUFFIXES
from tagprop.sources.example_counter import ExampleCounter
from tagprop.sources.folders.pairs import companions_among, live_films_among
from tagprop.sources.folders.picasa import is_picasa_file, section_name
from tagprop.sources.folders.sidecar_names import SUFFIXES, SidecarIndex
from tagprop.sources.folders.sidecar_owners import owners_of
from tagprop.sources.folders.walking import Entry, FoundFiles, Walk, matches, suffix_of
from tagprop.store.files.locations import EXAMPLES, Location, printable


@dataclass
class Listing:
    """The files of a collection, or of some of its folders. Paths are relative to the root and use "/"."""

    images: dict[str, Entry] = field(default_factory=dict)
    sidecars: dict[str, Entry] = field(default_factory=dict)  # XMP, text, JSON and Picasa's sections.
    raw_files: dict[str, Entry] = field(default_factory=dict)  # The RAW files in `companions`.
    # For each RAW file of a RAW+JPEG pair, the JPEG or HEIC file, which counts as the photo.
    companions: dict[str, str] = field(default_factory=dict)
    owners: dict[str, str] = field(default_factory=dict)  # The photo of each ambiguous `a.xmp`.
    left_out: list[str] = field(default_factory=list)  # Images that `include` or `exclude` filter out.
    failures: dict[str, str] = field(default_factory=dict)  # Unreadable files and folders, with the reasons.
    passed_over: ExampleCounter = field(default_factory=ExampleCounter)
    other_kinds: Counter[str] = field(default_factory=Counter)  # Files that are not read, by their extension.

    @cached_property
    def sidecar_names(self) -> SidecarIndex:
        photos = [*self.images, *self.left_out]
        return SidecarIndex([*self.sidecars, *self.failures], photos, self.companions, self.owners)

    def entry(self, path: str) -> Entry | None:
        """The size and stamp of an image, a sidecar or a companion RAW file."""
        return self.sidecars.get(path) or self.images.get(path) or self.raw_files.get(path)

    def modified(self, path: str) -> float | None:
        """A local file's modification time in seconds. None for a remote file, whose stamp is no time."""
        stamp = entry.stamp if (entry := self.entry(path)) else ""
        return int(stamp) / 1e9 if stamp.isdecimal() and len(stamp) in (18, 19) else None

    def failed_at(self, path: str) -> bool:
        """Whether a file, or a folder above it, could not be read."""
        if not self.failures:
            return False
        folders = (f"{folder}/" for folder in PurePosixPath(path).parents)
        return any(name in self.failures for name in (path, *folders))


def list_folder(
    root: Location, store: Location | None, include: Sequence[str], exclude: Sequence[str]
) -> Listing:
    """Walk and list a whole collection in this process. A folder without images is an `InputError`."""
    everything = FoundFiles()
    for found in Walk(root, store, exclude, lambda found: found).run():
        everything.files += found.files
        everything.failures |= found.failures
        everything.ignored |= found.ignored
    listing = listing_of(root, everything, include, exclude)
    if not listing.images:
        raise no_images(root, include, exclude, listing.other_kinds)
    return listing


def listing_of(root: Location, found: FoundFiles, include: Sequence[str], exclude: Sequence[str]) -> Listing:
    """Classify the files that a walk has found. `found` must hold whole folders, so that pairs are seen."""
    listing, picasa_files = Listing(failures=found.failures), {}
    for path, size, stamp in sorted(found.files):
        if (suffix := suffix_of(path)) == ".xmp" or (suffix in SUFFIXES and not matches(path, exclude)):
            listing.sidecars[path] = Entry(size, stamp)
        elif suffix in MEDIA_SUFFIXES:
            if (not include or matches(path, include)) and not matches(path, exclude):
                listing.images[path] = Entry(size, stamp)
            else:
                listing.left_out.append(path)
                listing.passed_over.count("images that `include` or `exclude` leave out", path)
        elif is_picasa_file(path):
            if not matches(path, exclude):
                picasa_files[path] = Entry(size, stamp)
        else:
            listing.passed_over.count("files of other kinds", path)
            if not matches(path, exclude):
                listing.other_kinds[posixpath.splitext(path)[1].lower() or "without an extension"] += 1
    for folder in found.ignored:
        listing.passed_over.count("folders that hold no originals", folder)
    listing.companions = companions_among(listing.images)
    listing.raw_files = {path: listing.images.pop(path) for path in listing.companions}
    for film in live_films_among(root, listing.images):
        del listing.images[film]
        listing.passed_over.count("films of Live Photos, for which their photos stand", film)
    photos = [*listing.images, *listing.left_out]
    listing.owners = owners_of(root, listing.sidecars, photos, listing.companions)
    _add_picasa_sections(listing, picasa_files)
    return listing


def no_images(
    root: Location, include: Sequence[str], exclude: Sequence[str], other_kinds: Counter[str]
) -> InputError:
    advice = "Check `include` and `exclude`." if include or exclude else "If it is a share, is it mounted?"
    left_out = f" {note_on_other_kinds(other_kinds)}" if other_kinds else ""
    return InputError(f"{root} holds no images. {advice}{left_out}")


def note_on_other_kinds(counts: Counter[str]) -> str:
    kinds = sorted(counts, key=lambda kind: (-counts[kind], kind))
    shown = [f"{counts[kind]:,} {printable(kind)}" for kind in kinds[:EXAMPLES]]
    more = ", …" if len(kinds) > EXAMPLES else ""
    return f"Files that were left out for their kind: {counts.total():,} ({', '.join(shown)}{more})."


def _add_picasa_sections(listing: Listing, picasa_files: dict[str, Entry]) -> None:
    by_folder = defaultdict(list)
    for name in picasa_files:
        by_folder[posixpath.dirname(name)].append(name)
    for path in [*listing.images, *listing.companions] if picasa_files else ():
        for name in by_folder.get(posixpath.dirname(path), ()):
            listing.sidecars[section_name(name, path)] = picasa_files[name]
