"""The one rule that gives a photo its date, from the photo itself and from the files beside it."""

from collections.abc import Mapping, Sequence
from functools import partial

from tagprop.sources.folders.listing import Listing
from tagprop.sources.metadata.dates import date_in_name, first_date
from tagprop.sources.metadata.sidecars import UNREAD, sidecar_keywords
from tagprop.sources.tags import takeout
from tagprop.sources.tags.json_files import read_json
from tagprop.sources.tags.protocol import Metadata
from tagprop.sources.xmp.keywords import Keywords, Rules


def dates_of(listing: Listing, rules: Rules, paths: Sequence[str], metadata: Metadata) -> dict[str, str]:
    """The date of each photo, whichever sources its tags come from.

    The first of these counts: the owner's correction in a sidecar, the image's EXIF, XMP and IPTC, those of
    its RAW file, the date on which a sidecar says that it was digitised, Takeout's JSON, and its name.
    A photo is left out where one of those files cannot be read at the moment, so that it keeps its last date.
    """
    names, parse = listing.sidecar_names, partial(sidecar_keywords, rules)
    inside = {path: found.taken for path, found in zip(paths, metadata.embedded(paths), strict=True)}
    sidecars = {path: names.of_all_files(path, names.of) for path in paths}
    # RAW files and Takeout's JSON are opened only for a photo that has no date inside it.
    raws = {path: names.raws_of(path) for path in paths if not inside[path]}
    undated = [path for path in paths if not inside[path]] if names.has_any(".json") else []
    json_files = {path: takeout.file_of(names, path) for path in undated}
    parsed = {
        **metadata.parse_sidecars(sidecars, parse),
        **metadata.parse_sidecars(raws, parse),
        **metadata.parse_sidecars(json_files, read_json),
    }
    away = _unavailable(listing, parsed)

    dates = {}
    for path in paths:
        its_raw, its_json = raws.get(path, []), json_files.get(path, [])
        if path not in listing.images or not away.isdisjoint([*sidecars[path], *its_raw, *its_json]):
            continue
        own = inside[path] or first_date(parsed[name].taken for name in its_raw)
        dates[path] = (
            # Tools copy the image's date into their sidecars, and one such copy must not hide a correction.
            first_date(parsed[name].taken for name in sidecars[path] if _corrects(parsed[name].taken, own))
            or own
            or first_date(parsed[name].digitised for name in sidecars[path])
            or first_date(parsed[name].taken for name in its_json)
            or date_in_name(path)
        )
    return dates


def _corrects(in_sidecar: str, in_image: str) -> bool:
    """Whether a sidecar's date corrects the image's. The same day without a time does not."""
    return not in_image.startswith(in_sidecar)


def _unavailable(listing: Listing, parsed: Mapping[str, Keywords]) -> set[str]:
    return {
        name for name, found in parsed.items() if name in listing.failures or found.problem.startswith(UNREAD)
    }
