"""One image's proposals, and the reasons for each: its votes, its neighbours and its facts."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array, Ids
from tagprop.model.blending.blend import INPUTS
from tagprop.query.proposals.cutoff import Cutoff
from tagprop.scoring.answers.classifiers import TagClassifier
from tagprop.scoring.batches import Batch
from tagprop.scoring.faces.known import faces_of
from tagprop.scoring.facts.mix import FactMix
from tagprop.scoring.facts.references import FactNeighbours, are_tagged
from tagprop.scoring.head import Images
from tagprop.scoring.pictures import Pictures
from tagprop.scoring.scorer import Scorer

SIMILAR = 12


@dataclass(frozen=True)
class ScoredImage:
    """One image. The arrays from `votes` to `probabilities` have an entry for each tag."""

    scorer: Scorer
    images: Images  # The batch that it was scored in.
    inputs: Callable[[], dict[str, Array]]  # The batch's `Head.inputs`, computed on first use.
    all_pictures: Pictures  # The batch's.
    position: int  # In the batch.
    neighbour_ids: Ids
    neighbour_weights: Array
    votes: Array
    logits: Array
    ranking: Array
    probabilities: Array
    barred: Sequence[int]  # The ids of tags that are not to be proposed.

    @classmethod
    def each_of(
        cls, scorer: Scorer, batch: Batch, images: Images, barred: Sequence[Sequence[int]]
    ) -> list["ScoredImage"]:
        head, votes = scorer.head, scorer.head.votes(images)
        probabilities = scorer.of_all_tags(batch, votes)
        logits = scorer.logits(votes, probabilities)
        columns = (
            range(len(images.ids)),
            images.neighbourhoods.ids,
            head.neighbour_weights(images),
            votes.toarray(),
            logits,
            scorer.ranking(batch, logits),
            probabilities,
        )
        inputs = cache(partial(head.inputs, images))
        pictures = Pictures(head.snapshot.manifest, images.reading(), len(images.ids))
        return [
            cls(scorer, images, inputs, pictures, *fields) for fields in zip(*columns, barred, strict=True)
        ]

    def proposals(self, cutoff: Cutoff) -> list[dict[str, Any]]:
        return [self._proposal(tag_id) for tag_id in self._within(cutoff)]

    def with_reasons(self, cutoff: Cutoff, n_less_likely: int = 0) -> dict[str, Any]:
        """The proposals and the likeliest other tags, explained, and the tagged images that weigh most."""
        falls_short = (self.probabilities < cutoff.min_precision) & np.isfinite(self.ranking)
        less_likely = self._best(np.where(falls_short, self.probabilities, -np.inf))[:n_less_likely]
        return {
            "proposals": list(map(self.explain, self._within(cutoff))),
            # Without a vote, a tag has only the probability that it has on any image.
            "less_likely": [reason for reason in map(self.explain, less_likely) if reason["vote"]],
            "similar": self._by_weight(self.neighbour_ids, self.neighbour_weights)[:SIMILAR],
        }

    def explain(self, tag_id: int) -> dict[str, Any]:
        """One tag's score, and what led to it. A neighbour's `image` is its hash."""
        if classifier := self.scorer.classifier(tag_id):
            return self._explain_classifier(tag_id, classifier)
        positions, labels = self.scorer.catalog.labels_of(self.neighbour_ids)
        has_tag = np.isin(positions, labels[:, [tag_id]].nonzero()[0])
        weights = np.where(has_tag, self.neighbour_weights, 0)
        inputs = {name: float(values[self.position, tag_id]) for name, values in self.inputs().items()}
        neighbours, causes = (self.neighbour_ids, weights), []
        if people := self.scorer.people_with(tag_id):
            faces = faces_of(self._pictures.manifest, self._pictures.items, np.array([self._id]))
            neighbours = people.support(faces, tag_id)
        else:
            causes = self._causes(self.scorer.head.fact_mix, tag_id, tag_id)
        return self._proposal(tag_id) | {
            "vote": float(self.votes[tag_id]),
            "inputs": dict.fromkeys(INPUTS, 0.0) | inputs,
            "background_score": float(expit(self.scorer.head.logits(np.zeros(()), tag_id))),
            "neighbours": self._by_weight(*neighbours),
            "causes": causes,
        }

    def _explain_classifier(self, tag_id: int, classifier: TagClassifier) -> dict[str, Any]:
        answers, probability = classifier.answers, float(self.probabilities[tag_id])
        reason = "faces" if self.scorer.people_with(tag_id) else "answers" if len(answers.ids) else "name"
        return self._proposal(tag_id) | {
            "vote": probability,
            "inputs": dict.fromkeys(INPUTS, 0.0) | {reason: probability},
            "background_score": 0.0,
            "neighbours": self._by_weight(*classifier.support(self._pictures, self._id)),
            "causes": self._causes(classifier.fact_mix, 0, tag_id),
        }

    def _causes(self, mix: FactMix | None, column: int, tag_id: int) -> list[str]:
        """`column` is the tag's place in the mix."""
        if not mix:
            return []
        neighbours = FactNeighbours(mix.references, self.images.facts().slice(self.position, 1))
        is_tagged = are_tagged(self.scorer.catalog, self.images.ids[[self.position]])
        return mix.causes(neighbours, is_tagged, column, self.scorer.tags[tag_id])

    def _within(self, cutoff: Cutoff) -> list[int]:
        ranking = np.where(self.probabilities < cutoff.min_precision, -np.inf, self.ranking)
        return self._best(ranking)[: cutoff.top]

    def _best(self, ranking: Array) -> list[int]:
        """The ids of the tags that have a finite ranking and are not barred. Ties go to the earlier tag."""
        tag_ids = np.setdiff1d(np.flatnonzero(np.isfinite(ranking)), list(self.barred))
        return tag_ids[np.argsort(-ranking[tag_ids], kind="stable")].tolist()

    def _proposal(self, tag_id: int) -> dict[str, Any]:
        return {
            "tag": self.scorer.tags[tag_id],
            "score": float(expit(self.logits[tag_id])),
            "probability": float(self.probabilities[tag_id]),
            "basis": self.scorer.basis(tag_id),
            **self.scorer.where(self._pictures, self._id, tag_id).as_data(),
        }

    @property
    def _id(self) -> int:
        return int(self.images.ids[self.position])

    @cached_property
    def _pictures(self) -> Pictures:
        return self.all_pictures.only(np.array([self.position]))

    def _by_weight(self, ids: Ids, weights: Array) -> list[dict[str, Any]]:
        catalog = self.scorer.catalog
        ranks = np.argsort(-weights, kind="stable")[: np.count_nonzero(weights)]
        named = zip(catalog.first_paths(ids[ranks]), catalog.sha256s(ids[ranks]), weights[ranks], strict=True)
        return [
            {"path": path, "image": sha256, "share": float(weight / weights.sum())}
            for path, sha256, weight in named
        ]
