"""Narrowing a search by the images' facts: by a position, the name of a place, a camera and words."""

import math
import re
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.catalog.image_sets import NO_IDS, ImageSet
from tagprop.compiled import Ids
from tagprop.errors import InputError
from tagprop.features.facts.camera import names_of_gear
from tagprop.features.facts.gazetteer import gazetteer
from tagprop.features.facts.place import points_of
from tagprop.neighbours.facts import EARTH_RADIUS_KM
from tagprop.store.catalog.catalog import Catalog, ids_from
from tagprop.store.catalog.facts import folded
from tagprop.store.files.locations import printable

USUAL_KM = 1.0
_DEGREES = r"[-+]?[0-9]{1,3}(?:\.[0-9]+)?"
# The haversine of the angle between an image's position and the one that is searched for.
_HAVERSINE = """sin(radians(latitude - $latitude) / 2) ^ 2
    + cos(radians(latitude)) * cos(radians($latitude)) * sin(radians(longitude - $longitude) / 2) ^ 2"""


class Position(NamedTuple):
    latitude: float
    longitude: float

    @classmethod
    def parse(cls, text: str) -> "Position | None":
        """Give None for a text that is not two numbers, and so may be the name of an image.

        >>> Position.parse("-33.86, 151.21"), Position.parse("2019/bay.jpg")
        (Position(latitude=-33.86, longitude=151.21), None)
        """
        found = re.fullmatch(rf"\s*({_DEGREES})\s*[,; ]\s*({_DEGREES})\s*", text)
        return cls.checked(float(found[1]), float(found[2])) if found else None

    @classmethod
    def checked(cls, latitude: float, longitude: float) -> "Position":
        if not (abs(latitude) <= 90 and abs(longitude) <= 180):
            raise InputError(
                f"{latitude:g},{longitude:g} is no position. The latitude comes first and is from -90 to 90, "
                "and the longitude is from -180 to 180."
            )
        return cls(latitude, longitude)

    @classmethod
    def of(cls, facts: pa.Table) -> "Position":
        """Take the position of one image."""
        [[latitude], [longitude]] = facts.select(cls._fields).to_pydict().values()
        if latitude is None:
            raise InputError("That photo does not say where it was taken, so nothing is known to be near it.")
        return cls(latitude, longitude)


def near(images: ImageSet, position: Position, kilometres: float) -> ImageSet:
    if not 0 < kilometres < math.inf:
        raise InputError(f"The distance must be a positive number of kilometres, and is {kilometres:g}.")
    limit = math.sin(min(kilometres / EARTH_RADIUS_KM, math.pi) / 2) ** 2
    query = f"id IN (SELECT id FROM facts WHERE {_HAVERSINE} <= $limit)"
    return images.where(query, limit=limit, **position._asdict())


def in_place(images: ImageSet, name: str) -> ImageSet:
    """Keep the images from a town, a region or a country. In `Paris, France`, each part must hold."""
    parts = list(filter(None, folded(printable(name).split(",")).to_pylist()))
    areas = gazetteer().areas(parts)
    if not parts or set(parts) - areas.keys():
        raise InputError(f"The gazetteer has no town, region or country named {name!r}. Try --near LAT,LON.")
    found = [NO_IDS]
    for ids in images.where("id IN (SELECT id FROM facts WHERE latitude IS NOT NULL)").batches():
        located = gazetteer().locate(points_of(images.catalog.facts(ids, Position._fields)))
        found.append(ids[np.all([located.is_inside(area) for area in areas.values()], axis=0)])
    return images.only(np.concatenate(found))


def by_camera(images: ImageSet, name: str) -> ImageSet:
    """Keep the images whose camera or lens has some consecutive words in its name."""
    wanted = max(names_of_gear(printable(name)), key=len, default="")
    listed = images.catalog.tables.sql("SELECT DISTINCT unnest([camera, lens]) FROM facts")[0].drop_null()
    gear = "\n".join(text for text in listed.to_pylist() if wanted in names_of_gear(text))
    query = "id IN (SELECT id FROM facts WHERE list_has_any([camera, lens], string_split($gear, chr(10))))"
    return images.where(query, gear=gear)


def ids_with_words(catalog: Catalog, text: str) -> Ids:
    """Find the images that have all the words of a text in their caption, title, file name or columns."""
    [words] = folded([text]).to_pylist()
    if not words:
        return NO_IDS
    # Chinese and Japanese put no spaces between words.
    wanted = [word if max(word) >= "\u2e80" else f" {word} " for word in dict.fromkeys(words.split())]
    if not (tables := catalog.tables.mentioning(wanted)).partitions:
        return NO_IDS
    query = """SELECT id FROM facts WHERE contains(words, $longest)
        AND list_bool_and([contains(' ' || words || ' ', word) FOR word IN $wanted])"""
    return ids_from(tables.sql(query, wanted=wanted, longest=max(wanted, key=len).strip()))
