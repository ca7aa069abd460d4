"""A trained model, and the way from neighbourhoods to votes to scores."""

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
    """The logits of votes that are scores as they stand."""
    return logit(EPSILON + (1 - 2 * EPSILON) * np.asarray(votes, np.float64))


def _nothing() -> Array:
    return np.empty(0)


@dataclass(frozen=True)
class Model:
    variant: Variant
    n_tags: int
    theta: Array = field(default_factory=_nothing)
    alpha: Array = field(default_factory=_nothing)
    beta: Array = field(default_factory=_nothing)
    curve: tuple[float, ...] = ()  # The log-likelihood after each step of training.
    converged: bool = True

    def votes(self, neighbourhoods: Neighbourhoods, labels: sparse.csr_array) -> sparse.csr_array:
        """Images × tags: the weight of the neighbours that have each tag, as float32."""
        if self.variant.weighting == "transfer":
            return jec.transfer(neighbourhoods.ids, labels)
        block = Block.build(neighbourhoods, labels)
        weights = weighting.neighbour_weights(block, self.variant.weighting, self.theta)
        return block.slots.as_matrix(block.votes(weights).astype(np.float32), block.n_tags)

    def neighbour_weights(self, neighbourhoods: Neighbourhoods, labels: sparse.csr_array) -> Array:
        """Images × K. JEC has no weights, so each of the neighbours that it looks at counts as one."""
        if self.variant.weighting == "transfer":
            return (
                (neighbourhoods.ids >= 0) & (np.arange(neighbourhoods.ids.shape[1]) < jec.NEIGHBOURS)
            ).astype(float)
        return weighting.neighbour_weights(
            Block.build(neighbourhoods, labels), self.variant.weighting, self.theta
        )

    def logits(self, votes: Array, tag_ids: Any = slice(None)) -> Array:
        """Logits of dense votes for the given tags. Rank by these: probabilities round to 1 and tie."""
        if self.variant.sigmoids:
            return self.alpha[tag_ids] * (2 * np.asarray(votes, np.float64) - 1) + self.beta[tag_ids]
        return plain_logits(votes)

    def all_logits(self, votes: sparse.csr_array) -> Array:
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
        """Estimators that release 0.1.0 pickled hold `n_words`."""
        vars(self).update({"n_tags" if name == "n_words" else name: value for name, value in state.items()})
