"""What the API's routes and the pages take alike."""

import threading
from typing import Annotated, Any, Literal

from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import Field
from starlette.requests import ClientDisconnect

from tagprop.catalog.decisions.entries import Sha256
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.finding import Order
from tagprop.views.web.latest import Current

MAX_TAGS, MAX_RESULTS = 20, 200
AN_IMAGE_FILE: dict[str, Any] = {
    "requestBody": {
        "required": True,
        "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
    }
}
# One decoded image may take half a gigabyte, and a browser asks for many at once.
DECODING = threading.BoundedSemaphore(2)


async def _body(request: Request) -> bytes:
    try:
        return await request.body()
    except ClientDisconnect:  # As when a page is left while it saves.
        raise HTTPException(400, "The request was cut off.") from None


def _criteria(
    answers: Current,
    text: Annotated[str, Query(description="Find images by any words.")] = "",
    like: Annotated[Sha256 | None, Query(description="Find images that are like this one.")] = None,
    folder: str = "",
    since: Annotated[str, Query(description="The date taken, as 2019, 2019-06 or 2019-06-03.")] = "",
    until: str = "",
    untagged: bool = False,
    without: Annotated[
        list[str] | None, Query(max_length=MAX_TAGS, description="Leave out the images with these tags.")
    ] = None,
    any_tag: Annotated[bool, Query(alias="any", description="One `tag` is enough.")] = False,
) -> Criteria:
    image_id = answers.images.id_of(like) if like else None
    return Criteria(text, image_id, folder, since, until, untagged, without or (), any_tag)


ImageInPath = Annotated[Sha256, Path(description="The SHA-256 of the image's file.")]
Upload = Annotated[bytes, Depends(_body)]
UploadName = Annotated[str, Query(description="The file's name, which camera RAW needs.")]
Offset = Annotated[int, Query(ge=0, le=10**9)]
Limit = Annotated[int, Query(ge=1, le=MAX_RESULTS)]
Top = Annotated[
    Annotated[int, Field(ge=1, le=MAX_RESULTS)] | Literal["all"] | None,
    Query(description="The best tags, however unlikely. Without it, all that are probably right."),
]
Tags = Annotated[list[str] | None, Query(max_length=MAX_TAGS)]
SearchOrder = Annotated[
    Order,
    Query(
        description="`likely` gives the images that match, and `unlikely` the others. "
        "`probability` and `score` rank all images."
    ),
]
Asked = Annotated[Criteria, Depends(_criteria)]
