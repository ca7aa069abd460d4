"""What the API takes and gives. The pages show the same things."""

from typing import Annotated, Literal

from pydantic import AwareDatetime, BaseModel, ConfigDict, Field

from tagprop.catalog.decisions.entries import OwnersAction, Sha256
from tagprop.model.boxes import Box
from tagprop.scoring.calibration.probabilities import Basis
from tagprop.settings import PhotoTool

MAX_CHOICES, MAX_WORDS = 1000, 10_000

StepId = Annotated[str, Field(min_length=16, max_length=64, description="Random, and new for each step.")]
Identity = Annotated[Sha256, Field(description="The SHA-256 of the image's file.")]
Time = Annotated[float | None, Field(description="In a film, the seconds to the best frame.")]
Where = Annotated[Box | None, Field(description="x0, y0, x1 and y1, as fractions of the upright image.")]
RestsOn = Annotated[Basis, Field(description="What the probabilities rest on.")]


class Picture(BaseModel):
    image: Identity
    path: str


class Found(Picture):
    time: Time = None


class Neighbour(Picture):
    share: float


class Proposal(BaseModel):
    tag: str
    score: float
    probability: float
    basis: RestsOn
    box: Where
    time: Time = None


class Explanation(Proposal):
    vote: float
    inputs: dict[str, float]
    background_score: float
    neighbours: list[Neighbour]
    causes: list[str] = Field(description="What the image's facts say of the tag, in words.")


class Hit(Found):
    score: float
    tags: list[str] = Field(description="The owner's own, with those that were accepted.")
    proposed: dict[str, float] = Field(description="The probability of each wanted tag that is not.")


class Hits(BaseModel):
    results: list[Hit]
    more: bool
    total: int
    tagged: int = Field(description="Of the total, those that have the tags from the owner.")
    unlikely: int = Field(description="The images past the last match, which `order=unlikely` gives.")
    undated: int = Field(description="Those that `since` and `until` leave out, as they have no date.")
    basis: RestsOn


class Waiting(Found):
    probability: float
    tags: list[str]


class ReviewQueue(BaseModel):
    tag: str
    total: int
    results: list[Waiting]
    basis: RestsOn


class Check(Found):
    tag: str
    probability: float
    basis: RestsOn


class Progress(BaseModel):
    accepted: int
    rejected: int
    settled: bool = Field(description="More answers would change little.")
    statement: str


class Teaching(BaseModel):
    tag: str
    description: str
    questions: list[Check]
    finds: list[Check]
    progress: Progress


class Group(BaseModel):
    kind: Literal["identical", "alike", "burst", "similar"]
    paths: list[str]
    images: list[Identity]
    gone: list[str]


class Face(Found):
    box: Where


class FaceGroup(BaseModel):
    group: str
    faces: list[Face]


class Annotation(BaseModel):
    proposals: list[Explanation]
    similar: list[Neighbour]


class ImageDetails(Picture, Annotation):
    paths: list[str]
    is_film: bool
    taken: str
    camera: str
    caption: str
    has_position: bool
    has_event: bool
    tags: list[str]
    rare_tags: list[str] = Field(description="The owner's tags that are on too few images to be learnt.")
    accepted: list[str]
    rejected: list[str]
    tagged: bool = Field(description="It has tags from the owner's table or files.")
    test: bool
    done: bool


class Choice(BaseModel):
    model_config = ConfigDict(extra="forbid")

    image: Identity
    action: OwnersAction
    tag: str | None = Field(None, description="For accept, reject and clear.")
    box: Where = None


class ShownChoice(Choice):
    shown: OwnersAction | None = Field(
        None, description="The state that the owner saw. `clear` is undecided."
    )


class Step(BaseModel):
    step: StepId
    choices: Annotated[list[ShownChoice], Field(max_length=MAX_CHOICES)]
    shown_at: AwareDatetime | None = Field(
        None, description="The time of the log's latest entry when the owner saw the tags' names."
    )


class State(BaseModel):
    image: Identity
    tag: str | None
    state: OwnersAction | Literal["gone"]


class Outcome(BaseModel):
    step: str
    recorded: int
    states: list[State]


class Line(BaseModel):
    step: StepId
    min_precision: Annotated[float, Field(gt=0, le=1)]
    tags: list[str] | None = Field(
        None, description="Accept just these, also one that would be left out. Default: all the others."
    )


class SampledPicture(Picture):
    probability: float


class TagAboveLine(BaseModel):
    tag: str
    count: int = Field(description="Its undecided proposals above the line.")
    answers: int = Field(description="The owner's answers on it, near or above the line.")
    right: int = Field(description="Those of the answers that accept it.")
    left_out: str | None = Field(description="Why it is not accepted, or null if it is.")
    sample: list[SampledPicture] = Field(description="From its likeliest proposal to its least likely.")


class BulkOutcome(Outcome):
    tags: list[TagAboveLine] = Field(description="Every tag that had proposals above the line.")


class Definition(BaseModel):
    tag: str
    description: str = ""


class EventChoice(BaseModel):
    tag: str
    action: Literal["accept", "reject", "clear"] = "accept"


class Rename(BaseModel):
    tag: str
    to: str


class Words(BaseModel):
    define: Annotated[dict[str, str], Field(max_length=MAX_WORDS, description="Each tag's description.")] = {}
    delete: Annotated[list[str], Field(max_length=MAX_WORDS)] = []


class RunOptions(BaseModel):
    allow_loss: bool = False
    allow_worse: bool = False
    faces: bool = Field(False, description="Find faces from now on, with the default models.")
    partial: bool = Field(False, description="Propose tags for the tagged images too, from now on.")
    detail: Literal["low", "normal", "high"] | None = None


class SidecarOptions(BaseModel):
    kind: Literal["preview", "sidecars", "undo"]
    tool: PhotoTool = None
