"""The pages."""

from typing import Annotated, Any, Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter, Query, Response
from fastapi.responses import HTMLResponse

from tagprop.catalog.decisions.log import count_owners
from tagprop.errors import InputError
from tagprop.query.rankings import Queue
from tagprop.query.stored import measures_of
from tagprop.store import history
from tagprop.views import report
from tagprop.views.pages import fill
from tagprop.views.web.api import MOST_TAGS, ImageInPath, Offset, Upload
from tagprop.views.web.guard import MOST_UPLOAD_BYTES
from tagprop.views.web.latest import Current

PAGE_SIZE, PROPOSALS, TAGS_OFFERED, RUNS_SHOWN = 24, 6, 120, 50

router = APIRouter(include_in_schema=False)


def page(template: str, status: int = 200, **values: Any) -> HTMLResponse:
    shared = {"link": _link, "page_size": PAGE_SIZE, "most_upload": MOST_UPLOAD_BYTES}
    return HTMLResponse(fill(f"web/{template}.html", **shared, **values), status)


def _link(path: str, **query: Any) -> str:
    return f"{path}?{urlencode({name: value for name, value in query.items() if value}, doseq=True)}"


@router.get("/")
def search(
    viewer: Current,
    tag: Annotated[list[str] | None, Query(max_length=MOST_TAGS)] = None,
    untagged: bool = False,
    offset: Offset = 0,
) -> HTMLResponse:
    tags, problem = [], ""
    for typed in filter(str.strip, tag or []):
        try:
            tags.append(viewer.spelt(typed))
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
        hits=viewer.search(tags, untagged, offset, PAGE_SIZE) if tags else None,
        offered=[] if tags else viewer.tags("", TAGS_OFFERED),
    )


@router.get("/images/{image}")
def image(viewer: Current, image: ImageInPath) -> HTMLResponse:
    return page("image", image=viewer.image(image, PROPOSALS))


@router.post("/new")
def new_image(viewer: Current, data: Upload, name: str) -> HTMLResponse:
    return page("new", name=name, annotation=viewer.annotate(data, name, PROPOSALS, 0))


@router.get("/review")
def review(viewer: Current, tag: str = "", queue: Queue = "proposals", offset: Offset = 0) -> HTMLResponse:
    if not tag.strip():
        return page("choose", offered=viewer.tags("", TAGS_OFFERED))
    queues = {kind: viewer.queue(tag, kind, offset, PAGE_SIZE * (kind == queue)) for kind in get_args(Queue)}
    return page("review", tag=viewer.spelt(tag), queue=queue, queues=queues, offset=offset)


@router.get("/overview")
def overview(viewer: Current) -> HTMLResponse:
    snapshot, runs = viewer.snapshot, history.past_runs(viewer.snapshot.store, RUNS_SHOWN)
    links = runs[-1].links if runs else {}
    decided = count_owners(viewer.review.log.read())
    return page(
        "overview",
        manifest=snapshot.manifest,
        catalog=viewer.catalog,
        measures=measures_of(snapshot),
        loss=snapshot.manifest.search_loss and snapshot.summary("search_loss"),
        tags=report.tag_rows(snapshot),
        runs=runs[::-1],
        links={name: url for name, url in links.items() if url.startswith(("http://", "https://"))},
        decided=decided,
        unlearnt=decided - viewer.catalog.summary["decisions"],
        log=viewer.review.log.location,
        skipped=viewer.catalog.skipped(),
        most_skipped=report.MOST_SKIPPED_SHOWN,
    )


@router.get("/static/site.{kind}")
def static(kind: Literal["css", "js"]) -> Response:
    return Response(fill(f"web/site.{kind}"), media_type="text/css" if kind == "css" else "text/javascript")
