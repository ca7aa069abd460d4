"""When a photo was taken. A tag may spread over minutes, hours or days, and may name a season or a year."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.features.facts.protocol import FactKind, Name

_SEASONS = (  # From December on, in the north.
    "winter hiver invierno inverno vinter talvi zima зима 冬",
    "spring fruhling printemps primavera lente kevat wiosna весна 春",
    "summer sommer ete verano verao estate zomer sommar kesa lato лето 夏",
    "autumn fall herbst automne otono outono autunno herfst syksy jesien осень 秋",
)
_SEASON_OF = {name: season for season, names in enumerate(_SEASONS) for name in names.split()}
_BRANCHES = ("season", "seasons", "year", "years", "time", "date", "dates", "when", "jahreszeiten", "saisons")
_ALSO_THINGS = ("fall", "estate", "lente")
_YEAR = re.compile("(19|20)[0-9]{2}")
_TROPIC = 23.4


def times_of(facts: pa.Table) -> Array:
    """Give datetime64, or NaT. A day without a time stands for its noon.

    A clock that was never set counts from a 1 January, and a year alone is read as that day, so it is NaT.
    """
    dates = (date if date and date[5:10] != "01-01" else "NaT" for date in facts["taken"].to_pylist())
    return np.array([f"{date}T12" if len(date) == 10 else date for date in dates], "datetime64[s]")


def _hours(facts: pa.Table) -> Array:
    return ((times_of(facts) - np.datetime64("2000")) / np.timedelta64(1, "h"))[:, None]


def _relation(hours: float) -> str:
    count, unit = (
        (hours * 60, "minute") if hours < 1 else (hours, "hour") if hours < 36 else (hours / 24, "day")
    )
    return f"taken {round(count) or 1:,} {unit}{'s' * (round(count) > 1)} from"


class SeasonsAndYears:
    """A photo without a position is taken to be from the north. The tropics have none of these seasons."""

    def __init__(self, names: Sequence[Name]) -> None:
        self._seasons = np.array([_SEASON_OF.get(name.text, -1) for name in names])
        self._years = np.array([int(name.text) if _YEAR.fullmatch(name.text) else 0 for name in names])
        is_doubtful = np.array(
            [name.means_another_thing(_BRANCHES) or name.text in _ALSO_THINGS for name in names]
        )
        self.priors = ((self._seasons >= 0) | (self._years > 0)) * np.where(is_doubtful, 0.05, 0.9)

    def are_sure(self, facts: pa.Table) -> Mask:
        return self.priors > 0

    def matches(self, facts: pa.Table) -> Array:
        times, latitudes = times_of(facts), facts["latitude"].to_numpy()[:, None]
        years, months = np.divmod(times.astype("datetime64[M]").astype(int)[:, None], 12)
        # A season's weather lasts into the months beside it, which so speak neither for it nor against it.
        from_its_middle = np.abs((months + 6 * (latitudes < 0) - 3 * self._seasons + 6) % 12 - 6)
        of_seasons = np.sign(2 - from_its_middle) * ~(np.abs(latitudes) < _TROPIC)
        of_years = np.where(years + 1970 == self._years, 1, -1)
        return (
            np.where(self._years > 0, of_years, of_seasons * (self._seasons >= 0)) * ~np.isnat(times)[:, None]
        )


TIME = FactKind(
    "time",
    "taken",
    _hours,
    _relation,
    prior=0.6,
    reaches=(0.25, 2, 12, 60),
    matcher=SeasonsAndYears,
    matched="taken in {}",
)
