"""Artifacts of training: a head's parameters, and its calibration."""

from typing import Any

from pydantic import Field

from tagprop.store.artifacts.base import ArrayField, Artifact, Record
from tagprop.store.artifacts.neighbours import Folds, Neighbours


class ModelSummary(Record):
    parameters: dict[str, Any] = Field(alias="model")  # The head's own, with the name of its "variant".
    digest: str
    n_neighbours: int = Field(alias="count")
    n_images: int = Field(alias="images")


class FittedModel(Artifact[ModelSummary]):
    """A head adds arrays of its own."""

    kind = "model"
    made_from = (Neighbours, Folds)
    trained_on = ArrayField()  # Hash prefixes.


class FittedCalibration(Artifact[dict[str, Any]]):
    """The summary is the head's own."""

    kind = "calibration"
    made_from = (FittedModel,)
