"""Which RAW files are one photo with a JPEG or HEIC file beside them."""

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
    """From each RAW file that has one to the image that stands for it."""
    raw_files = list(filter(is_raw, images))
    developed = defaultdict(list)
    for path in images if raw_files else ():
        if suffix_of(path) in _DEVELOPED:
            developed[_shot(path)].append(path)
    return {
        raw: min(candidates, key=lambda path: _rank(raw, path))
        for raw in raw_files
        if (candidates := developed.get(_shot(raw)))
    }


def _stem(path: str) -> str:
    return name_key(stem_name(path, ""))


def _shot(path: str) -> str:
    return _PIXEL_ROLE.sub("", _stem(path))


def _rank(raw: str, path: str) -> tuple[bool, bool, int, str]:
    """An edited copy on a phone ends in `~2`, and a later frame of the shot has a higher number."""
    return _stem(path) != _stem(raw), "~" in path, _DEVELOPED.index(suffix_of(path)), path
