"""The pages for answering: reviews, teaching, checks and faces."""

from typing import Annotated, get_args

import numpy as np
from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse

from tagprop.query import bulk
from tagprop.query.review.queues import Queue, min_shown
from tagprop.sources.tags.thesaurus import described
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import (
    Offset,
)
from tagprop.views.web.routes.rendering import PAGE_SIZE, SHORT_HASH_DIGITS, Rendering

QUESTIONS, TAGS_OFFERED, FACE_GROUPS_SHOWN, CHECKS_DRAWN = 12, 120, 8, 2 * PAGE_SIZE

# The images that were passed over on earlier pages. A count would slip when another tab decides some.
Passed = Annotated[str, Query(pattern=f"^([0-9a-f]{{{SHORT_HASH_DIGITS}}})*$")]

router = APIRouter(include_in_schema=False)


def _short_hashes(passed: str) -> list[str]:
    return [passed[first : first + SHORT_HASH_DIGITS] for first in range(0, len(passed), SHORT_HASH_DIGITS)]


@router.get("/review")
def review(
    page: Rendering,
    answers: Current,
    tag: str = "",
    queue: Queue = "proposals",
    unlikely: bool = False,
    offset: Offset = 0,
    passed: Passed = "",
) -> HTMLResponse:
    if not tag.strip():
        return page("choose", purpose="review", offered=answers.tags("", TAGS_OFFERED))
    queues, totals = dict(zip(get_args(Queue), answers.queues(tag, get_args(Queue)), strict=True)), {}
    for kind, (_, probabilities) in queues.items():
        is_shown = (probabilities >= min_shown(probabilities)) | (kind == "wrong")
        totals[kind] = int(np.count_nonzero(is_shown))
    ids, probabilities = (column[: None if unlikely else totals[queue]] for column in queues[queue])
    is_new = ~np.isin(ids, answers.catalog.ids_starting_with(_short_hashes(passed)))
    return page(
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
def teach(page: Rendering, answers: Current, tag: str = "", passed: Passed = "") -> HTMLResponse:
    if not tag.strip():
        return page("choose", purpose="teach", offered=answers.tags("", TAGS_OFFERED), texts=answers.texts)
    teaching = answers.teaching(tag, QUESTIONS, QUESTIONS, _short_hashes(passed))
    return page("teach", teaching=teaching)


@router.get("/checks")
def checks(page: Rendering, answers: Current) -> HTMLResponse:
    return page(
        "checks",
        waiting=answers.waiting_checks(slice(PAGE_SIZE)),
        checks=answers.checked_precision(),
        n_drawn=CHECKS_DRAWN,
        descriptions=described(answers.catalog.summary.listed, answers.review.current().descriptions),
        last_steps=[step for step in answers.deciding.steps(1) if step["summary"].endswith("unseen.")],
        statement=answers.now().statement(),
    )


@router.get("/checks/accept")
def accept_in_bulk(
    page: Rendering, answers: Current, min_precision: Annotated[float, Query(gt=0, le=1)]
) -> HTMLResponse:
    return page("accept", line=min_precision, tags=bulk.preview_above(answers, min_precision))


@router.get("/faces")
def faces(page: Rendering, answers: Current, offset: Offset = 0) -> HTMLResponse:
    groups = answers.face_groups()
    paging = {"total": len(groups), "offset": offset, "limit": FACE_GROUPS_SHOWN}
    shown = groups[offset : offset + FACE_GROUPS_SHOWN]
    return page("faces", groups=shown, max_faces=PAGE_SIZE, **paging)
