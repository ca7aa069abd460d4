"""Finding RAW+JPEG pairs, which count as one photo."""

import re
from collections import defaultdict
from collections.abc import Collection

from tagprop.sources.decoding import heif
from tagprop.sources.decoding.images import is_raw
from tagprop.sources.folders.sidecar_names import name_key, stem_name
from tagprop.sources.folders.walking import suffix_of

# What a camera writes beside a RAW file. JPEG comes first, as it needs no extra to be read.
_DEVELOPED = (".jpg", ".jpeg", *heif.SUFFIXES)
# Pixel phones add each file's role to the shot's name: `.MP`, `.NIGHT`, `.RAW-01.COVER`, `.RAW-02.ORIGINAL`.
_PIXEL_ROLE = re.compile(r"(?:(?<=pxl_[0-9]{8}_[0-9]{9})\.|\.raw-[0-9]{2}\b)[^/]*$")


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


def _stem(path: str) -> str:
    return name_key(stem_name(path, ""))


def _shot_name(path: str) -> str:
    return _PIXEL_ROLE.sub("", _stem(path))


def _rank(raw: str, path: str) -> tuple[bool, bool, int, str]:
    """Sort the best partner first: a phone's edited copy ends in `~2`, and later frames sort later."""
    return _stem(path) != _stem(raw), "~" in path, _DEVELOPED.index(suffix_of(path)), path
