"""One version's images: from a hash or a path to the row, and from the row to a name or a small picture."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np

from tagprop.catalog.matching import find_paths
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.sources.decoding import images
from tagprop.sources.decoding.limits import MAX_BYTES, Undecodable
from tagprop.sources.files import sha256_of
from tagprop.store.locations import Location, printable
from tagprop.store.snapshot import Snapshot

START_DIGITS = 8  # Of a hash, where a page's address has to name many images.
GONE = "This image is no longer in the collection. It may have been edited or deleted."


class NotFound(InputError):
    pass


class Pictures:
    def __init__(self, snapshot: Snapshot) -> None:
        self._catalog, self._folder = snapshot.catalog, snapshot.manifest.settings["images"]

    def row_of(self, sha256: str) -> int:
        if not (rows := self._catalog.rows_of([sha256])):
            raise NotFound(GONE)
        return rows[sha256]

    def row_at(self, written: str) -> int:
        """The row at a path in the collection, as a person would write it."""
        if (row := self.rows_at([written]).get(written)) is None:
            raise InputError(f"The collection has no image at {printable(written)}.")
        return row

    def rows_at(self, written: Sequence[str]) -> dict[str, int]:
        """As `row_at`, for each of the paths that has a row."""
        paths = {text: printable(text) for text in written}
        rows = self._catalog.rows_at(list(paths.values()))
        if loose := [text for text in written if paths[text] not in rows]:
            matched = find_paths(self._catalog, [paths[text] for text in loose], self._folder)
            paths |= {text: matched.get(paths[text], "") for text in loose}
            rows |= self._catalog.rows_at([paths[text] for text in loose])
        return {text: rows[path] for text, path in paths.items() if path in rows}

    def rows_starting(self, starts: Sequence[str]) -> Array:
        if not starts:
            return np.empty(0, int)
        numbers = self._catalog.hash_prefixes >> np.uint64(64 - 4 * START_DIGITS)
        return np.flatnonzero(np.isin(numbers, np.array([int(start, 16) for start in starts], np.uint64)))

    def named(self, rows: Array | Sequence[int]) -> list[dict[str, Any]]:
        pairs = zip(self._catalog.sha256s(rows), self._catalog.first_paths(rows), strict=True)
        return [{"image": sha256, "path": path} for sha256, path in pairs]

    def thumbnail(self, sha256: str, side: int) -> bytes:
        """A small JPEG, only of the image that the store knows, whatever is at its path now."""
        [paths] = self._catalog.paths([self.row_of(sha256)])
        if not self._folder:
            raise NotFound("This store has vectors, and no image files to show.")
        for path in paths:
            with suppress(OSError, Undecodable), (Location(self._folder) / path).open() as file:
                data = file.read(MAX_BYTES)
                if sha256_of(data) == sha256:
                    return images.thumbnail(data, side, path)
        with suppress(OSError):
            if Location(self._folder).names():
                raise NotFound(
                    f"{printable(paths[0])} has moved or changed since the last run, or cannot be read."
                )
        raise NotFound(
            f"The photos' folder, {printable(self._folder)}, is not there. Is its drive connected?"
        )
