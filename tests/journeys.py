"""A synthetic archive whose photos say when, where and with what they were taken."""

from datetime import datetime, timedelta
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image

from things import SIDE, WORDS, Things, direction

THINGS, N_IMAGES, N_TAGGED = WORDS[:6], 36, 18


class Journey(NamedTuple):
    start: str
    position: tuple[float, float]
    camera: str
    look: str
    tags: tuple[str, ...] = ()  # With none, no photo of it is tagged.


JOURNEYS = {
    "a": Journey("2015-05-10", (56.62, -6.07), "NIKON D300S", "north", ("K-1", "d300s")),  # Tobermory
    "b": Journey("2016-07-10", (53.55, 9.99), "X100T", "town", ("K-2",)),  # Hamburg
    "c": Journey("2017-01-10", (-33.87, 151.21), "NIKON D300S", "south", ("K-3", "d300s")),  # Sydney
    "d": Journey("2018-10-10", (51.45, -0.97), "Pixel 2", "north"),  # Reading, which looks like Tobermory
    "e": Journey("2019-04-10", (41.01, 28.98), "NIKON D300S", "east"),  # Istanbul
}


def exif_of(taken=None, position=None, camera=None, caption=None):
    exif = Image.Exif()
    if taken:
        exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.DateTimeOriginal] = f"{taken:%Y:%m:%d %H:%M:%S}"
    if position:
        north, east = ((abs(float(degrees)), 0.0, 0.0) for degrees in position)
        gps = {1: "NS"[int(position[0] < 0)], 2: north, 3: "EW"[int(position[1] < 0)], 4: east}
        exif.get_ifd(ExifTags.IFD.GPSInfo).update(gps)
    texts = {ExifTags.Base.Model: camera, ExifTags.Base.ImageDescription: caption}
    exif.update({tag: text for tag, text in texts.items() if text})
    return exif


class Journeys(Things):
    """Half of the photos of the first three journeys are tagged. The files' names say nothing."""

    def __init__(self, folder, client):
        super().__init__(folder, client, 0)
        self.random, self.journey_of, self.positions = np.random.default_rng(0), {}, {}
        for name, journey in JOURNEYS.items():
            for number in range(N_IMAGES):
                things = self.random.choice(THINGS, 2, replace=False).tolist()
                taken = datetime.fromisoformat(journey.start) + timedelta(hours=2 * number)
                position = journey.position + self.random.normal(scale=0.003, size=2)
                path = self.photo(
                    things, journey.look, taken=taken, position=tuple(position), camera=journey.camera
                )
                self.journey_of[path], self.positions[path] = name, position
                self.truth[path] = [*things, *journey.tags]
                self.rows[path] = self.truth[path] * bool(journey.tags and number % 2), "train"
        self.words.write_text("\n".join(THINGS))

    def photo(self, things, look, path=None, **facts):
        path = path or f"{len(self.rows):04}.png"
        noise = self.random.normal(scale=0.1, size=SIDE**2)
        vector = sum(map(direction, things)) + direction(f"{look} look") + noise
        pixels = np.clip(128 + 90 * vector, 0, 255).astype(np.uint8).reshape(SIDE, SIDE)
        (self.images / path).parent.mkdir(exist_ok=True)
        Image.fromarray(pixels).save(self.images / path, exif=exif_of(**facts).tobytes())
        self.rows[path] = [], "train"
        return path

    def of(self, journeys, untagged=False):
        paths = {path for path, name in self.journey_of.items() if name in journeys}
        return {path for path in paths if not (untagged and self.rows[path][0])}

    def exported(self, tag):
        return set(self.stored.proposals(tags=[tag])["path"].to_pylist())
