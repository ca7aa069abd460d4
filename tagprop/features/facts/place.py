"""Where a photo was taken. A tag may spread over metres or kilometres, and may name a place."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.features.facts.common_words import is_common
from tagprop.features.facts.gazetteer import Area, gazetteer
from tagprop.features.facts.protocol import FactKind, Name
from tagprop.features.facts.time import TIME
from tagprop.neighbours.facts import on_the_globe

_BRANCHES_OF_PLACES = {
    "place",
    "places",
    "location",
    "locations",
    "where",
    "travel",
    "orte",
    "lieux",
    "lugares",
}


def points_of(facts: pa.Table) -> Array:
    return on_the_globe(facts["latitude"].to_numpy(), facts["longitude"].to_numpy())


def _relation(kilometres: float) -> str:
    metres = max(10, round(1000 * kilometres, -1))
    return f"taken {metres:.0f} m from" if metres < 1000 else f"taken {kilometres:,.0f} km from"


class PlaceNames:
    def __init__(self, names: Sequence[Name]) -> None:
        self._names = names

    @cached_property
    def priors(self) -> Array:
        parents = list({parent for name in self._names for parent in name.parents})
        places = _BRANCHES_OF_PLACES | {
            parent for parent in gazetteer().areas(parents) if not is_common(parent)
        }

        def prior(name: Name) -> float:
            if name.means_another_thing(places):  # `Places|Bath` is a town, and `People|Florence` is not.
                return 0.02
            is_famous_phrase = " " in name.text and self._areas[name.text].is_well_known  # As `Cape Town` is.
            return 0.95 if name.parents or is_famous_phrase or not is_common(name.text) else 0.02

        return np.array([prior(name) if name.text in self._areas else 0 for name in self._names])

    def are_sure(self, facts: pa.Table) -> Mask:
        """Many words, such as `Toyota`, name a city somewhere. That counts where the owner has been."""
        visited = frozenset().union(*gazetteer().locate(points_of(facts)).codes)
        areas = (self._areas.get(name.text) for name in self._names)
        return np.array([bool(area and (area.is_well_known or area.countries & visited)) for area in areas])

    def matches(self, facts: pa.Table) -> Array:
        located, found = (
            gazetteer().locate(points_of(facts)),
            np.zeros((len(facts), len(self._names)), np.int8),
        )
        for column, name in enumerate(self._names):
            if area := self._areas.get(name.text):
                found[:, column] = np.where(located.is_inside(area), 1, -1 * located.is_outside(area))
        return found

    @cached_property
    def _areas(self) -> dict[str, Area]:
        return gazetteer().areas([name.text for name in self._names])


PLACE = FactKind(
    "place",
    "latitude",
    points_of,
    _relation,
    prior=0.15,
    reaches=(0.3, 3, 20, 80),
    recurs=True,
    stand_in=TIME,
    matcher=PlaceNames,
    matched="taken in {}, by the gazetteer",
)
