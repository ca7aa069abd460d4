"""The `sigma-kernel` models of converted stores, which answer as they did until the next run fits anew."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.blending import blend, ridge
from tagprop.model.blending.names import unit
from tagprop.scoring.head import Curve, Images, Read
from tagprop.scoring.heads.blend import BlendHead
from tagprop.scoring.heads.vote import VoteHead
from tagprop.scoring.landmarks import Landmarks
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.manifest import text_descriptor

_SHARE = 0.8  # Of a vote, which is the regression's. The rest is the neighbours'.
_CLEAR_MATCH = 4.0  # In spreads of a name's cosine with images.


class ReleasedBlendHead(BlendHead):
    """The blend of format 2. Release 0.2.0 stored one curve for all tags."""

    name = "released-blend"

    def curve(self, stored: Mapping[str, Any]) -> Curve:
        if "curves" in stored:  # A run has kept the model, and fitted its calibration again.
            return super().curve(stored)
        priors = np.log(self.frequencies / (1 - self.frequencies))

        def logits(votes: Array, _: Array, tag_ids: Any) -> Array:
            evidence, prior = blend.evidence_of(votes), priors[tag_ids]
            terms: Any = 1, evidence, np.arcsinh(evidence), prior, np.arcsinh(evidence) * prior
            return np.asarray(sum(map(np.multiply, stored["coefficients"], terms)))

        return logits


class ReleasedRidgeHead(VoteHead):
    """Release 0.1.0: the paper's vote, mixed with a regression for the tags that some neighbour has."""

    name = "released-ridge"

    def votes(self, images: Images) -> sparse.csr_array:
        votes, (trained_ids, trained_folds) = super().votes(images), self._arrays["folds"].T
        known, positions = shared_positions(images.ids, trained_ids)
        folds = np.full(len(images.ids), -1)  # The last fit is that of all the folds.
        folds[known] = trained_folds[positions]
        for batch in dense.batches(np.arange(len(folds)), votes.shape[1]):
            regression = np.clip(self._regression(images.reading(batch), folds[batch]), 0, 1)
            bounds = votes.indptr[batch[0] : batch[-1] + 2]
            entries, rows = slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(batch)), np.diff(bounds))
            mixed = (1 - _SHARE) * votes.data[entries] + _SHARE * regression[rows, votes.indices[entries]]
            votes.data[entries] = np.where(votes.data[entries] > 0, mixed, 0)
        return votes

    def inputs(self, images: Images) -> dict[str, Array]:
        votes, by_neighbours = self.votes(images).toarray(), (1 - _SHARE) * super().votes(images).toarray()
        return {"neighbours": by_neighbours, "regression": np.maximum(votes - by_neighbours, 0)}

    def _regression(self, read: Read, folds: Array) -> Array:
        features, arrays = self._landmarks.features(read, len(folds)), self._arrays
        regression = np.empty((len(folds), self.model.n_tags))
        for fold in np.unique(folds):
            regression[folds == fold] = features[folds == fold] @ arrays["coefficients"][fold]
        if (position := text_descriptor(self.snapshot.manifest.descriptors)) is not None:
            cosines, (mean, spread) = unit(read(position)) @ unit(arrays["names"]).T, arrays["usual_cosines"]
            regression += (
                arrays["name_weights"][folds] * (np.maximum(cosines - mean, 0) / (_CLEAR_MATCH * spread)) ** 2
            )
        return regression

    @cached_property
    def _arrays(self) -> dict[str, Array]:
        stored = self.snapshot[FittedModel]
        return {name: stored.array(name).whole() for name in stored.array_names()}

    @cached_property
    def _landmarks(self) -> Landmarks:
        return Landmarks(
            self.reader, self._arrays["landmarks"], ridge.normalised_metric_weights(self.model.theta).tolist()
        )
