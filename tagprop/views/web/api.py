"""The JSON API."""

import threading
from typing import Annotated, Any

from fastapi import APIRouter, Body, Depends, Path, Query, Request, Response

from tagprop.catalog.decisions.log import Decision, Sha256
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.query.rankings import Queue
from tagprop.views.web import shapes
from tagprop.views.web.latest import Current

MOST_TAGS, MOST_RESULTS, MOST_CHOICES = 20, 200, 1000

# One decoded image may take half a gigabyte, and a browser asks for many at once.
_DECODING = threading.BoundedSemaphore(2)

router = APIRouter(prefix="/api")


async def _body(request: Request) -> bytes:
    return await request.body()


ImageInPath = Annotated[Sha256, Path(description="The SHA-256 of the image's file.")]
Upload = Annotated[bytes, Depends(_body)]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=MOST_RESULTS)]
_AN_IMAGE_FILE: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}


@router.get("/tags")
def tags(answers: Current, containing: str = "", limit: Limit = 20) -> list[str]:
    """Tags of the vocabulary, for completion."""
    return answers.tags(containing, limit)


@router.get("/search")
def search(
    answers: Current,
    tag: Annotated[list[str], Query(min_length=1, max_length=MOST_TAGS)],
    untagged: bool = False,
    offset: Offset = 0,
    limit: Limit = 20,
) -> shapes.Hits:
    """The images most likely to have every `tag`, best first. `untagged` leaves out the training images."""
    return shapes.Hits(**answers.hits(tag, untagged, offset, limit))


@router.get("/images/{image}")
def image(answers: Current, image: ImageInPath, top: Limit = TAGS_PER_IMAGE) -> shapes.ImageDetails:
    """An image's tags, its proposals with their reasons, and similar tagged images."""
    return shapes.ImageDetails(**answers.details(answers.row_of(image), top))


@router.get(
    "/images/{image}/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def thumbnail(
    request: Request, image: ImageInPath, side: Annotated[int, Query(ge=32, le=1024)] = 256
) -> Response:
    # A page asks for dozens of these, just after it has looked for a new version.
    with _DECODING:
        data = request.app.state.latest.last.thumbnail(image, side)
    return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=604800"})


@router.get("/explain")
def explain(answers: Current, image: Sha256, tag: str) -> shapes.Explanation:
    """The tagged images that led to a score, each with its share of the vote."""
    return shapes.Explanation(**answers.scored(answers.row_of(image)).explain(answers.review.tag_id(tag)))


@router.post("/annotate", openapi_extra=_AN_IMAGE_FILE)
def annotate(
    answers: Current,
    data: Upload,
    name: Annotated[str, Query(description="The file's name, which camera RAW needs.")] = "the upload",
    top: Limit = TAGS_PER_IMAGE,
    min_precision: Annotated[float, Query(ge=0, le=1)] = 0,
) -> shapes.Annotation:
    """Proposals for the image file that is the request's body. It is not stored."""
    with _DECODING:
        [scored] = answers.scored_files([name], lambda _: data)
    return shapes.Annotation(**scored.with_reasons(top, min_precision))


@router.get("/queue")
def queue(
    answers: Current, tag: str, queue: Queue = "proposals", offset: Offset = 0, limit: Limit = 20
) -> shapes.ReviewQueue:
    """The images that await a decision on one tag, most urgent first."""
    return shapes.ReviewQueue(**answers.queue(tag, queue, offset, limit))


@router.post("/checks")
def checks(answers: Current, count: Limit = 50) -> list[shapes.Check]:
    """Proposals whose answers set the probabilities. The same ones come back until they are decided."""
    return [shapes.Check(**check) for check in answers.checks(count)]


@router.get("/decisions")
def decisions(answers: Current, offset: Offset = 0, limit: Limit = MOST_RESULTS) -> list[Decision]:
    """The log, oldest first."""
    return answers.review.log.read()[offset : offset + limit]


@router.post("/decisions")
def decide(
    answers: Current, choices: Annotated[list[shapes.Choice], Body(max_length=MOST_CHOICES)]
) -> list[Decision]:
    """Record all of the choices, or none. `clear` takes back a decision, and `reopen` takes back `done`."""
    return answers.decide([(choice.image, choice.action, choice.tag) for choice in choices])
