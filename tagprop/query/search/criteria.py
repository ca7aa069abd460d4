"""What a search asks for besides its tags: a text, a similar image, a folder, dates and unwanted tags."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.scoring.similarity.space import Vectors
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.locations import printable
from tagprop.store.snapshot import Snapshot


@dataclass(frozen=True)
class Criteria:
    text: str = ""
    like: int | Vectors | None = None  # A row, which is itself left out, or another image's vectors.
    folder: str = ""
    since: str = ""
    until: str = ""
    untagged: bool = False
    without: Sequence[str] = ()  # Names of tags, none of which an image may have.
    any: bool = False  # Whether one of the search's tags is enough.

    @property
    def ranks(self) -> bool:
        return bool(self.text.strip()) or self.like is not None

    def folder_in(self, snapshot: Snapshot) -> str:
        """As a path in the collection, which is empty for all of it."""
        root = snapshot.manifest.settings["images"]
        inside = f"{self.folder}/".removeprefix(f"{root}/") if root else self.folder
        return "/".join(part for part in inside.split("/") if part not in ("", "."))

    def allowed(self, snapshot: Snapshot) -> Array:
        """A mask of the rows, by all but their dates."""
        catalog = snapshot.catalog
        allowed = ~catalog.training if self.untagged else np.ones(len(catalog.ids), bool)
        if folder := self.folder_in(snapshot):
            if not (is_under := catalog.rows_under(folder)).any():
                raise InputError(f"The collection has no image in the folder {printable(folder)}.")
            allowed &= is_under
        if isinstance(self.like, int):
            allowed[self.like] = False
        return allowed

    def by_date(self, catalog: Catalog) -> tuple[Array, Array]:
        """Two masks of the rows: those that `since` and `until` allow, and those that they cannot judge."""
        if not (self.since or self.until):
            return np.ones(len(catalog.ids), bool), np.zeros(len(catalog.ids), bool)
        if not catalog.has_dates:
            raise InputError("This version has no dates yet. The next `tagprop run` reads them.")
        rows, days = catalog.days_taken
        is_within = np.ones(len(days), bool)
        if self.since:
            is_within &= days >= _period(self.since)
        if self.until:
            is_within &= days < _period(self.until) + 1
        in_period, undated = np.zeros(len(catalog.ids), bool), np.ones(len(catalog.ids), bool)
        in_period[rows[is_within]], undated[rows] = True, False
        return in_period, undated


def _period(written: str) -> np.datetime64:
    """A year, a month or a day. One more is the next of its kind."""
    parts = re.fullmatch(r"[0-9]{4}(-[0-9]{2}){0,2}", written.strip())
    with suppress(ValueError):
        if parts:
            return np.datetime64(parts[0])
    raise InputError(f"{written!r} is not a date. Write it as 2019, 2019-06 or 2019-06-03.")
