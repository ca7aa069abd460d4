"""The collection in groups: by month, event, place, folder and person. Each group leads to a search."""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from typing import Any, Literal, NamedTuple

import numpy as np
import pyarrow as pa
import pycountry

from tagprop.errors import InputError
from tagprop.evaluation.events import NO_EVENT
from tagprop.features.facts.gazetteer import gazetteer
from tagprop.features.facts.place import points_of
from tagprop.query.answers import Answers
from tagprop.query.search.criteria import Criteria
from tagprop.scoring.faces.words import is_said_to_be_a_person
from tagprop.store.artifacts.events import Events
from tagprop.store.cache import cached_model, cached_read
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.facts import folded

Grouping = Literal["time", "event", "place", "folder", "person"]

MAX_PLACES = 200
_COVER = "arg_min(content, hash_prefix)"
# Each image with every folder above each of its files.
_FOLDERS = f"""
    SELECT array_to_string(names[:depth], '/') AS folder, count(DISTINCT id), {_COVER}
    FROM (
        SELECT id, names, unnest(range(1, len(names))) AS depth
        FROM (SELECT id, string_split(try(decode(path)), '/') AS names FROM files)
    ) JOIN images USING (id) GROUP BY folder ORDER BY folder
"""


class Album(NamedTuple):
    title: str
    section: str
    n_images: int
    cover: str  # An image's hash.
    search: dict[str, str]


def albums(answers: Answers, by: Grouping, containing: str = "") -> list[Album]:
    """The groups whose title or section has some words, in any case and with any accents."""
    if by == "person":
        found = list(_people(answers))
    elif by == "event":
        has_events = Events in answers.snapshot and answers.snapshot[Events].summary.has_table
        found = _events(answers.catalog, answers.snapshot[Events]) if has_events else []
    else:
        found = {"time": _months, "place": _places, "folder": _folders}[by](answers.catalog)
    wanted, *texts = folded([containing, *(f"{one.title} {one.section}" for one in found)]).to_pylist()
    return [
        one for one, text in zip(found, texts, strict=True) if all(word in text for word in wanted.split())
    ]


def folder_meant(answers: Answers, typed: str) -> str:
    """Find a folder by its path, or by the end of its path in any case, if only one has that."""
    try:
        return answers.folder(typed)
    except InputError:
        if not (ending := "/" + typed.replace("\\", "/").strip().strip("/").casefold())[1:]:
            return ""
        paths = [one.title for one in _folders(answers.catalog)]
        found = [path for path in paths if f"/{path}".casefold().endswith(ending)]
        if len(found) > 1:
            raise InputError(
                f"Several folders have that name, such as {found[0]} and {found[1]}. Say which."
            ) from None
        return answers.folder(found[0] if found else typed.strip())


@cached_read
def _months(catalog: Catalog) -> list[Album]:
    query = f"""SELECT date_trunc('month', day)::DATE AS month, count(*), {_COVER}
        FROM facts JOIN images USING (id) WHERE day IS NOT NULL GROUP BY month ORDER BY month DESC"""
    return [
        Album(
            f"{month:%B %Y}", str(month.year), count, cover, dict.fromkeys(("since", "until"), str(month)[:7])
        )
        for month, count, cover in _rows(catalog.tables.sql(query))
    ]


@cached_read
def _events(catalog: Catalog, events: Events) -> list[Album]:
    query = f"""SELECT min(facts.day) AS first, max(facts.day), mode(facts.folder), count(*), {_COVER}
        FROM facts JOIN images USING (id)
        JOIN groups ON groups.day IS NOT DISTINCT FROM facts.day AND groups.folder = facts.folder
        WHERE event != {NO_EVENT} GROUP BY event ORDER BY first DESC NULLS LAST, event"""
    found = []
    for first, last, folder, count, cover in _rows(
        catalog.tables.sql(query, groups=events.table(Events.TABLE))
    ):
        title = " · ".join(filter(None, [folder.rpartition("/")[2], first and _days(first, last)]))
        found.append(
            Album(
                title or "The top folder",
                str(first.year) if first else "Undated",
                count,
                cover,
                {"event": cover},
            )
        )
    return found


def _days(first: date, last: date) -> str:
    """
    >>> _days(date(2019, 6, 30), date(2019, 7, 2))
    '30 Jun to 2 Jul'
    """
    return " to ".join(f"{day.day} {day:%b}" for day in dict.fromkeys((first, last)))


@cached_read
def _folders(catalog: Catalog) -> list[Album]:
    return [
        Album(folder, "", count, cover, {"folder": folder})
        for folder, count, cover in _rows(catalog.tables.sql(_FOLDERS))
    ]


@cached_model
def _places(catalog: Catalog) -> list[Album]:
    """The commonest countries, regions and towns. They are counted as a search by their names counts."""
    positions = catalog.tables.sql(f"""SELECT latitude, longitude, count(*) AS count, {_COVER} AS cover
        FROM facts JOIN images USING (id) WHERE latitude IS NOT NULL GROUP BY ALL ORDER BY cover""")
    if not len(positions):
        return []
    candidates, located, found = (
        Counter[tuple[str, ...]](),
        gazetteer().locate(points_of(positions)),
        list[Album](),
    )
    for town, (country_code, *region_codes), n_positions in gazetteer().nearest_towns(located.points):
        if country := _name_of(pycountry.countries.get(alpha_2=country_code)):
            regions = (_name_of(pycountry.subdivisions.get(code=code)) for code in region_codes[-1:])
            for names in [
                (country,),
                *((name, country) for name in {town, *regions} if name and "," not in name),
            ]:
                candidates[names] += n_positions
    chosen = [names for names, _ in candidates.most_common(MAX_PLACES)]
    distinct = list({name for names in chosen for name in names})
    keys = dict(zip(distinct, folded(distinct).to_pylist(), strict=True))
    inside = {key: located.is_inside(area) for key, area in gazetteer().areas(list(keys.values())).items()}
    for names in chosen:
        is_inside = np.logical_and.reduce(
            [inside.get(keys[name], np.zeros(len(positions), bool)) for name in names]
        )
        if len(rows := np.flatnonzero(is_inside)):
            count, cover = (
                int(positions["count"].to_numpy()[rows].sum()),
                positions["cover"][rows[len(found) % len(rows)]].as_py(),
            )
            found.append(Album(names[0], names[-1], count, cover, {"place": ", ".join(names)}))
    return sorted(found, key=lambda album: (album.section, -album.n_images, album.title != album.section))


def _name_of(entry: Any) -> str:
    """ISO writes `Wales [Cymru GB-CYM]`, and `Edinburgh, City of`."""
    return re.split(r" \[|, ", dict(entry).get("common_name", entry.name))[0] if entry else ""


def _people(answers: Answers) -> Iterator[Album]:
    scorer = answers.now()
    parents = scorer.decisions.vocabulary.parents
    for tag_id in sorted(scorer.decisions.tag_ids(), key=lambda tag_id: scorer.tags[tag_id].casefold()):
        tag = scorer.tags[tag_id]
        if scorer.people_with(tag_id) or is_said_to_be_a_person(tag, parents.get(tag, ())):
            found = answers.find([tag], Criteria(), 1, "likely")
            yield from (
                Album(tag, "", found.total, cover, {"tag": tag})
                for cover in answers.catalog.sha256s(found.ids)
            )


def _rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    return zip(*(column.to_pylist() for column in table.columns), strict=True)
