"""An image with its neighbours and votes, and what follows from those: proposals, and their reasons."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.heads.head import Head, Images
from tagprop.heads.probabilities import Basis, Probabilities
from tagprop.model.blend import INPUTS
from tagprop.model.calibration import remoteness

SIMILAR = 12


@dataclass(frozen=True)
class Scored:
    """One image. The arrays from `votes` to `probabilities` have an entry for each tag."""

    head: Head
    basis: Basis
    inputs: Callable[[], dict[str, Array]]  # Those of all the images that were scored with it.
    position: int  # Among those.
    neighbour_ids: Array
    neighbour_weights: Array
    votes: Array
    logits: Array
    ranking: Array
    probabilities: Array
    barred: Sequence[int]  # The ids of tags that are not to be proposed.

    @classmethod
    def each_of(
        cls, probabilities: Probabilities, images: Images, barred: Sequence[Sequence[int]]
    ) -> list["Scored"]:
        head, originals = probabilities.head, probabilities.originals_of(images)
        votes, is_tagged = (
            head.votes(images).toarray(),
            np.isin(images.ids, head.snapshot.catalog.reference_ids),
        )
        probability, logits = (
            probabilities.of(remoteness(images.neighbourhoods), is_tagged, originals),
            head.logits(votes),
        )
        columns = (
            range(len(votes)),
            images.neighbourhoods.ids,
            head.neighbour_weights(images),
            votes,
            logits,
            probabilities.copies_first(logits, originals),
            probability(votes, np.arange(len(votes))[:, None], slice(None)),
        )
        inputs = cache(partial(head.inputs, images))
        return [
            cls(head, probabilities.basis, inputs, *fields) for fields in zip(*columns, barred, strict=True)
        ]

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
        parts = {name: float(values[self.position, tag_id]) for name, values in self.inputs().items()}
        return self._proposal(tag_id) | {
            "vote": vote,
            "inputs": dict.fromkeys(INPUTS, 0.0) | parts,
            "background_score": float(expit(self.head.logits(np.zeros(()), tag_id))),
            "neighbours": self._heaviest(weights),
        }

    def _best(self, top: int, min_precision: float) -> list[int]:
        logits = np.where(self.probabilities < min_precision, -np.inf, self.ranking)
        logits[list(self.barred)] = -np.inf
        return [tag_id for tag_id in best_tags(logits[None], top)[0].tolist() if np.isfinite(logits[tag_id])]

    def _proposal(self, tag_id: int) -> dict[str, Any]:
        return {
            "tag": self.head.snapshot.catalog.vocabulary[tag_id],
            "score": float(expit(self.logits[tag_id])),
            "probability": float(self.probabilities[tag_id]),
            "basis": self.basis,
        }

    def _heaviest(self, weights: Array) -> list[dict[str, Any]]:
        catalog = self.head.snapshot.catalog
        ranks = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        rows = np.searchsorted(catalog.ids, self.neighbour_ids[ranks])
        return [
            {"path": catalog.row_paths[row].as_py(), "image": sha256, "share": float(weight / weights.sum())}
            for row, sha256, weight in zip(rows.tolist(), catalog.sha256s(rows), weights[ranks], strict=True)
        ]
