"""The pages for looking: searches, one image, browsing, duplicates, and images from outside."""

import base64
from dataclasses import replace

import numpy as np
from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from tagprop.errors import InputError
from tagprop.query import browsing
from tagprop.query.answers import Answers
from tagprop.query.faces import faces_on
from tagprop.query.proposals.cutoff import Cutoff
from tagprop.query.search.duplicates import files_to_compare
from tagprop.query.search.finding import Order
from tagprop.sources.decoding.contents import as_jpeg, still
from tagprop.views.web import api
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import (
    DECODING,
    MAX_TAGS,
    Asked,
    ImageInPath,
    Limit,
    Offset,
    Seconds,
    Tags,
    Upload,
    Words,
)
from tagprop.views.web.routes.rendering import PAGE_SIZE, Rendering, render

GRID_SIZE, ALBUMS_SHOWN, LESS_LIKELY_SHOWN, ALIKE_SHOWN = 60, 60, 6, 6
_PREVIEW_SIDE = 480

router = APIRouter(include_in_schema=False)


def _known_names(answers: Answers, typed: list[str]) -> tuple[list[str], str, str]:
    """Give the known tags' names, and an unknown one with its error. One slip must not lose the others."""
    names, stranger, problem = [], "", ""
    for text in filter(str.strip, typed):
        try:
            names.append(answers.branches([text])[0].name)
        except InputError as error:
            if "," in text or ";" in text:
                parts = text.replace(";", ",").split(",")[:MAX_TAGS]
                known, unknown, its_problem = _known_names(answers, parts)
                names += known
                stranger, problem = unknown or stranger, its_problem or problem
            else:
                stranger, problem = text.strip(), str(error)
    return list(dict.fromkeys(names)), stranger, problem


@router.get("/")
def search(
    page: Rendering,
    answers: Current,
    criteria: Asked,
    tag: Tags = None,
    unlikely: bool = False,
    offset: Offset = 0,
    limit: Limit = GRID_SIZE,
) -> HTMLResponse:
    (tags, stranger, problem), hits = _known_names(answers, tag or []), None
    without, _, problem_of_without = _known_names(answers, list(criteria.without))
    criteria = replace(criteria, without=without, newest_first=True)
    try:
        criteria = replace(criteria, folder=browsing.folder_meant(answers, criteria.folder))
        if tags or not problem:
            order: Order = "unlikely" if unlikely else "likely"
            hits = answers.hits(tags, criteria, slice(offset, offset + limit), order)
            shown = answers.images.for_grid([hit["image"] for hit in hits["results"]], criteria.folder)
            hits["results"] = [hit | more for hit, more in zip(hits["results"], shown, strict=True)]
        problem = problem or problem_of_without
    except InputError as error:
        problem = str(error)
    tag_ids = [tag_id for branch in answers.branches(tags) for tag_id in branch.tag_ids]
    as_typed = {name: page.request.query_params.get(name, "") for name in ("like", "near", "within", "event")}
    query = vars(criteria) | as_typed | {"tag": tags, "newest_first": False}
    return page(
        "search",
        400 if hits is None else 200,
        query=query | {"unlikely": unlikely, "limit": limit * (limit != GRID_SIZE)},
        stranger=stranger,
        problem=problem,
        offset=offset,
        limit=limit,
        hits=hits,
        facts=answers.catalog.facts_present,
        teachable=[name for name in tags if answers.review.current().find(name) is not None],
        texts=answers.texts,
        statement=answers.now().statement(*tag_ids) if tags else "",
        is_home=not (any(query.values()) or offset or problem or unlikely),
    )


@router.get("/images/{image}")
def image(
    page: Rendering, answers: Current, image: ImageInPath, tag: Tags = None, time: Seconds = None
) -> HTMLResponse:
    (names, _, problem), label_table = _known_names(answers, tag or []), answers.review.current()
    asked_for = [name for name in names if label_table.find(name) is not None]
    image_id = answers.images.id_of(image)
    [facts], lineage = (
        answers.catalog.facts(np.array([image_id])).to_pylist(),
        answers.review.log_state.lineage_of.get(image),
    )
    return page(
        "image",
        image=answers.details(image_id, None, asked_for, LESS_LIKELY_SHOWN),
        facts=facts,
        faces=faces_on(answers.now(), image_id),
        time=time,
        can_use_boxes=bool(answers.snapshot.manifest.items),
        problem=problem,
        shares_decisions=bool(lineage and len(lineage.sha256s) > 1),
        statement=answers.now().statement(),
    )


@router.post("/new")
def new_image(answers: Current, data: Upload, name: str) -> HTMLResponse:
    with DECODING:
        scored = answers.scored_file(name, data)
    annotation = scored.with_reasons(Cutoff(), LESS_LIKELY_SHOWN)
    alike = api.similar(answers, data, name, ALIKE_SHOWN).results
    closest = [] if alike else api.similar(answers, data, name, ALIKE_SHOWN, "unlikely").results
    with DECODING:  # A browser cannot show TIFF or RAW.
        preview = base64.b64encode(as_jpeg(still(data, _PREVIEW_SIDE, name))).decode()
    return render("new", name=name, annotation=annotation, alike=alike, closest=closest, preview=preview)


@router.get("/browse")
def browse(
    page: Rendering,
    answers: Current,
    by: browsing.Grouping = "time",
    containing: Words = "",
    offset: Offset = 0,
) -> HTMLResponse:
    albums = browsing.albums(answers, by, containing)
    paging = {"total": len(albums), "offset": offset, "limit": ALBUMS_SHOWN}
    return page(
        "browse", by=by, containing=containing, albums=albums[offset : offset + ALBUMS_SHOWN], **paging
    )


@router.get("/duplicates")
def duplicates(page: Rendering, answers: Current, offset: Offset = 0) -> HTMLResponse:
    groups = answers.duplicates(slice(offset, offset + PAGE_SIZE))
    groups = [group | {"files": files_to_compare(answers.snapshot, group, PAGE_SIZE)} for group in groups]
    return page(
        "duplicates", groups=groups, total=len(answers.duplicate_groups), offset=offset, limit=PAGE_SIZE
    )
