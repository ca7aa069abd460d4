"""What the API's routes and the pages take alike."""

import re
import threading
from dataclasses import replace
from typing import Annotated, Any, Literal

import numpy as np
from fastapi import Depends, HTTPException, Path, Query, Request
from pydantic import Field
from starlette.requests import ClientDisconnect

from tagprop.catalog.decisions.entries import Sha256
from tagprop.errors import InputError
from tagprop.query.answers import Answers
from tagprop.query.search.by_facts import Position
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.finding import Order
from tagprop.views.web.latest import Current

MAX_TAGS, MAX_RESULTS, MAX_NAME = 20, 200, 200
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
    near: Annotated[
        str, Query(description="A latitude and a longitude, as 56.6,-6.1, or an image's hash.")
    ] = "",
    within: Annotated[float | Literal[""], Query(description="Kilometres from `near`. Default: 1.")] = "",
    place: Annotated[str, Query(max_length=MAX_NAME, description="A town, a region or a country.")] = "",
    camera: Annotated[
        str, Query(max_length=MAX_NAME, description="Words of a camera's or a lens's name.")
    ] = "",
    event: Annotated[Sha256 | None, Query(description="Only the images of this one's event.")] = None,
) -> Criteria:
    like_id, event_id = (answers.images.id_of(image) if image else None for image in (like, event))
    criteria = Criteria(text, like_id, folder, since, until, untagged, without or (), any_tag, event=event_id)
    position = _position(answers, near) if near.strip() else None
    kilometres = within if position and within != "" else None  # The page may send a distance alone.
    return replace(criteria, near=position, within=kilometres, place=place, camera=camera)


def _position(answers: Answers, near: str) -> Position:
    if re.fullmatch("[0-9a-f]{64}", near):
        return Position.of(answers.catalog.facts(np.array([answers.images.id_of(near)])))
    if not (position := Position.parse(near)):
        raise InputError(
            "`near` must be a latitude and a longitude, such as 56.62,-6.07. Names go in `place`."
        )
    return position


ImageInPath = Annotated[Sha256, Path(description="The SHA-256 of the image's file.")]
Upload = Annotated[bytes, Depends(_body)]
UploadName = Annotated[str, Query(description="The file's name, which camera RAW needs.")]
Seconds = Annotated[float | None, Query(ge=0, le=1e7, description="How far into a film.")]
Words = Annotated[str, Query(max_length=MAX_NAME)]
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
