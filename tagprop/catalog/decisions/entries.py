"""An entry of the log of decisions, and its form as a line of JSON."""

import io
from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Annotated, Literal, NamedTuple, Self

import webencodings
from pydantic import AfterValidator, AwareDatetime, Field, TypeAdapter, ValidationError, model_validator
from pydantic.dataclasses import dataclass

from tagprop.errors import InputError, in_plain_words
from tagprop.model.boxes import Box
from tagprop.store.files.locations import Location


def _has_area(box: Box) -> Box:
    if not (0 <= box[0] < box[2] <= 1 and 0 <= box[1] < box[3] <= 1):
        raise ValueError("a box is x0, y0, x1 and y1 from 0 to 1, with x0 below x1 and y0 below y1")
    return box


ValidBox = Annotated[Box, AfterValidator(_has_area)]
Sha256 = Annotated[str, Field(pattern=r"^[0-9a-f]{64}$")]
OwnersAction = Literal["accept", "reject", "clear", "done", "reopen"]
ON_TAGS = ("rename", "define", "delete")
BEFORE_ALL = datetime(1970, 1, 1, tzinfo=UTC)  # Earlier than any entry.

_MAX_BOM_BYTES = 3
_REQUIRED_FIELDS = {
    **dict.fromkeys(("accept", "reject", "clear"), ("content", "tag")),
    **dict.fromkeys(("done", "reopen", "follow"), ("content",)),
    "ask": ("content", "tag", "chance", "rank"),
    "rename": ("tag", "to"),
    **dict.fromkeys(("define", "delete"), ("tag",)),
    "undo": ("undoes",),
}


# A whole log is held in memory, and an entry with slots takes a third of what a `BaseModel` would.
@dataclass(frozen=True, slots=True, kw_only=True)
class Decision:
    """An entry of the log. `content` is the image's hash, and is empty where the entry is about no image.

    `follow` notes that the image `was` now has this hash and path (none if gone). `ask` notes that a tag was
    drawn as a check with the probability `chance`, when it had this `rank` among the image's proposals.
    """

    id: Annotated[str, Field(min_length=1)]
    time: AwareDatetime
    action: OwnersAction | Literal["follow", "ask", "rename", "define", "delete", "undo"]
    content: Annotated[str, Field(pattern=r"^([0-9a-f]{64})?$")]
    path: str
    tag: str = ""
    untagged: bool = False  # The image had no tags of the owner's at the time.
    was: Sha256 | None = None
    chance: Annotated[float, Field(gt=0, le=1)] | None = None
    rank: Annotated[int, Field(ge=1)] | None = None
    step: str = ""  # Entries with the same step are undone together.
    undoes: str = ""
    bulk: bool = False  # Accepted for its probability, and not seen.
    to: str = ""
    merges: bool = False  # A tag had the name `to` already.
    description: str = ""
    box: ValidBox | None = None  # Where an accepted tag is in the image.

    @model_validator(mode="after")
    def _check_required_fields(self) -> Self:
        for name in _REQUIRED_FIELDS[self.action]:
            if not str(getattr(self, name) or "").strip():
                raise ValueError(f"`{self.action}` needs `{name}`")
        return self

    @property
    def its_step(self) -> str:
        """The id by which the entry is undone. An entry without `step` is a step of its own."""
        return self.step or self.id

    @property
    def is_owners(self) -> bool:
        """Whether the owner made the entry, and not a run or the drawing of checks."""
        return self.action not in ("follow", "ask")

    @property
    def is_on_one_image(self) -> bool:
        """Whether the entry changes no other entry's meaning, as a rename, an undo or an edit's note does."""
        return self.action not in (*ON_TAGS, "undo", "follow") and not (self.was or self.undoes)


_JSON = TypeAdapter(Decision)


class Lines(NamedTuple):
    decisions: list[Decision]
    torn: str = ""  # Says where a last line breaks off.


def as_lines(decisions: Iterable[Decision]) -> bytes:
    lines = io.BytesIO()
    lines.writelines(_JSON.dump_json(decision, exclude_defaults=True) + b"\n" for decision in decisions)
    return lines.getvalue()


def parse_lines(data: bytes, location: Location) -> Lines:
    """Parse a file of the log. If a copy or a crash has cut it short, only the last line is lost."""
    encoding = webencodings.decode(data[:_MAX_BOM_BYTES], "utf-8")[1].codec_info.name
    # Bad UTF-8 is kept for the parser to name its line. Python can only do that for bytes above 127.
    errors = "surrogateescape" if encoding == "utf-8" else "replace"
    text, decisions = io.TextIOWrapper(io.BytesIO(data), encoding, errors), []
    for number, marked_line in enumerate(text, 1):
        line = marked_line.removeprefix("\ufeff")
        try:
            if line.strip():
                decisions.append(_JSON.validator.validate_json(line.encode(errors="surrogateescape")))
        except ValidationError as failure:
            first = failure.errors()[0]
            if first["type"] == "json_invalid" and line[0] in "{\0" and not line.endswith("\n"):
                return Lines(decisions, f"{location}, line {number} is cut off. The lines before it count.")
            cause = ": ".join([*map(str, first["loc"]), in_plain_words(first)])
            raise InputError(f"{location}, line {number}: this is not a decision ({cause}).") from None
    return Lines(decisions)
