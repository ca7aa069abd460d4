"""Tags from Picasa's files: the faces that it has named, and keywords that it could not put in an image."""

import posixpath
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial

from tagprop.settings import Settings
from tagprop.sources.folders.listing import Listing
from tagprop.sources.folders.picasa import PicasaFile, is_picasa_file
from tagprop.sources.metadata.sidecars import read_sidecar
from tagprop.sources.tags.protocol import Findings, Metadata
from tagprop.sources.tags.sidecar_tags import add_keywords, decoded, is_readable
from tagprop.sources.xmp.keywords import Keywords, deduplicated
from tagprop.store.files.locations import Location

MAX_BYTES = 16 * 2**20
_UNKNOWN_PEOPLE = "unknown people"  # A value of `Keywords.doubts`.
_NOTE_ON_UNKNOWN_PEOPLE = (
    "Images with faces whose names Picasa's file in their folder lacks: {}. Picasa can write the names into "
    "the images, as XMP."
)


def sections_of(
    listing: Listing, encoding: str, paths: Sequence[str], metadata: Metadata
) -> tuple[dict[str, list[str]], Mapping[str, Keywords]]:
    """The names of each photo's sections, and by name what each of those says."""
    sections = dict[str, list[str]]()
    for name in listing.sidecars:
        picasa_file, image_name = posixpath.split(name)
        if is_picasa_file(picasa_file):
            image = posixpath.join(posixpath.dirname(picasa_file), image_name)
            sections.setdefault(listing.companions.get(image, image), []).append(name)
    sidecars = {path: sections[path] for path in paths if path in sections}
    # Sections are read in the order of their names, so a folder's file is parsed once for all of them.
    parsed_file = lru_cache(maxsize=8)(partial(_parsed_file, encoding))
    return sidecars, metadata.parse_sidecars(sidecars, partial(_keywords, parsed_file))


def read_tags(listing: Listing, settings: Settings, paths: Sequence[str], metadata: Metadata) -> Findings:
    findings, (sidecars, parsed) = Findings(), sections_of(listing, settings.encoding, paths, metadata)
    for path, names in sidecars.items():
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


def _keywords(parsed_file: Callable[[Location], PicasaFile | Keywords], location: Location) -> Keywords:
    picasa_file = parsed_file(location.parent)
    if isinstance(picasa_file, Keywords):
        return picasa_file
    keywords, people, has_unknown_people, regions = picasa_file.section(location.name)
    return Keywords(
        deduplicated([name] for name in keywords + people),
        doubts=[_UNKNOWN_PEOPLE] if has_unknown_people else [],
        has_only_people=bool(people) and not keywords,
        facts={"regions": regions} if regions else {},
    )


def _parsed_file(encoding: str, location: Location) -> PicasaFile | Keywords:
    """The parsed file, or else `Keywords` whose `problem` says what is wrong with it."""
    data = read_sidecar(location, MAX_BYTES)
    if len(data) > MAX_BYTES:
        return Keywords(problem=f"it is past the limit of {MAX_BYTES:,} bytes")
    text = decoded(data, encoding)
    return PicasaFile(text) if isinstance(text, str) else text
