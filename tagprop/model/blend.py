"""One score from a tag's name, its neighbours' vote and a regression, each as far as the evidence supports.

docs/few-tags.md gives the formulas. Their constants were chosen on training images.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

INPUTS = ("name", "neighbours", "regression")
NEIGHBOURS = 50
MAX_VOTES = 300  # Of an image.
# The evidence for a tag has a mean of 0 and a spread of 1 over the collection. Votes span this much of it.
LOWEST, SPAN = -4, 64

_SHARPNESS = 10
_NAME_WEIGHT = 4.5  # A trusted name counts as the square of this many examples.
# By how many spreads a tag's examples match its name better than other images do: by chance, and at best.
_CHANCE_LIFT, _FULL_LIFT = 0.3, 2.0
_USUAL_LIFT_EXAMPLES = 2  # The other names' lift counts as this many examples of each.
_MIN_TRUST = 0.02
_FEW_IMAGES = 10  # Until about this many images have examples, names keep the benefit of the doubt.
_PRIOR_IMAGES, _BALANCE_WITH_PRIOR = 30, 3
_MIN_SHARE, MAX_SHARE, MAX_SHARE_OF_EMBEDDINGS = 0.05, 0.5, 0.1
_FREQUENCY_WEIGHT, _PSEUDO_EXAMPLES = 1.5, 3
_EVEN_EVIDENCE = 4  # What gives a tag of the usual frequency the score 0.5.
_BEST_KEPT = 32
_TINY = 1e-7


def nearest_weights(distances: Array, n_nearest: int) -> Array:
    """In each row, weights that sum to 1 on its nearest columns. An infinite distance gets none."""
    if distances.shape[1] > n_nearest:
        farthest = np.partition(distances, n_nearest - 1, axis=1)[:, [n_nearest - 1]]
        distances = np.where(distances <= farthest, distances, np.inf)
    least = distances.min(axis=1, keepdims=True, initial=np.finfo(np.float32).max / 100)
    weights = np.exp(-_SHARPNESS * (distances - least))
    return weights / np.maximum(weights.sum(axis=1, keepdims=True), 1)


@dataclass(frozen=True)
class Sums:
    """What the weights follow from, summed over images whose inputs owe nothing to their own tags."""

    n_sampled: int
    inputs: Array  # 3 × tags, over the sample of the collection.
    products: Array  # 3 × 3 × tags, over the same.
    gaps: Array  # Over tagged images: (vote − regression) times (label − regression), and times itself.

    @classmethod
    def of(cls, inputs: Array, is_sampled: Array, is_tagged: Array, labels: Array) -> "Sums":
        """`inputs` is 3 × images × tags."""
        sampled, (_, vote, regression) = inputs[:, is_sampled].astype(float), inputs[:, is_tagged]
        gap = vote - regression
        gaps = np.array([np.vdot(gap, labels[is_tagged] - regression), np.vdot(gap, gap)], float)
        return cls(sampled.shape[1], sampled.sum(axis=1), np.einsum("ait,bit->abt", sampled, sampled), gaps)

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            *(ours + theirs for ours, theirs in zip(vars(self).values(), vars(other).values(), strict=True))
        )


def maturity(n_images: int) -> float:
    """From 0 to 1, as the images that have examples become more than a few."""
    return n_images / (n_images + _FEW_IMAGES)


def prior_maturity(n_tagged: int) -> float:
    """From 0 to 1, as the tagged images become enough to tell how far the regression may lean on names."""
    return n_tagged / (n_tagged + _PRIOR_IMAGES)


def usual_balance(n_tagged: int) -> float:
    """The more of the names the regression holds, the less they count beside it."""
    return float(_BALANCE_WITH_PRIOR ** prior_maturity(n_tagged))


def name_trust(lifts: Array, n_seen: Array, n_images: int) -> Array:
    """From 0 to 1 for each tag. `lifts` sums the name's score over `n_seen` of its examples."""
    seen = (lifts / np.maximum(n_seen, 1)).sum() / max(np.count_nonzero(n_seen), 1)
    usual = maturity(n_images) * seen + (1 - maturity(n_images)) * _FULL_LIFT
    lift = (lifts + _USUAL_LIFT_EXAMPLES * usual) / (n_seen + _USUAL_LIFT_EXAMPLES)
    return np.clip((lift - _CHANCE_LIFT) / (_FULL_LIFT - _CHANCE_LIFT), _MIN_TRUST, 1)


def example_weights(n_examples: Array, n_images: int, balance: float) -> Array:
    """What each tag's examples count for beside its name. `n_images` have an example of any tag."""
    return balance * np.sqrt(maturity(n_images) * n_examples)


def name_weights(trust: Array, n_examples: Array, n_images: int, balance: float) -> Array:
    """The name's part in each tag's evidence, from 0 to 1."""
    of_names = _NAME_WEIGHT * trust
    return of_names / (of_names + example_weights(n_examples, n_images, balance) + _TINY)


class Blend(NamedTuple):
    means: Array  # 3 × tags
    weights: Array  # 3 × tags
    offsets: Array  # From a tag's evidence to its logit.

    @classmethod
    def fit(
        cls,
        sums: Sums,
        trust: Array,
        n_examples: Array,
        n_images: int,
        is_listed: Array,
        max_share: float,
        balance: float,
    ) -> "Blend":
        """`n_images` have an example of any tag. `balance` multiplies the examples' weight, of which the
        neighbours have up to `max_share`."""
        means = sums.inputs / sums.n_sampled
        covariance = sums.products / sums.n_sampled - means[:, None] * means

        def at_unit_spread(weights: Array) -> Array:
            spread = np.sqrt(np.maximum(np.einsum("at,abt,bt->t", weights, covariance, weights), 0))
            return weights * (spread > _TINY) / np.maximum(spread, _TINY)

        # Half of the share with the least squared error, as ranking gains less from the vote than that does.
        share = np.clip(sums.gaps[0] / (sums.gaps[1] + _TINY) / 2, _MIN_SHARE, max_share)
        weights = at_unit_spread(np.outer([0, share, 1 - share], np.ones(len(trust))))
        weights *= example_weights(n_examples, n_images, balance)
        weights[0] = _NAME_WEIGHT * trust
        # That a listed word has few examples does not yet show that it is rare.
        frequency = n_examples + _PSEUDO_EXAMPLES + is_listed * n_examples.mean() / (1 + n_examples) ** 2
        offsets = _FREQUENCY_WEIGHT * np.log(frequency / frequency.mean()) - _EVEN_EVIDENCE
        return cls(means.astype(np.float32), at_unit_spread(weights).astype(np.float32), offsets)

    def evidence(self, inputs: Array) -> Array:
        """3 × images × tags, whose sum over the first axis ranks the images."""
        return (inputs - self.means[:, None]) * self.weights[:, None]

    def votes(self, inputs: Array) -> sparse.csr_array:
        """An image keeps its strongest votes, and those of its likeliest tags."""
        evidence = self.evidence(inputs).sum(axis=0)
        votes = np.clip((evidence - LOWEST) / SPAN, 0, 1) * self.weights.any(axis=0)
        if votes.shape[1] > MAX_VOTES:
            best = np.argpartition(-(evidence + self.offsets), _BEST_KEPT, axis=1)[:, :_BEST_KEPT]
            np.put_along_axis(evidence, best, np.inf, axis=1)
            np.put_along_axis(votes, np.argpartition(-evidence, MAX_VOTES, axis=1)[:, MAX_VOTES:], 0, axis=1)
        return sparse.csr_array(votes.astype(np.float32))


def evidence_of(votes: Array) -> Array:
    return SPAN * np.asarray(votes, np.float64) + LOWEST
