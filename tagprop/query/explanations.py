"""An image with its neighbours and votes, and what follows from those: proposals, and their reasons."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.heads.head import Images
from tagprop.heads.probabilities import odds_of
from tagprop.model.blend import INPUTS
from tagprop.model.calibration import remoteness
from tagprop.query.standing import Standing

SIMILAR = 12


@dataclass(frozen=True)
class Scored:
    """One image. The arrays from `votes` to `probabilities` have an entry for each tag."""

    standing: Standing
    inputs: Callable[[], dict[str, Array]]  # Those of all the images that were scored with it.
    supports: Mapping[int, Array]  # For each taught tag, the same images × its accepted ones.
    position: int  # Among those.
    neighbour_ids: Array
    neighbour_weights: Array
    votes: Array
    logits: Array
    ranking: Array
    probabilities: Array
    barred: Sequence[int]  # The ids of tags that are not to be proposed.

    @classmethod
    def each_of(cls, standing: Standing, images: Images, barred: Sequence[Sequence[int]]) -> list["Scored"]:
        head, probabilities = standing.head, standing.probabilities
        votes, originals = head.votes(images).toarray(), probabilities.originals_of(images)
        remote, everyone = remoteness(images.neighbourhoods), np.arange(len(votes))[:, None]
        is_tagged = standing.catalog.are_references(images.ids)
        new_tags = (0, 0), (0, len(standing.tags) - standing.n_modelled)
        logits = np.pad(head.logits(votes), new_tags, constant_values=-np.inf)
        chances = np.pad(
            probabilities.of(remote, is_tagged, originals)(votes, everyone, slice(None)), new_tags
        )
        supports = {}
        if standing.lessons:
            vectors = list(map(images.reading(), range(len(head.snapshot.manifest.descriptors))))
            by_model = probabilities.of(remote, is_tagged & False, originals)(votes, everyone, slice(None))
            by_model = np.pad(by_model, new_tags)
            for tag_id, lesson in standing.lessons.items():
                taught, supports[tag_id] = lesson.of_images(vectors, by_model[:, tag_id])
                chances[:, tag_id] = standing.raised_for_copies(taught, originals, tag_id)
                logits[:, tag_id] = odds_of(chances[:, tag_id])
        logits[:, list(standing.merged)] = -np.inf
        columns = (
            range(len(votes)),
            images.neighbourhoods.ids,
            head.neighbour_weights(images),
            votes,
            logits,
            probabilities.copies_first(logits, originals),
            chances,
        )
        inputs = cache(partial(head.inputs, images))
        return [cls(standing, inputs, supports, *fields) for fields in zip(*columns, barred, strict=True)]

    def proposals(self, top: int, min_precision: float = 0) -> list[dict[str, Any]]:
        return [self._proposal(tag_id) for tag_id in self._best(top, min_precision)]

    def with_reasons(self, top: int, min_precision: float = 0) -> dict[str, Any]:
        """The proposals explained, and the tagged images that weigh most."""
        return {
            "proposals": [self.explain(tag_id) for tag_id in self._best(top, min_precision)],
            "similar": self._heaviest(self.neighbour_ids, self.neighbour_weights)[:SIMILAR],
        }

    def explain(self, tag_id: int) -> dict[str, Any]:
        """One tag's score, and what led to it. A neighbour's `image` is its hash."""
        if tag_id in self.supports:
            return self._explain_lesson(tag_id)
        (positions, labels), vote = (
            self.standing.catalog.labels_of(self.neighbour_ids),
            float(self.votes[tag_id]),
        )
        have_it = np.isin(positions, labels[:, [tag_id]].nonzero()[0])
        weights = np.where(have_it, self.neighbour_weights, 0)
        parts = {name: float(values[self.position, tag_id]) for name, values in self.inputs().items()}
        return self._proposal(tag_id) | {
            "vote": vote,
            "inputs": dict.fromkeys(INPUTS, 0.0) | parts,
            "background_score": float(expit(self.standing.head.logits(np.zeros(()), tag_id))),
            "neighbours": self._heaviest(self.neighbour_ids, weights),
        }

    def _explain_lesson(self, tag_id: int) -> dict[str, Any]:
        subject, chance = self.standing.lessons[tag_id].subject, float(self.probabilities[tag_id])
        accepted = self.standing.catalog.ids[list(subject.accepted)]
        return self._proposal(tag_id) | {
            "vote": chance,
            "inputs": dict.fromkeys(INPUTS, 0.0)
            | {"answers" if subject.accepted or subject.rejected else "name": chance},
            "background_score": 0.0,
            "neighbours": self._heaviest(accepted, self.supports[tag_id][self.position]),
        }

    def _best(self, top: int, min_precision: float) -> list[int]:
        logits = np.where(self.probabilities < min_precision, -np.inf, self.ranking)
        logits[list(self.barred)] = -np.inf
        return [tag_id for tag_id in best_tags(logits[None], top)[0].tolist() if np.isfinite(logits[tag_id])]

    def _proposal(self, tag_id: int) -> dict[str, Any]:
        return {
            "tag": self.standing.tags[tag_id],
            "score": float(expit(self.logits[tag_id])),
            "probability": float(self.probabilities[tag_id]),
            "basis": self.standing.basis(tag_id),
        }

    def _heaviest(self, ids: Array, weights: Array) -> list[dict[str, Any]]:
        catalog = self.standing.catalog
        ranks = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        rows = np.searchsorted(catalog.ids, ids[ranks])
        named = zip(catalog.first_paths(rows), catalog.sha256s(rows), weights[ranks], strict=True)
        return [
            {"path": path, "image": sha256, "share": float(weight / weights.sum())}
            for path, sha256, weight in named
        ]
