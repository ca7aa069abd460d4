"""What a search asks for besides tags: a text, a similar image, a folder and dates."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.space import Space, Vectors
from tagprop.query.texts import Texts
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.locations import printable
from tagprop.store.snapshot import Snapshot

MOST_SIMILAR = 2000
_EVEN_MATCH = 2  # The evidence at which a text's score is 0.5.
_TEXT_SLOPE, _SHARPNESS = 2, 3  # How far a poor match and a distance count, beside a tag.


@dataclass(frozen=True)
class Criteria:
    text: str = ""
    like: int | Vectors | None = None  # A row, which is itself left out, or another image's vectors.
    folder: str = ""
    since: str = ""
    until: str = ""
    untagged: bool = False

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

    def rank(
        self, space: Space, texts: Texts, allowed: Array, best_by_tags: Callable[[int], Array]
    ) -> tuple[Array, Array]:
        """Rows, ascending, with their log-scores by the text and the similar image.

        They are the most similar, or else those that are worth comparing with the text.
        """
        match = texts.match(text) if (text := " ".join(self.text.split())) else None
        if not allowed.any():
            return np.empty(0, int), np.empty(0)
        if self.like is not None:
            vectors = space.vectors(np.array([self.like])) if isinstance(self.like, int) else self.like
            rows = np.sort(space.nearest(vectors, MOST_SIMILAR, allowed)[0])
            distances = space.between(vectors, space.vectors(rows))[0] if len(rows) else np.empty(0)
            scores = -_SHARPNESS * distances.astype(float)
        else:
            assert match
            rows = match.candidates(allowed)
            if len(rows) < np.count_nonzero(allowed):
                rows = np.union1d(rows, best_by_tags(MOST_SIMILAR))
            scores = np.zeros(len(rows))
        if match:
            scores += log_sigmoid(_TEXT_SLOPE * (match.at(rows).astype(float) - _EVEN_MATCH))[0]
        return rows, scores


def _period(written: str) -> np.datetime64:
    """A year, a month or a day. One more is the next of its kind."""
    parts = re.fullmatch(r"[0-9]{4}(-[0-9]{2}){0,2}", written.strip())
    with suppress(ValueError):
        if parts:
            return np.datetime64(parts[0])
    raise InputError(f"{written!r} is not a date. Write it as 2019, 2019-06 or 2019-06-03.")
