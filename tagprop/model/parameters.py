"""The paper's trained model, which turns neighbourhoods into votes, and votes into logits."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from scipy import sparse
from scipy.special import logit

from tagprop.compiled import Array
from tagprop.model import dense, jec, weighting
from tagprop.model.blocks import Block, Neighbourhoods
from tagprop.model.variants import VARIANTS, Variant

EPSILON = 1e-5


def plain_logits(votes: Array) -> Array:
    """Turn votes into logits for the variants without sigmoids, where a vote is itself the probability."""
    return logit(EPSILON + (1 - 2 * EPSILON) * np.asarray(votes, np.float64))


@dataclass(frozen=True)
class Model:
    """The paper's parameters. With sigmoids, a tag's logit is α × (2 × vote − 1) + β."""

    variant: Variant
    n_tags: int
    theta: Array = field(default_factory=lambda: np.empty(0))  # Weighs the neighbours: see `weighting`.
    alpha: Array = field(default_factory=lambda: np.empty(0))  # The slope of each tag's sigmoid.
    beta: Array = field(default_factory=lambda: np.empty(0))  # The intercept of each tag's sigmoid.
    curve: tuple[float, ...] = ()  # The log-likelihood after each step of training.
    converged: bool = True

    def votes(self, neighbourhoods: Neighbourhoods, labels: sparse.csr_array) -> sparse.csr_array:
        """Sum the weights of the neighbours that have each tag: images × tags, as float32."""
        if self.variant.weighting == "transfer":
            return jec.transfer(neighbourhoods.ids, labels)
        block = Block.build(neighbourhoods, labels)
        weights = weighting.neighbour_weights(block, self.variant.weighting, self.theta)
        return block.entries.as_matrix(block.votes(weights).astype(np.float32), block.n_tags)

    def neighbour_weights(self, neighbourhoods: Neighbourhoods, labels: sparse.csr_array) -> Array:
        """Weigh the neighbours: images × K. JEC has no weights, so each neighbour that it uses gets 1."""
        if self.variant.weighting == "transfer":
            is_used = np.arange(neighbourhoods.ids.shape[1]) < jec.NEIGHBOURS
            return (is_used & (neighbourhoods.ids >= 0)).astype(float)
        block = Block.build(neighbourhoods, labels)
        return weighting.neighbour_weights(block, self.variant.weighting, self.theta)

    def logits(self, votes: Array, tag_ids: Any = slice(None)) -> Array:
        """Turn dense votes for the given tags into logits. Rank by logits: probabilities round to 1."""
        if self.variant.sigmoids:
            return self.alpha[tag_ids] * (2 * np.asarray(votes, np.float64) - 1) + self.beta[tag_ids]
        return plain_logits(votes)

    def all_logits(self, votes: sparse.csr_array) -> Array:
        """Turn sparse votes into dense logits: images × tags."""
        return dense.scores(votes, lambda values, _, tag_ids: self.logits(values, tag_ids))

    def to_json(self) -> dict[str, Any]:
        return {
            "variant": self.variant.name,
            "n_words": self.n_tags,
            **{name: getattr(self, name).tolist() for name in ("theta", "alpha", "beta")},
            "curve": list(self.curve),
            "converged": self.converged,
        }

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Model":
        theta, alpha, beta = (np.array(stored[name], float) for name in ("theta", "alpha", "beta"))
        variant, curve = VARIANTS[stored["variant"]], tuple(stored["curve"])
        return cls(variant, stored["n_words"], theta, alpha, beta, curve, stored["converged"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Load a pickle. Release 0.1.0 called `n_tags` `n_words`."""
        vars(self).update({"n_tags" if name == "n_words" else name: value for name, value in state.items()})
