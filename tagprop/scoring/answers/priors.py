"""What a tag's classifier starts from before any answer: the run's model, or else the tag's name."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import expit

from tagprop.catalog.image_sets import NO_IDS, ImageSet
from tagprop.compiled import Array, Ids, Mask
from tagprop.model import tag_classifier
from tagprop.model.blending import blend
from tagprop.model.probability.curves import SUPPORTED, name_support
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.neighbour_search import Read
from tagprop.scoring.similarity.images import ImageSimilarity
from tagprop.scoring.similarity.texts import TextMatch
from tagprop.scoring.zones import highest_voted
from tagprop.store.artifacts.votes import Votes
from tagprop.store.cache import cached_model

N_BEST = 1024  # In a large collection, a classifier scores so many of its prior's best images.


@dataclass(frozen=True)
class ModelPrior:
    calibration: Calibration
    tag_id: int
    n_examples: int

    def best_ids(self) -> Ids:
        snapshot = self.calibration.head.snapshot
        return highest_voted(snapshot[Votes], ImageSet(snapshot.catalog), self.tag_id, N_BEST)

    def at(self, ids: Ids) -> tuple[Array, Mask]:
        """Give stored images' prior logits, and whether the tag was likely on each before it was taught."""
        snapshot = self.calibration.head.snapshot
        [votes] = snapshot[Votes].of_tags(np.array([self.tag_id]), ids)
        neighbour_distance = snapshot[Votes].take("neighbour_distance", ids)
        is_new = in_new_event(snapshot, ids)
        logits = self.calibration.logits(votes, neighbour_distance, is_new, self.tag_id)
        return tag_classifier.prior_of_model(logits, self.n_examples), logits >= 0

    def of_images(self, read: Read, model_logits: Array) -> Array:
        return tag_classifier.prior_of_model(model_logits, self.n_examples)


@dataclass(frozen=True)
class NamePrior:
    """Its methods are those of `ModelPrior`. Without a `match`, all images have the same prior."""

    similarity: ImageSimilarity
    match: TextMatch | None
    accepted_ids: Ids

    def best_ids(self) -> Ids:
        return _best_matches(self.match) if self.match else NO_IDS

    def at(self, ids: Ids) -> tuple[Array, Mask]:
        evidence, was_likely = self._evidence(ids), np.zeros(len(ids), bool)
        if self.match and self.support >= SUPPORTED:
            was_likely = self.match.logits(evidence) >= 0
        return tag_classifier.prior_of_name(evidence, self.trust), was_likely

    def of_images(self, read: Read, model_logits: Array) -> Array:
        n_images = len(model_logits)
        evidence = self.match.evidence_of(read, n_images) if self.match else np.zeros(n_images, np.float32)
        return tag_classifier.prior_of_name(evidence, self.trust)

    @cached_property
    def support(self) -> float:
        """How far the answers bear the name out, from 0 to 1."""
        expected_accepted = (
            expit(self.match.logits(self._evidence_of_accepted)).sum() if self.match else np.inf
        )
        return float(name_support(np.array(expected_accepted), len(self.accepted_ids)))

    def _evidence(self, ids: Ids) -> Array:
        if not (self.match and len(ids)):
            return np.zeros(len(ids), np.float32)
        if self.similarity.is_small:
            return self.match.evidence(ids)
        return self.match.evidence_of(self.similarity.reading(ids), len(ids))  # Cached from round to round.

    @cached_property
    def _evidence_of_accepted(self) -> Array:
        return self._evidence(self.accepted_ids)

    @cached_property
    def trust(self) -> float:
        if not self.match:
            return 0
        total, n_accepted = self._evidence_of_accepted.sum(keepdims=True), len(self.accepted_ids)
        return blend.name_trust(total, np.array([n_accepted]), n_accepted)[0]


@cached_model
def _best_matches(match: TextMatch) -> Ids:
    ids = match.candidates(ImageSet(match.matcher.snapshot.catalog))
    if not np.ptp(evidence := match.evidence(ids)):
        return NO_IDS
    return ids[np.argpartition(-evidence, min(N_BEST, len(ids) - 1))[:N_BEST]]
