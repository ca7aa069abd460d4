"""The JSON API's questions."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.responses import FileResponse

from tagprop.catalog.decisions.entries import Sha256
from tagprop.query import browsing
from tagprop.query.images import NotFound
from tagprop.query.proposals.cutoff import Cutoff
from tagprop.query.review.deciding import checked_box
from tagprop.query.review.queues import Queue
from tagprop.query.search.criteria import Criteria
from tagprop.store.files.locations import Location
from tagprop.views.web import shapes
from tagprop.views.web.latest import Current
from tagprop.views.web.parameters import (
    AN_IMAGE_FILE,
    DECODING,
    Asked,
    ImageInPath,
    Limit,
    Offset,
    SearchOrder,
    Seconds,
    Tags,
    Top,
    Upload,
    UploadName,
    Words,
)

router = APIRouter(prefix="/api")


@router.get("/tags")
def tags(answers: Current, containing: str = "", limit: Limit = 20) -> list[str]:
    """Tags of the vocabulary, for completion."""
    return answers.tags(containing, limit)


@router.get("/albums")
def albums(
    answers: Current, by: browsing.Grouping, containing: Words = "", limit: Limit = 20
) -> list[dict[str, Any]]:
    """Groups of images, each with its `n_images` and the `search` that lists it."""
    return [album._asdict() for album in browsing.albums(answers, by, containing)[:limit]]


@router.get("/search")
def search(
    answers: Current,
    criteria: Asked,
    tag: Tags = None,
    order: SearchOrder = "likely",
    offset: Offset = 0,
    limit: Limit = 20,
) -> shapes.Hits:
    """A page of the images that match, best first. `untagged` leaves out the training images."""
    if not (tag or criteria.without or criteria.ranks or criteria.asks_for_facts):
        raise HTTPException(
            422, "Give a `tag`, or something else to search by. /api/images lists every image."
        )
    return shapes.Hits(**answers.hits(tag or [], criteria, slice(offset, offset + limit), order))


@router.get("/images")
def find(
    answers: Current,
    criteria: Asked,
    tag: Tags = None,
    order: SearchOrder = "score",
    offset: Offset = 0,
    limit: Limit = 20,
) -> shapes.Hits:
    """As `search`, but by default with no end. With nothing to rank by, all images come by their paths."""
    return shapes.Hits(**answers.hits(tag or [], criteria, slice(offset, offset + limit), order))


@router.post("/similar", openapi_extra=AN_IMAGE_FILE)
def similar(
    answers: Current,
    data: Upload,
    name: UploadName = "the upload",
    limit: Limit = 20,
    order: SearchOrder = "likely",
) -> shapes.Hits:
    """The images that are like the file that is the request's body. It is not stored."""
    with DECODING:
        vectors = answers.vectors_of_file(name, data)
    return shapes.Hits(**answers.hits([], Criteria(like=vectors), slice(0, limit), order))


@router.get("/duplicates")
def duplicates(answers: Current, offset: Offset = 0, limit: Limit = 20) -> list[shapes.Group]:
    """Identical files, confirmed copies, bursts and similar images, with the largest group first."""
    return [shapes.Group(**group) for group in answers.duplicates(slice(offset, offset + limit))]


@router.get("/images/{image}")
def image(answers: Current, image: ImageInPath, top: Top = None) -> shapes.ImageDetails:
    """An image's tags, its proposals with their reasons, and similar tagged images."""
    return shapes.ImageDetails(**answers.details(answers.images.id_of(image), top))


@router.get(
    "/images/{image}/thumbnail", response_class=Response, responses={200: {"content": {"image/jpeg": {}}}}
)
def thumbnail(
    request: Request,
    image: ImageInPath,
    side: Annotated[int, Query(ge=32, le=4096)] = 256,
    time: Seconds = None,
    box: Annotated[str, Query(description="x0,y0,x1,y1, to show only that part.")] = "",
) -> Response:
    # A page asks for dozens of these, just after it has looked for a new version.
    with DECODING:
        data = request.app.state.latest.last.images.thumbnail(
            image, side, time, checked_box(box.split(",")) if box else None
        )
    return Response(data, media_type="image/jpeg", headers={"Cache-Control": "private, max-age=604800"})


@router.get("/images/{image}/film", response_class=FileResponse)
def film(answers: Current, image: ImageInPath) -> FileResponse:
    """A film's own file, which may be asked for by ranges. It must lie on a disk of the server's."""
    content, path = answers.images.content(image)
    if not (isinstance(content, Location) and content.is_local):
        raise NotFound("This is not a film on a disk of the server's.")
    is_matroska = path.lower().endswith((".webm", ".mkv"))  # Browsers refuse the types of MOV and MKV.
    return FileResponse(content.url, media_type="video/webm" if is_matroska else "video/mp4")


@router.get("/faces")
def faces(answers: Current, offset: Offset = 0, limit: Limit = 20) -> list[shapes.FaceGroup]:
    """Groups of faces without a name, largest first. Name one by accepting a tag with each face's box."""
    return [shapes.FaceGroup(**group) for group in answers.face_groups()[offset : offset + limit]]


@router.get("/explain")
def explain(answers: Current, image: Sha256, tag: str) -> shapes.Explanation:
    """The tagged images that led to a score, each with its share of the vote."""
    tag_id = answers.tag_id(tag)
    return shapes.Explanation(**answers.scored(answers.images.id_of(image)).explain(tag_id))


@router.post("/annotate", openapi_extra=AN_IMAGE_FILE)
def annotate(
    answers: Current,
    data: Upload,
    name: UploadName = "the upload",
    top: Top = None,
    min_precision: Annotated[float | None, Query(ge=0, le=1)] = None,
) -> shapes.Annotation:
    """Proposals for the image file that is the request's body. It is not stored."""
    with DECODING:
        scored = answers.scored_file(name, data)
    return shapes.Annotation(**scored.with_reasons(Cutoff.of_options(top, min_precision)))


@router.get("/queue")
def queue(
    answers: Current, tag: str, queue: Queue = "proposals", offset: Offset = 0, limit: Limit = 20
) -> shapes.ReviewQueue:
    """The images that await a decision on one tag, most urgent first."""
    [waiting] = answers.queues(tag, [queue])
    return shapes.ReviewQueue(**answers.queue(tag, *waiting, slice(offset, offset + limit)))


@router.get("/questions")
def questions(answers: Current, tag: str, count: Limit = 12) -> shapes.Teaching:
    """The images whose answers would teach a tag most, which may be new, and its best finds so far."""
    return shapes.Teaching(**answers.teaching(tag, count, count))
