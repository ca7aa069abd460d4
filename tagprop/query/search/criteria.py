"""What a search asks for besides its tags: a text, a similar image, facts and unwanted tags."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.catalog.image_sets import ImageSet
from tagprop.errors import InputError
from tagprop.query.search import by_facts
from tagprop.query.search.by_facts import Position
from tagprop.scoring.calibration.events import ids_of_event
from tagprop.scoring.similarity.images import ImageVectors
from tagprop.store.files.locations import printable
from tagprop.store.snapshot import Snapshot

_DAY_TAKEN = "date_diff('day', DATE '1970-01-01', try_strptime(taken[:10], '%Y-%m-%d'))"


@dataclass(frozen=True)
class Criteria:
    text: str = ""
    like: int | ImageVectors | None = None  # The id of an image, which is left out, or another's vectors.
    folder: str = ""
    since: str = ""
    until: str = ""
    untagged: bool = False
    without: Sequence[str] = ()  # Names of tags, none of which an image may have.
    any: bool = False  # Whether one of the search's tags is enough.
    near: Position | None = None
    within: float | None = None  # In kilometres from there.
    place: str = ""
    camera: str = ""
    event: int | None = None  # The id of an image, whose event the images must be of.
    newest_first: bool = False  # With nothing to rank by, the images come by date, and not by path.

    @property
    def ranks(self) -> bool:
        return bool(self.text.strip()) or self.like is not None

    @property
    def asks_for_facts(self) -> bool:
        return bool(self.near or self.place.strip() or self.camera.strip()) or self.event is not None

    def folder_in(self, snapshot: Snapshot) -> str:
        """Give the folder as a path in the collection, or empty for the whole. It must hold an image."""
        root = snapshot.manifest.settings["images"]
        inside = f"{self.folder}/".removeprefix(f"{root}/") if root else self.folder
        folder = "/".join(name for name in inside.split("/") if name not in ("", "."))
        if folder and not ImageSet(snapshot.catalog).in_folder(folder).size:
            raise InputError(f"The collection has no image in the folder {printable(folder)}.")
        return folder

    def allowed(self, snapshot: Snapshot) -> ImageSet:
        """Choose the images by all but their tags and dates."""
        images = ImageSet(snapshot.catalog).in_folder(self.folder_in(snapshot))
        if self.untagged:
            images = images.where("NOT training")
        if self.near:
            images = by_facts.near(
                images, self.near, by_facts.USUAL_KM if self.within is None else self.within
            )
        elif self.within is not None:
            raise InputError("`within` is a distance from `near`, so give that too.")
        if self.camera.strip():
            images = by_facts.by_camera(images, self.camera)
        if self.place.strip():
            images = by_facts.in_place(images, self.place)
        if self.event is not None:
            images = images.only(ids_of_event(snapshot, self.event))
        return images.without(np.array([self.like], np.int32)) if isinstance(self.like, int) else images

    def by_date(self, images: ImageSet) -> tuple[ImageSet, int]:
        """Keep the images with a file from between `since` and `until`, and count those that have no date."""
        bounds = [f"{_DAY_TAKEN} >= {_day_number(_period(self.since))}"] if self.since else []
        bounds += [f"{_DAY_TAKEN} < {_day_number(_period(self.until) + 1)}"] if self.until else []
        if not bounds:
            return images, 0
        in_period = images.where(f"id IN (SELECT id FROM files WHERE {' AND '.join(bounds)})")
        return in_period, images.where("id IN (SELECT id FROM facts WHERE day IS NULL)").size


def _period(written: str) -> np.datetime64:
    """Parse a year, a month or a day. Adding 1 gives the next year, month or day."""
    with suppress(ValueError):
        if date := re.fullmatch(r"[0-9]{4}(-[0-9]{2}){0,2}", written.strip()):
            return np.datetime64(date[0])
    raise InputError(f"{written!r} is not a date. Write it as 2019, 2019-06 or 2019-06-03.")


def _day_number(period: np.datetime64) -> int:
    return int(period.astype("datetime64[D]").astype(int))
