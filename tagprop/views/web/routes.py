"""The pages."""

from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from tagprop.catalog.decisions.log import count_owners
from tagprop.errors import InputError
from tagprop.query.advice import baselines_of
from tagprop.query.rankings import Queue
from tagprop.query.status import measures_of, search_loss_of, tag_figures
from tagprop.store import history
from tagprop.views import report
from tagprop.views.pages import fill
from tagprop.views.web.api import MOST_TAGS, ImageInPath, Offset, Upload, annotate
from tagprop.views.web.guard import MOST_UPLOAD_BYTES
from tagprop.views.web.latest import Current

PAGE_SIZE, PROPOSALS, TAGS_OFFERED, RUNS_SHOWN = 24, 6, 120, 50
CHECKS_DRAWN = 2 * PAGE_SIZE

router = APIRouter(include_in_schema=False)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    shared = {"link": _link, "page_size": PAGE_SIZE, "most_upload": MOST_UPLOAD_BYTES}
    return HTMLResponse(fill(f"web/{template}.html", **shared, **values), status)


def _link(path: str, **query: Any) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}"


@router.get("/")
def search(
    answers: Current,
    tag: Annotated[list[str] | None, Query(max_length=MOST_TAGS)] = None,
    untagged: bool = False,
    offset: Offset = 0,
) -> HTMLResponse:
    tags, problem = [], ""
    for typed in filter(str.strip, tag or []):
        try:
            tags.append(answers.review.branch(typed).name)
        except InputError as error:  # A slip in one tag must not lose the others.
            problem = str(error)
    tags = list(dict.fromkeys(tags))
    return page(
        "search",
        400 if problem else 200,
        tags=tags,
        problem=problem,
        untagged=untagged,
        offset=offset,
        hits=answers.hits(tags, untagged, offset, PAGE_SIZE) if tags else None,
        vocabulary=answers.catalog.vocabulary,
        statement=answers.probabilities.statement,
        offered=[] if tags else answers.tags("", TAGS_OFFERED),
    )


@router.get("/images/{image}")
def image(answers: Current, image: ImageInPath) -> HTMLResponse:
    return page(
        "image",
        image=answers.details(answers.row_of(image), PROPOSALS),
        statement=answers.probabilities.statement,
    )


@router.post("/new")
def new_image(answers: Current, data: Upload, name: str) -> HTMLResponse:
    return page("new", name=name, annotation=annotate(answers, data, name, PROPOSALS))


@router.get("/review")
def review(answers: Current, tag: str = "", queue: Queue = "proposals", offset: Offset = 0) -> HTMLResponse:
    if not tag.strip():
        return page("choose", offered=answers.tags("", TAGS_OFFERED))
    queues = {kind: answers.queue(tag, kind, offset, PAGE_SIZE * (kind == queue)) for kind in get_args(Queue)}
    return page(
        "review",
        tag=answers.spelt(tag),
        queue=queue,
        queues=queues,
        offset=offset,
        statement=answers.probabilities.statement,
    )


@router.get("/checks")
def checks(answers: Current, offset: Offset = 0) -> HTMLResponse:
    return page(
        "checks",
        waiting=answers.waiting_checks(offset, PAGE_SIZE),
        checks=answers.checked_precision(),
        n_drawn=CHECKS_DRAWN,
        statement=answers.probabilities.statement,
    )


@router.get("/overview")
def overview(answers: Current) -> HTMLResponse:
    snapshot, runs = answers.snapshot, history.past_runs(answers.snapshot.store, RUNS_SHOWN)
    links = runs[-1].links if runs else {}
    decided = count_owners(answers.review.log.read())
    return page(
        "overview",
        manifest=snapshot.manifest,
        catalog=answers.catalog,
        measures=measures_of(snapshot),
        rivals=baselines_of(snapshot),
        checks=answers.checked_precision(),
        statement=answers.probabilities.statement,
        loss=search_loss_of(snapshot),
        tags=tag_figures(snapshot),
        runs=runs[::-1],
        links={name: url for name, url in links.items() if url.startswith(("http://", "https://"))},
        decided=decided,
        unlearnt=decided - answers.catalog.summary.n_decisions,
        log=answers.review.log.location,
        skipped=answers.catalog.skipped(),
        most_skipped=report.MOST_SKIPPED_SHOWN,
    )


@router.get("/static/site.{kind}")
def static(kind: Literal["css", "js"]) -> Response:
    return Response(fill(f"web/site.{kind}"), media_type="text/css" if kind == "css" else "text/javascript")
