"""Matching the paths that people write to the files that exist."""

import os
import posixpath
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

from tagprop.store.locations import printable


class PathMatcher:
    """An exact match wins. Looser ones count only where they lead to a single file."""

    def __init__(self, paths: Iterable[str], root: str | None) -> None:
        self._paths = set(paths)
        roots = {root, os.path.realpath(root)} if root else set()
        self._roots = [_tidy(form).rstrip("/") + "/" for form in roots]

    def match(self, written: str) -> str | None:
        if written in self._paths:
            return written
        tidy = _tidy(written)
        for root in self._roots:
            tidy = tidy.removeprefix(root)
        return self._by_form.get(tidy) or self._by_case.get(tidy.casefold()) or self._by_stem.get(tidy)

    @cached_property
    def _by_form(self) -> dict[str, str | None]:
        return self._by(_tidy)

    @cached_property
    def _by_case(self) -> dict[str, str | None]:
        return self._by(lambda path: _tidy(path).casefold())

    @cached_property
    def _by_stem(self) -> dict[str, str | None]:
        return self._by(lambda path: posixpath.splitext(_tidy(path))[0])

    def _by(self, form: Callable[[str], str]) -> dict[str, str | None]:
        by_key: dict[str, str | None] = {}
        for path in self._paths:
            key = form(printable(path))
            by_key[key] = None if key in by_key else path
        return by_key


def _tidy(path: str) -> str:
    return posixpath.normpath(unicodedata.normalize("NFC", path.strip()).replace("\\", "/"))
