"""The blend of `sigma-kernel`: a weighted sum of a tag's name, its neighbours' vote and a regression.

`inputs` holds those three, as inputs × images × tags, and with regions a fourth from the examples' regions.
Their weighted sum is a tag's *evidence*: a z-score over the collection. docs/explanation/model.md explains
the model, whose constants were chosen on training images.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Mask

INPUTS, REGION_INPUT = ("name", "neighbours", "regression"), "regions"
NEIGHBOURS = 50
MAX_VOTES = 300  # Per image.
MIN_EVIDENCE, EVIDENCE_SPAN = (
    -4,
    64,
)  # Evidence is stored as a vote: 0 stands for MIN_EVIDENCE, and 1 for EVIDENCE_SPAN more.

_SHARPNESS = 10
_NAME_WEIGHT = 4.5  # A fully trusted name counts as the square of this many examples.
# A name's *lift* is its mean z-score on the tag's examples. Trust goes from 0 to 1 between these two lifts.
_RANDOM_LIFT, _FULL_LIFT = 0.3, 2.0
_PRIOR_LIFT_EXAMPLES = 2  # The mean lift of all names counts as this many examples of each tag.
_MIN_TRUST = 0.02
_FEW_IMAGES = 10  # Until about this many images have examples, names keep the benefit of the doubt.
_PRIOR_IMAGES, _BALANCE_WITH_PRIOR = 30, 3
# Bounds on the vote's fraction of the weight that the vote and the regression have together.
_MIN_VOTE_FRACTION, MAX_VOTE_FRACTION, MAX_VOTE_FRACTION_OF_EMBEDDINGS = 0.05, 0.5, 0.1
_FREQUENCY_WEIGHT, _PSEUDO_EXAMPLES = 1.5, 3
_EVEN_EVIDENCE = 4  # The evidence at which a tag of mean frequency scores 0.5.
_LIKELIEST_KEPT = 32
_TINY = 1e-7


def nearest_weights(distances: Array, n_nearest: int) -> Array:
    """Weigh each row's `n_nearest` nearest columns by a softmax of distance. Infinite distances get 0."""
    if distances.shape[1] > n_nearest:
        farthest = np.partition(distances, n_nearest - 1, axis=1)[:, [n_nearest - 1]]
        distances = np.where(distances <= farthest, distances, np.inf)
    nearest = distances.min(axis=1, keepdims=True, initial=np.finfo(np.float32).max / 100)
    weights = np.exp(-_SHARPNESS * (distances - nearest))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


@dataclass(frozen=True)
class Sums:
    """The statistics that a `Blend` is fitted on. An image's inputs must not depend on its own tags."""

    n_sampled: int
    inputs: Array  # Inputs × tags, summed over a sample of the collection.
    products: Array  # Inputs × inputs × tags, summed over the same sample.
    gaps: Array  # Two sums over tagged images: (vote − regression) times (label − regression), and squared.

    @classmethod
    def of(cls, inputs: Array, is_sampled: Mask, is_tagged: Mask, labels: Array) -> "Sums":
        sampled = inputs[:, is_sampled].astype(float)
        vote, regression = inputs[1:3, is_tagged]
        gap = vote - regression
        gaps = np.array([np.vdot(gap, labels[is_tagged] - regression), np.vdot(gap, gap)], float)
        return cls(sampled.shape[1], sampled.sum(axis=1), np.einsum("ait,bit->abt", sampled, sampled), gaps)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(**{name: value + getattr(other, name) for name, value in vars(self).items()})


def _confidence(n_images: int) -> float:
    """Rise from 0 to 1 with the number of images that have an example of any tag."""
    return n_images / (n_images + _FEW_IMAGES)


def prior_confidence(n_tagged: int) -> float:
    """Rise from 0 to 1 as the tagged images suffice to tell how far the regression may start from names."""
    return n_tagged / (n_tagged + _PRIOR_IMAGES)


def default_balance(n_tagged: int) -> float:
    """Give the default factor on the examples' weight. It grows as the regression takes over the names."""
    return float(_BALANCE_WITH_PRIOR ** prior_confidence(n_tagged))


def name_trust(score_sums: Array, n_scored: Array, n_images: int) -> Array:
    """Rate each tag's name from 0 to 1, from the sum of its z-scores on `n_scored` of the tag's examples."""
    mean_lift = (score_sums / np.maximum(n_scored, 1)).sum() / max(np.count_nonzero(n_scored), 1)
    prior_lift = _confidence(n_images) * mean_lift + (1 - _confidence(n_images)) * _FULL_LIFT
    lift = (score_sums + _PRIOR_LIFT_EXAMPLES * prior_lift) / (n_scored + _PRIOR_LIFT_EXAMPLES)
    return np.clip((lift - _RANDOM_LIFT) / (_FULL_LIFT - _RANDOM_LIFT), _MIN_TRUST, 1)


def _example_weights(n_examples: Array, n_images: int, balance: float) -> Array:
    return balance * np.sqrt(_confidence(n_images) * n_examples)


def name_weights(trust: Array, n_examples: Array, n_images: int, balance: float) -> Array:
    """Give the fraction of each tag's evidence that comes from its name. Arguments are as in `Blend.fit`."""
    weights = _NAME_WEIGHT * trust
    return weights / (weights + _example_weights(n_examples, n_images, balance) + _TINY)


class Blend(NamedTuple):
    means: Array  # Inputs × tags.
    weights: Array  # Inputs × tags.
    offsets: Array  # A tag's logit is its evidence plus its offset.

    @classmethod
    def fit(
        cls,
        sums: Sums,
        trust: Array,
        n_examples: Array,
        n_images: int,
        is_listed: Mask,
        max_vote_fraction: float,
        region_weights: Array | None,
        balance: float,
    ) -> "Blend":
        """Weigh the inputs. The arrays have an entry for each tag, and `n_images` images have any example.
        `balance` multiplies the examples' weight against the name's."""
        means = sums.inputs / sums.n_sampled
        covariance = sums.products / sums.n_sampled - means[:, None] * means

        def to_unit_variance(weights: Array) -> Array:
            std = np.sqrt(np.maximum(np.einsum("at,abt,bt->t", weights, covariance, weights), 0))
            return weights * (std > _TINY) / np.maximum(std, _TINY)

        # Half of the least-squares fraction, as the vote helps the ranking less than the squared error.
        fraction = np.clip(sums.gaps[0] / (sums.gaps[1] + _TINY) / 2, _MIN_VOTE_FRACTION, max_vote_fraction)
        weights = np.zeros(means.shape)
        weights[1], weights[2] = fraction, 1 - fraction
        weights = to_unit_variance(weights)
        if region_weights is not None:  # That input is a z-score already.
            weights[3] = region_weights
            weights = to_unit_variance(weights)
        weights *= _example_weights(n_examples, n_images, balance)
        weights[0] = _NAME_WEIGHT * trust
        # A tag from the list of words may have few examples because it is new, and not because it is rare.
        frequency = n_examples + _PSEUDO_EXAMPLES + is_listed * n_examples.mean() / (1 + n_examples) ** 2
        offsets = _FREQUENCY_WEIGHT * np.log(frequency / frequency.mean()) - _EVEN_EVIDENCE
        return cls(means.astype(np.float32), to_unit_variance(weights).astype(np.float32), offsets)

    def evidence(self, inputs: Array) -> Array:
        """Give each input's contribution to the evidence: inputs × images × tags."""
        return (inputs - self.means[:, None]) * self.weights[:, None]

    def votes(self, evidence: Array, has_other_input: Any = False) -> sparse.csr_array:
        """Encode the evidence as votes, images × tags. An image keeps its strongest and likeliest tags."""
        evidence, has_input = evidence.copy(), self.weights.any(axis=0) | has_other_input
        votes = np.clip((evidence - MIN_EVIDENCE) / EVIDENCE_SPAN, 0, 1) * has_input
        if votes.shape[1] > MAX_VOTES:
            best = np.argpartition(-(evidence + self.offsets), _LIKELIEST_KEPT, axis=1)[:, :_LIKELIEST_KEPT]
            np.put_along_axis(evidence, best, np.inf, axis=1)
            np.put_along_axis(votes, np.argpartition(-evidence, MAX_VOTES, axis=1)[:, MAX_VOTES:], 0, axis=1)
        return sparse.csr_array(votes.astype(np.float32))


def evidence_of(votes: Array) -> Array:
    """Decode stored votes into evidence."""
    return EVIDENCE_SPAN * np.asarray(votes, np.float64) + MIN_EVIDENCE
