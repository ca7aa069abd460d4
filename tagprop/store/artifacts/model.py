"""Artifacts of training: a head's parameters, and its calibration."""

from typing import Any

from pydantic import Field

from tagprop.store.artifact import ArrayField, Artifact, Record
from tagprop.store.artifacts.neighbours import Folds, Neighbours


class TagNamesSummary(Record):
    # That of the descriptor whose encoder read the texts.
    config_hash: str = Field(alias="recipe")
    texts: list[str]  # For each tag, and then some common words.
    references: list[str] = []  # The everyday words, if they were read with the names.


class TagNames(Artifact[TagNamesSummary]):
    """The tags' names as an encoder reads them, and the sample of images that they are set beside."""

    kind = "tag-names"
    texts = ArrayField()
    references = ArrayField()
    directions = ArrayField()  # Length × tags.
    usual = ArrayField()
    sample_vectors = ArrayField()
    sample_points = ArrayField()
    # Where the version has regions: the sample's as a ragged array, and their best cosines as images × tags.
    sample_regions = ArrayField()
    sample_best_region = ArrayField()
    scene_weight = ArrayField()  # One number.


class ModelSummary(Record):
    parameters: dict[str, Any]  # The head's own, with the names of its "variant" and "head".
    digest: str
    n_neighbours: int
    n_images: int


class FittedModel(Artifact[ModelSummary]):
    """A head adds arrays of its own."""

    kind = "model"
    made_from = (Neighbours, Folds, TagNames)


class FittedCalibration(Artifact[dict[str, Any]]):
    """The summary has the head's curve, and what `scoring/calibration/fitting.py` adds to it."""

    kind = "calibration"
    version = 3
    made_from = (FittedModel,)
