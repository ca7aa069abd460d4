"""The faces that Picasa has named, and the keywords that it could not write into an image."""

import posixpath
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import webencodings

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.picasa import PicasaFile, is_picasa_file
from tagprop.sources.tags.protocol import Findings, Metadata, Reader
from tagprop.sources.tags.sidecar_tags import add_keywords, is_readable
from tagprop.sources.xmp.keywords import Keywords, once_each
from tagprop.store.locations import Location

MAX_BYTES = 16 * 2**20
_UNKNOWN_PEOPLE = "unknown people"  # A doubt.
_NOTE_ON_UNKNOWN_PEOPLE = (
    "Images with faces whose names Picasa's file in their folder lacks: {}. Picasa can write the names into "
    "the images, as XMP."
)


class Picasa:
    name = "picasa"

    def is_used(self, settings: Settings) -> bool:
        return settings.reads_keywords

    def open(self, settings: Settings, listing: Listing) -> Reader:
        return partial(_read, listing, settings.encoding)


def _read(listing: Listing, encoding: str, paths: Sequence[str], metadata: Metadata) -> Findings:
    findings, sections = Findings(), dict[str, list[str]]()
    for name in listing.sidecars:
        picasa_file, image_name = posixpath.split(name)
        if is_picasa_file(picasa_file):
            image = posixpath.join(posixpath.dirname(picasa_file), image_name)
            sections.setdefault(listing.companions.get(image, image), []).append(name)
    beside = {path: sections[path] for path in paths if path in sections}
    # Sections are read in the order of their names, so a folder's file is parsed once for all of them.
    parsed_file = lru_cache(maxsize=8)(partial(_parsed_file, encoding))
    parsed = metadata.parse_sidecars(beside, partial(_keywords, parsed_file))
    for path, names in beside.items():
        for name in names:
            found = parsed[name]
            if not is_readable(findings, path, posixpath.dirname(name), found):
                continue
            if _UNKNOWN_PEOPLE in found.doubts:
                findings.doubts.count(_NOTE_ON_UNKNOWN_PEOPLE, path)
            if found.owned:
                add_keywords(findings, path, found.owned, found.has_only_people)
                findings.read.count("people or keywords in Picasa's files", path)
    return findings


def _keywords(parsed_file: Callable[[Location], PicasaFile | str], location: Location) -> Keywords:
    picasa_file = parsed_file(location.parent)
    if isinstance(picasa_file, str):
        return Keywords(problem=picasa_file)
    keywords, people, has_unknown_people = picasa_file.section(location.name)
    return Keywords(
        once_each([name] for name in keywords + people),
        doubts=[_UNKNOWN_PEOPLE] if has_unknown_people else [],
        has_only_people=bool(people) and not keywords,
    )


def _parsed_file(encoding: str, location: Location) -> PicasaFile | str:
    """The file, or what is wrong with it."""
    with location.open() as file:
        data = file.read(MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        return f"it is past the limit of {MAX_BYTES:,} bytes"
    try:
        return PicasaFile(webencodings.decode(data, encoding, errors="strict")[0])
    except (UnicodeDecodeError, LookupError):
        return f"it is not {encoding} text, so name its encoding with --encoding"
