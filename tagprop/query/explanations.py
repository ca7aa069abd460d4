"""Images with their neighbours and votes, and what follows from those: proposals, and their reasons."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.heads.voter import Voter
from tagprop.model import ridge
from tagprop.model.blocks import Neighbourhoods
from tagprop.model.calibration import remoteness
from tagprop.query.newcomers import neighbourhoods
from tagprop.store.snapshot import Snapshot


@dataclass(frozen=True)
class Scored:
    snapshot: Snapshot
    found: Neighbourhoods
    votes: Array  # images × words

    @classmethod
    def of_row(cls, snapshot: Snapshot, voter: Voter, row: int) -> "Scored":
        rows = np.array([row])
        found = snapshot.neighbourhoods(rows, snapshot.summary("model")["count"])
        return cls(snapshot, found, voter.of_rows(rows, found).toarray())

    @classmethod
    def of_newcomers(cls, snapshot: Snapshot, voter: Voter, described: dict[str, Array]) -> "Scored":
        found = neighbourhoods(snapshot, described)
        return cls(snapshot, found, voter.of_vectors(described, found))

    def best(self, image: int, top: int, min_precision: float, barred: list[int]) -> list[int]:
        logits = np.where(self.probabilities[image] < min_precision, -np.inf, self._logits[image])
        logits[barred] = -np.inf
        return [word for word in best_tags(logits[None], top)[0].tolist() if np.isfinite(logits[word])]

    def scores(self, image: int, word: int) -> dict[str, Any]:
        return {
            "tag": self.snapshot.catalog.vocabulary[word],
            "score": float(expit(self._logits[image, word])),
            "probability": float(self.probabilities[image, word]),
        }

    def explain(self, word: int) -> dict[str, Any]:
        """Of the first image. A neighbour's `image` is the hash of its content."""
        catalog, model, ids = self.snapshot.catalog, self.snapshot.model(), self.found.ids[0]
        weights = np.where((ids >= 0) & catalog.labels[ids][:, [word]].toarray().ravel(), self._weights, 0)
        vote = float(self.votes[0, word])
        by_neighbours = (1 - ridge.SHARE) * float(weights.sum()) if model.variant.kernel else vote
        return self.scores(0, word) | {
            "vote": vote,
            "inputs": {"neighbours": by_neighbours, "regression": max(vote - by_neighbours, 0.0)},
            "background_score": float(expit(model.logits(np.zeros(()), word))),
            "neighbours": self._heaviest(weights),
        }

    def similar(self) -> list[dict[str, Any]]:
        """The first image's neighbours, nearest first by the model's own weights."""
        return self._heaviest(self._weights)

    def _heaviest(self, weights: Array) -> list[dict[str, Any]]:
        catalog, ranks = (
            self.snapshot.catalog,
            np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)],
        )
        rows = np.searchsorted(catalog.ids, self.found.ids[0, ranks])
        return [
            {"path": catalog.row_paths[row].as_py(), "image": content, "share": float(weight / weights.sum())}
            for row, content, weight in zip(rows.tolist(), catalog.sha256s(rows), weights[ranks], strict=True)
        ]

    @cached_property
    def probabilities(self) -> Array:
        images = np.arange(len(self.votes))[:, None]
        return self.snapshot.probability(remoteness(self.found))(self.votes, images, slice(None))

    @cached_property
    def _logits(self) -> Array:
        return self.snapshot.model().logits(self.votes)

    @cached_property
    def _weights(self) -> Array:
        return self.snapshot.model().neighbour_weights(self.found, self.snapshot.catalog.labels)[0]
