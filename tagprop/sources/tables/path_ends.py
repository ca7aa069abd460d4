"""Matching paths by their ends: those from another machine or folder, and bare file names."""

import posixpath
import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple
from urllib.parse import unquote

from tagprop.sources.decoding.contents import MEDIA_SUFFIXES
from tagprop.sources.decoding.images import is_raw
from tagprop.store.files.locations import printable

_FROM_ELSEWHERE = re.compile(r"/|\.\./|~/|[a-z][a-z0-9+]*:/")
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")  # Label Studio's. It also takes spaces and signs out of a name.
_UPLOADS = "/data/upload/"
_MAX_PARTS = 32


class Match(NamedTuple):
    """A match is doubtful if the written path has folders, but only its file name agrees. The row may be
    about a deleted photo, so such a match counts only if no row of the table matches in a better way."""

    written: str
    path: str
    is_doubtful: bool
    is_by_folders: bool


def name_of(path: str, is_written: bool) -> str:
    """A key from the file name, equal for a written path and every file that it may mean."""
    name = (_as_written(path) if is_written else _tidy(printable(path))).rpartition("/")[2]
    stem, suffix = posixpath.splitext(name)
    stem = stem if suffix in MEDIA_SUFFIXES else name
    return _as_uploaded(stem[9:] if _UPLOAD_PREFIX.match(stem) else stem)


def match_ends(
    written: Iterable[str], files: Iterable[str], taken: Collection[str], roots: Sequence[str]
) -> list[Match]:
    """Match written paths to files, all with one `name_of`. Files that are `taken` have a row already.

    The file with the longest end in common is meant, if it is the only one. Of several paths that mean one
    file, only the closest does.
    """
    by_end: dict[tuple[str, ...], dict[str, str]] = defaultdict(dict)
    for path in sorted(files, key=is_raw, reverse=True):  # So that a JPEG takes the place of its RAW file.
        *folders, name = (tidy := _tidy(printable(path))).split("/")
        photo = posixpath.splitext(tidy)[0] if is_raw(path) or name.endswith((".jpg", ".jpeg")) else tidy
        for form in {name, _as_uploaded(name), posixpath.splitext(name)[0]}:
            for end in _ends([*folders, form]):
                by_end[end][photo] = path
    claims: dict[str, list[tuple[int, bool, Match]]] = defaultdict(list)
    for text in written:
        *folders, name = (tidy := _as_written(text)).split("/")
        is_upload = tidy.startswith(_UPLOADS) or bool(_UPLOAD_PREFIX.match(name) and not name[:8].isdecimal())
        names = [name, name[9:]] if is_upload and _UPLOAD_PREFIX.match(name) else [name]
        end = next((end for form in names for end in _ends([*folders, form]) if end in by_end), ())
        if len(by_end.get(end, ())) != 1 or tidy.startswith(tuple(map(str.casefold, roots))):
            continue
        [path], is_from_elsewhere = by_end[end].values(), bool(_FROM_ELSEWHERE.match(tidy))
        is_whole = len(end) in (len(folders) + 1, path.count("/") + 1)
        is_doubtful = (
            len(end) == 1 and bool(folders) and not is_upload and not (is_whole and is_from_elsewhere)
        )
        if path not in taken and (is_whole or is_from_elsewhere):
            claims[path].append((len(end), is_upload, Match(text, path, is_doubtful, len(end) > 1)))
    matches = []
    for found in claims.values():
        longest = max(length for length, _, _ in found)
        closest = [(is_upload, match) for length, is_upload, match in found if length == longest]
        if len(closest) == 1 or all(is_upload for is_upload, _ in closest):
            matches += [match for _, match in closest]
    return matches


def _as_uploaded(name: str) -> str:
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_"))


def _ends(parts: list[str]) -> Iterator[tuple[str, ...]]:
    """Each suffix of a path's parts, the longest first."""
    return (tuple(parts[first:]) for first in range(max(len(parts) - _MAX_PARTS, 0), len(parts)))


def _as_written(text: str) -> str:
    """Label Studio serves a local file as `/data/local-files/?d=photos/a.jpg`."""
    if "?d=" in text:
        text = "/" + unquote(text.partition("?d=")[2])
    elif "://" in text or text.startswith(_UPLOADS):
        text = unquote(text.partition("?")[0])
    return _tidy(text.replace("\\", "/").strip())


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path).casefold())
