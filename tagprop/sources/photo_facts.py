"""The one rule that gives a photo its date and its other facts, from itself and the files beside it."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from tagprop.sources.folders.listing import Listing
from tagprop.sources.metadata.dates import date_in_name, first_date
from tagprop.sources.metadata.facts import Facts, with_upright_boxes
from tagprop.sources.metadata.sidecars import UNREAD, sidecar_keywords
from tagprop.sources.tags import picasa, takeout
from tagprop.sources.tags.json_files import read_json
from tagprop.sources.tags.protocol import Metadata
from tagprop.sources.xmp.keywords import Keywords, Rules


class PhotoFacts(NamedTuple):
    date: str
    facts: Facts


def facts_by_path(
    listing: Listing, rules: Rules, paths: Sequence[str], metadata: Metadata
) -> dict[str, PhotoFacts]:
    """The date and the facts of each photo, whichever sources its tags come from.

    The first of these dates counts: the owner's correction in a sidecar, the image's EXIF, XMP and IPTC,
    those of its RAW file, the date on which a sidecar says that it was digitised, Takeout's JSON, and its
    name. Any other fact comes from a sidecar, else a JSON file, else the image, else its RAW file. The
    regions may also come from Picasa's file.

    A photo is left out where one of those files cannot be read at the moment, so that it keeps what it had.
    """
    names, parse = listing.sidecar_names, partial(sidecar_keywords, rules)
    inside = dict(zip(paths, metadata.embedded(paths), strict=True))
    sidecars = {path: names.of_all_files(path, names.of) for path in paths}
    # A RAW file is opened only for a photo that has no date inside it.
    raws = {path: names.raws_of(path) for path in paths if not inside[path].taken}
    json_files = {path: takeout.file_of(names, path) for path in paths} if names.has_any(".json") else {}
    parsed = {
        **metadata.parse_sidecars(sidecars, parse),
        **metadata.parse_sidecars(raws, parse),
        **metadata.parse_sidecars(json_files, read_json),
    }
    in_picasa, sections = picasa.sections_of(listing, rules.encoding, paths, metadata)
    away, found = _unavailable(listing, parsed), {}
    for path in paths:
        beside = sidecars[path], raws.get(path, []), json_files.get(path, [])
        if path not in listing.images or not all(map(away.isdisjoint, beside)):
            continue
        in_sidecars, in_raw, in_json = ([parsed[name] for name in files] for files in beside)
        own = inside[path].taken or first_date(file.taken for file in in_raw)
        date = (
            # Tools copy the image's date into their sidecars, and one such copy must not hide a correction.
            first_date(file.taken for file in in_sidecars if _corrects(file.taken, own))
            or own
            or first_date(file.digitised for file in in_sidecars)
            or first_date(file.taken for file in in_json)
            or date_in_name(path)
        )
        weakest_first = [
            *(sections[name] for name in in_picasa.get(path, ())),
            *in_raw,
            inside[path],
            *in_json,
            *reversed(in_sidecars),
        ]
        facts = {name: value for file in weakest_first for name, value in file.facts.items()}
        found[path] = PhotoFacts(date, with_upright_boxes(facts, inside[path].facts.get("orientation", 1)))
    return found


def _corrects(in_sidecar: str, in_image: str) -> bool:
    """Whether a sidecar's date corrects the image's. The same day without a time does not."""
    return not in_image.startswith(in_sidecar)


def _unavailable(listing: Listing, parsed: Mapping[str, Keywords]) -> set[str]:
    return {
        name for name, found in parsed.items() if name in listing.failures or found.problem.startswith(UNREAD)
    }
