"""Matching the paths that people write to the files that exist."""

import os
import posixpath
import unicodedata
from collections.abc import Iterable
from functools import cache, cached_property

from tagprop.store.locations import printable


class PathMatcher:
    """An exact match wins. Looser ones count only where they lead to a single file."""

    def __init__(self, paths: Iterable[str], root: str | None) -> None:
        self._paths = set(paths)
        self._roots = roots_of(root)

    def match(self, written: str) -> str | None:
        if written in self._paths:
            return written
        found = map(dict.get, self._by_form, written_forms(written, self._roots))
        return next(filter(None, found), None)

    @cached_property
    def _by_form(self) -> list[dict[str, str | None]]:
        by_form: list[dict[str, str | None]] = [{}, {}, {}]
        for path in self._paths:
            for by_key, key in zip(by_form, loose_forms(path), strict=True):
                by_key[key] = None if key in by_key else path
        return by_form


@cache
def roots_of(root: str | None) -> list[str]:
    return [_tidy(form).rstrip("/") + "/" for form in ({root, os.path.realpath(root)} if root else ())]


def loose_forms(path: str) -> tuple[str, str, str]:
    """A file's path tidied, and then in one letter case, and without its extension."""
    tidy = _tidy(printable(path))
    return tidy, tidy.casefold(), posixpath.splitext(tidy)[0]


def written_forms(written: str, roots: Iterable[str]) -> tuple[str, str, str]:
    """What to look for among each of the `loose_forms`, in turn."""
    tidy = _tidy(written)
    for root in roots:
        tidy = tidy.removeprefix(root)
    return tidy, tidy.casefold(), tidy


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/"))
