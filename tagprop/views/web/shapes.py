"""What the API takes and gives. The pages show the same things."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

from tagprop.catalog.decisions.log import OwnersAction, Sha256
from tagprop.heads.probabilities import Basis

Identity = Annotated[Sha256, Field(description="The SHA-256 of the image's file.")]
RestsOn = Annotated[Basis, Field(description="What the probabilities rest on.")]


class Picture(BaseModel):
    image: Identity
    path: str


class Neighbour(Picture):
    share: float


class Proposal(BaseModel):
    tag: str
    score: float
    probability: float
    basis: RestsOn


class Explanation(Proposal):
    vote: float
    inputs: dict[str, float]
    background_score: float
    neighbours: list[Neighbour]


class Hit(Picture):
    score: float
    tags: list[str] = Field(description="The owner's own, with those that were accepted.")
    proposed: dict[str, float] = Field(description="The probability of each wanted tag that is not.")


class Hits(BaseModel):
    results: list[Hit]
    more: bool
    basis: RestsOn


class Waiting(Picture):
    probability: float
    tags: list[str]


class ReviewQueue(BaseModel):
    tag: str
    total: int
    results: list[Waiting]
    basis: RestsOn


class Check(Picture):
    tag: str
    probability: float
    basis: RestsOn


class Annotation(BaseModel):
    proposals: list[Explanation]
    similar: list[Neighbour]


class ImageDetails(Picture, Annotation):
    paths: list[str]
    tags: list[str]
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
