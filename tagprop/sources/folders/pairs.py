"""Finding the files that count as one photo: RAW+JPEG pairs, and the two parts of a Live Photo."""

import math
import re
from collections import defaultdict
from collections.abc import Collection, Mapping
from contextlib import suppress

from tagprop.sources.decoding import heif
from tagprop.sources.decoding.images import is_raw
from tagprop.sources.folders.sidecar_names import name_key, stem_name
from tagprop.sources.folders.walking import Entry, suffix_of
from tagprop.sources.metadata.film_metadata import seconds_of_quicktime
from tagprop.store.files.locations import Location

# What a camera writes beside a RAW file. JPEG comes first, as it needs no extra to be read.
_DEVELOPED = (".jpg", ".jpeg", *heif.SUFFIXES)
# Pixel phones add each file's role to the shot's name: `.MP`, `.NIGHT`, `.RAW-01.COVER`, `.RAW-02.ORIGINAL`.
_PIXEL_ROLE = re.compile(r"(?:(?<=pxl_[0-9]{8}_[0-9]{9})\.|\.raw-[0-9]{2}\b)[^/]*$")
_LIVE_SUFFIXES, _MAX_LIVE_SECONDS, _MAX_LIVE_BYTES = (".mov", ".mp4"), 4.5, 20_000_000


def companions_among(images: Collection[str]) -> dict[str, str]:
    """Map each RAW file that is one of a pair to its JPEG or HEIC file.

    >>> companions_among(["a.NEF", "a.jpg", "b.dng"])
    {'a.NEF': 'a.jpg'}
    """
    raw_files = list(filter(is_raw, images))
    developed = defaultdict(list)
    for path in images if raw_files else ():
        if suffix_of(path) in _DEVELOPED:
            developed[_shot_name(path)].append(path)
    return {
        raw: min(candidates, key=lambda path: _rank(raw, path))
        for raw in raw_files
        if (candidates := developed.get(_shot_name(raw)))
    }


def live_films_among(root: Location, images: Mapping[str, Entry]) -> dict[str, str]:
    """Map the film of each Live Photo to its photo. A longer film with a photo's name stands for itself."""
    films = [
        path for path in images if suffix_of(path) in _LIVE_SUFFIXES and images[path].size <= _MAX_LIVE_BYTES
    ]
    photos = {
        _stem(path): path for path in sorted(images, reverse=True) if films and suffix_of(path) in _DEVELOPED
    }
    return {film: photos[_stem(film)] for film in films if _stem(film) in photos and _is_short(root / film)}


def _is_short(film: Location) -> bool:
    with suppress(OSError), film.open() as file:
        return (seconds_of_quicktime(file) or math.inf) <= _MAX_LIVE_SECONDS
    return False


def _stem(path: str) -> str:
    return name_key(stem_name(path, ""))


def _shot_name(path: str) -> str:
    return _PIXEL_ROLE.sub("", _stem(path))


def _rank(raw: str, path: str) -> tuple[bool, bool, int, str]:
    """Sort the best partner first: a phone's edited copy ends in `~2`, and later frames sort later."""
    return _stem(path) != _stem(raw), "~" in path, _DEVELOPED.index(suffix_of(path)), path
