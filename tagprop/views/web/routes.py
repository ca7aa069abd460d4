"""The pages."""

import base64
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

import numpy as np
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import HTMLResponse

from tagprop.errors import InputError
from tagprop.query import bulk
from tagprop.query.answers import Answers
from tagprop.query.proposals.cutoff import Cutoff
from tagprop.query.review import matching
from tagprop.query.review.queues import Queue, min_shown
from tagprop.query.search.finding import Order
from tagprop.query.status.health import current_failure
from tagprop.query.status.summary import still_to_come, tag_figures
from tagprop.sources.decoding.contents import as_jpeg, still
from tagprop.store import history
from tagprop.store.manifest import FACES
from tagprop.views import report
from tagprop.views.pages import fill
from tagprop.views.web import api
from tagprop.views.web.guard import MAX_UPLOAD_BYTES
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import (
    DECODING,
    MAX_RESULTS,
    MAX_TAGS,
    Asked,
    ImageInPath,
    Limit,
    Offset,
    Seconds,
    Tags,
    Upload,
)

PAGE_SIZE, QUESTIONS, TAGS_OFFERED, RUNS_SHOWN, STEPS_SHOWN = 24, 12, 120, 50, 50
LESS_LIKELY_SHOWN, ALIKE_SHOWN, FACE_GROUPS_SHOWN = 6, 6, 8
CHECKS_DRAWN = 2 * PAGE_SIZE
_PREVIEW_SIDE = 480
SHORT_HASH_DIGITS = 8  # A page's address names many images by so many digits of their hashes.

# The images that were passed over on earlier pages. A count would slip when another tab decides some.
Passed = Annotated[str, Query(pattern=f"^([0-9a-f]{{{SHORT_HASH_DIGITS}}})*$")]

router = APIRouter(include_in_schema=False)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    shared = {"link": _link, "max_upload": MAX_UPLOAD_BYTES, "start_digits": SHORT_HASH_DIGITS}
    return HTMLResponse(fill(f"web/{template}.html", **shared, **values), status)


def _page_of(answers: Answers, template: str, status: int = 200, **values: Any) -> HTMLResponse:
    failure = current_failure(answers.snapshot.store)
    to_come, shown_at = still_to_come(answers.snapshot.manifest), answers.review.log.latest_time
    values["has_faces"] = bool(answers.snapshot.manifest.item(FACES))
    return page(template, status, to_come=to_come, failure=failure, shown_at=shown_at, **values)


def _link(path: str, /, **query: Any) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}"


def _short_hashes(passed: str) -> list[str]:
    return [passed[first : first + SHORT_HASH_DIGITS] for first in range(0, len(passed), SHORT_HASH_DIGITS)]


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
    request: Request,
    answers: Current,
    criteria: Asked,
    tag: Tags = None,
    unlikely: bool = False,
    offset: Offset = 0,
    limit: Limit = PAGE_SIZE,
) -> HTMLResponse:
    (tags, stranger, problem), hits = _known_names(answers, tag or []), None
    without, _, problem_of_without = _known_names(answers, list(criteria.without))
    criteria = replace(criteria, without=without)
    try:
        if tags or not problem:
            order: Order = "unlikely" if unlikely else "likely"
            hits = answers.hits(tags, criteria, slice(offset, offset + limit), order)
        problem = problem or problem_of_without
    except InputError as error:
        problem = str(error)
    tag_ids = [tag_id for branch in answers.branches(tags) for tag_id in branch.tag_ids]
    as_typed = {name: request.query_params.get(name, "") for name in ("like", "near", "within", "event")}
    query = vars(criteria) | as_typed | {"tag": tags}
    return _page_of(
        answers,
        "search",
        400 if problem else 200,
        query=query | {"unlikely": unlikely, "limit": limit * (limit != PAGE_SIZE)},
        stranger=stranger,
        problem=problem,
        offset=offset,
        limit=limit,
        max_results=MAX_RESULTS,
        hits=hits,
        facts=answers.catalog.facts_present,
        teachable=[name for name in tags if answers.review.current().find(name) is not None],
        texts=answers.texts,
        statement=answers.now().statement(*tag_ids) if tags else "",
        offered=[] if any(query.values()) or offset else answers.tags("", TAGS_OFFERED),
    )


@router.get("/images/{image}")
def image(answers: Current, image: ImageInPath, tag: Tags = None, time: Seconds = None) -> HTMLResponse:
    (names, _, problem), label_table = _known_names(answers, tag or []), answers.review.current()
    asked_for = [name for name in names if label_table.find(name) is not None]
    lineage = answers.review.log_state.lineage_of.get(image)
    return _page_of(
        answers,
        "image",
        image=answers.details(answers.images.id_of(image), None, asked_for, LESS_LIKELY_SHOWN),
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
    return page("new", name=name, annotation=annotation, alike=alike, closest=closest, preview=preview)


@router.get("/new")
def new_images(answers: Current) -> HTMLResponse:
    """The browser keeps the results, as the server stores nothing of a dropped image."""
    return _page_of(answers, "dropped", statement=answers.now().statement())


@router.get("/review")
def review(
    answers: Current,
    tag: str = "",
    queue: Queue = "proposals",
    unlikely: bool = False,
    offset: Offset = 0,
    passed: Passed = "",
) -> HTMLResponse:
    if not tag.strip():
        return _page_of(answers, "choose", purpose="review", offered=answers.tags("", TAGS_OFFERED))
    queues, totals = dict(zip(get_args(Queue), answers.queues(tag, get_args(Queue)), strict=True)), {}
    for kind, (_, probabilities) in queues.items():
        is_shown = (probabilities >= min_shown(probabilities)) | (kind == "wrong")
        totals[kind] = int(np.count_nonzero(is_shown))
    ids, probabilities = (column[: None if unlikely else totals[queue]] for column in queues[queue])
    is_new = ~np.isin(ids, answers.catalog.ids_starting_with(_short_hashes(passed)))
    return _page_of(
        answers,
        "review",
        waiting=answers.queue(tag, ids[is_new], probabilities[is_new], slice(offset, offset + PAGE_SIZE)),
        queue=queue,
        totals=totals,
        n_unlikely=len(queues[queue][0]) - len(ids),
        unlikely=unlikely,
        has_passed=bool(offset or not is_new.all()),
        statement=answers.now().statement(answers.tag_id(tag)),
    )


@router.get("/teach")
def teach(answers: Current, tag: str = "", passed: Passed = "") -> HTMLResponse:
    if not tag.strip():
        return _page_of(
            answers, "choose", purpose="teach", offered=answers.tags("", TAGS_OFFERED), texts=answers.texts
        )
    teaching = answers.teaching(tag, QUESTIONS, QUESTIONS, _short_hashes(passed))
    return _page_of(answers, "teach", teaching=teaching)


@router.get("/checks")
def checks(answers: Current) -> HTMLResponse:
    return _page_of(
        answers,
        "checks",
        waiting=answers.waiting_checks(slice(PAGE_SIZE)),
        checks=answers.checked_precision(),
        n_drawn=CHECKS_DRAWN,
        last_steps=[step for step in answers.deciding.steps(1) if step["summary"].endswith("unseen.")],
        statement=answers.now().statement(),
    )


@router.get("/checks/accept")
def accept_in_bulk(answers: Current, min_precision: Annotated[float, Query(gt=0, le=1)]) -> HTMLResponse:
    return _page_of(answers, "accept", line=min_precision, tags=bulk.preview_above(answers, min_precision))


@router.get("/duplicates")
def duplicates(answers: Current, offset: Offset = 0) -> HTMLResponse:
    return _page_of(
        answers,
        "duplicates",
        groups=answers.duplicates(slice(offset, offset + PAGE_SIZE)),
        total=len(answers.duplicate_groups),
        offset=offset,
        limit=PAGE_SIZE,
    )


@router.get("/faces")
def faces(answers: Current, offset: Offset = 0) -> HTMLResponse:
    groups = answers.face_groups()
    paging = {"total": len(groups), "offset": offset, "limit": FACE_GROUPS_SHOWN}
    shown = groups[offset : offset + FACE_GROUPS_SHOWN]
    return _page_of(answers, "faces", groups=shown, max_faces=PAGE_SIZE, **paging)


@router.get("/decisions")
def decisions(answers: Current) -> HTMLResponse:
    steps, log = answers.deciding.steps(STEPS_SHOWN), answers.review.log
    return _page_of(
        answers,
        "decisions",
        steps=steps,
        unmatched=matching.unmatched(answers.review),
        max_unmatched=MAX_RESULTS,
        log=log,
        unlearnt=log.n_owners - answers.catalog.summary.n_decisions,
    )


@router.get("/overview")
def overview(answers: Current) -> HTMLResponse:
    snapshot, runs = answers.snapshot, history.past_runs(answers.snapshot.store, RUNS_SHOWN)
    links, scorer = next((run.links for run in runs[::-1] if run.links), {}), answers.now()
    names = dict(zip(answers.catalog.vocabulary, scorer.tags, strict=False))
    return _page_of(
        answers,
        "overview",
        **report.overview_of(snapshot),
        checks=answers.checked_precision(),
        statement=scorer.statement(),
        tags=[row | {"tag": names[row["tag"]]} for row in tag_figures(snapshot)],
        runs=runs[::-1],
        links={name: url for name, url in links.items() if url.startswith(("http://", "https://"))},
    )


@router.get("/static/site.{kind}")
def static(kind: Literal["css", "js"]) -> Response:
    return Response(fill(f"web/site.{kind}"), media_type="text/css" if kind == "css" else "text/javascript")
