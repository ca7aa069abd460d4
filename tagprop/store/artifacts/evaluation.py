"""Artifacts of evaluation and of the report."""

from typing import Any, Literal

from tagprop.store.artifact import Artifact, Record
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.votes import Corrections, HeldOutVotes


class EvaluationSummary(Record):
    measured_on: Literal["test", "folds", "nothing"]
    images: int
    near_duplicates: int
    measures: dict[str, int | float | None]
    intervals: dict[str, list[float]]
    by_tag: dict[str, list[Any]]  # Columns, of which "word" has the tags' ids.


class Evaluation(Artifact[EvaluationSummary]):
    kind = "evaluation"
    made_from = (HeldOutVotes,)


class BaselinesSummary(Record):
    """Each figure is the mAP on the same images."""

    images: int
    model: float
    frequency: float
    names: float | None
    beats_frequency: bool  # By more than chance would.


class Baselines(Artifact[BaselinesSummary]):
    kind = "baselines"
    made_from = (Evaluation,)


class Reliability(Artifact[dict[str, Any]]):
    """The summary is the "reliability" of `tagprop status`."""

    kind = "reliability"
    made_from = (Evaluation, Corrections)


class SearchLoss(Artifact[dict[str, Any]]):
    """The summary is the "search_loss" of `tagprop status`."""

    kind = "search-loss"
    made_from = (Evaluation,)


class TextSearchLoss(Artifact[dict[str, Any]]):
    """The summary is the "text_search_loss" of `tagprop status`."""

    kind = "text-search-loss"


class QueryMeasures(Artifact[dict[str, Any]]):
    """Working data: the summary is the "queries" of `tagprop evaluate`."""

    kind = "queries"
    made_from = (Evaluation,)


class Thumbnails(Artifact[list[str]]):
    """The report's examples. The summary lists their hashes."""

    kind = "thumbnails"

    @staticmethod
    def write(output: TaskOutput, sha256: str, jpeg: bytes) -> None:
        output.write(f"{sha256}.jpg", jpeg)

    def by_sha256(self) -> dict[str, bytes]:
        return {sha256: self.read(f"{sha256}.jpg") for sha256 in self.summary}
