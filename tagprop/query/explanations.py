"""An image with its neighbours and votes, and what follows from those: proposals, and their reasons."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.heads.head import Head, Images
from tagprop.model.calibration import remoteness

SIMILAR = 12


@dataclass(frozen=True)
class Scored:
    """One image. `votes`, `logits` and `probabilities` have an entry for each tag."""

    head: Head
    neighbour_ids: Array
    neighbour_weights: Array
    votes: Array
    logits: Array
    probabilities: Array
    barred: Sequence[int]  # The ids of tags that are not to be proposed.

    @classmethod
    def each_of(cls, head: Head, images: Images, barred: Sequence[Sequence[int]]) -> list["Scored"]:
        votes, probability = head.votes(images).toarray(), head.probability(remoteness(images.neighbourhoods))
        chances = probability(votes, np.arange(len(votes))[:, None], slice(None))
        columns = (
            images.neighbourhoods.ids,
            head.neighbour_weights(images),
            votes,
            head.logits(votes),
            chances,
        )
        return [cls(head, *fields) for fields in zip(*columns, barred, strict=True)]

    def proposals(self, top: int, min_precision: float = 0) -> list[dict[str, Any]]:
        return [self._proposal(tag_id) for tag_id in self._best(top, min_precision)]

    def with_reasons(self, top: int, min_precision: float = 0) -> dict[str, Any]:
        """The proposals explained, and the tagged images that weigh most."""
        return {
            "proposals": [self.explain(tag_id) for tag_id in self._best(top, min_precision)],
            "similar": self._heaviest(self.neighbour_weights)[:SIMILAR],
        }

    def explain(self, tag_id: int) -> dict[str, Any]:
        """One tag's score, and what led to it. A neighbour's `image` is its hash."""
        labels, vote = self.head.snapshot.catalog.labels, float(self.votes[tag_id])
        have_it = (self.neighbour_ids >= 0) & labels[self.neighbour_ids][:, [tag_id]].toarray().ravel()
        weights = np.where(have_it, self.neighbour_weights, 0)
        return self._proposal(tag_id) | {
            "vote": vote,
            "inputs": self.head.inputs(vote, float(weights.sum())),
            "background_score": float(expit(self.head.logits(np.zeros(()), tag_id))),
            "neighbours": self._heaviest(weights),
        }

    def _best(self, top: int, min_precision: float) -> list[int]:
        logits = np.where(self.probabilities < min_precision, -np.inf, self.logits)
        logits[list(self.barred)] = -np.inf
        return [tag_id for tag_id in best_tags(logits[None], top)[0].tolist() if np.isfinite(logits[tag_id])]

    def _proposal(self, tag_id: int) -> dict[str, Any]:
        return {
            "tag": self.head.snapshot.catalog.vocabulary[tag_id],
            "score": float(expit(self.logits[tag_id])),
            "probability": float(self.probabilities[tag_id]),
        }

    def _heaviest(self, weights: Array) -> list[dict[str, Any]]:
        catalog = self.head.snapshot.catalog
        ranks = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        rows = np.searchsorted(catalog.ids, self.neighbour_ids[ranks])
        return [
            {"path": catalog.row_paths[row].as_py(), "image": sha256, "share": float(weight / weights.sum())}
            for row, sha256, weight in zip(rows.tolist(), catalog.sha256s(rows), weights[ranks], strict=True)
        ]
