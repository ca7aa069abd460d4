"""Each tag's own mix of the pixels and the facts, as a weighted average of simple rules.

A rule takes the vote of an image's tagged neighbours by one kind of fact, up to some distance. Where there
are none it falls back on the pixels. A tag weighs each rule by how well it predicts the tag on images that
are left out in turn. See docs/explanation/facts.md. The constants were chosen on training images.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logit, softmax

from tagprop.compiled import Array, Ids, Mask
from tagprop.model.probability.logistic import logits_of

# How far a vote takes the place of the pixels: almost wholly, or only as a hint, which alone says no yes.
DECIDING_PULL, HINTING_PULL = 0.97, 0.3
# What is left of the pixels' probability where a fact speaks against a tag. It keeps the images in order.
AGAINST = 0.05
MATCHED = 0.95  # The probability of a tag whose name the facts match.

_NEARNESS, _SHARPNESS = 0.15, 3.0  # Within this fraction of a reach, all neighbours count about the same.
_MAX_PROBABILITY, _FLOOR = 0.95, 0.2  # So that no rule wins by a hair on each of many easy images.
_SHIFT_SPREAD = 1.5
_POOLING, _ROUNDS = 0.6, 8  # The fraction of a tag's prior that comes from the collection's other tags.
_MIN_WEIGHT, _MIN_TRUST = 0.005, 0.1
_NOISE = 0.5  # The spread of one image's probability.
_TELLING_GAPS = 0.25, 0.45  # In probability, between a tag's examples and the untagged photos beside them.


class Rule(NamedTuple):
    kind: str
    reach: int  # The position of a distance among the kind's reaches.
    pull: float
    fallback: float  # The factor on the pixels' probability: 1, or AGAINST.
    prior: float

    @property
    def decides(self) -> bool:
        return self.pull == DECIDING_PULL


class Labels(NamedTuple):
    """What is known of some images' tags. Both matrices are images × tags."""

    is_complete: Mask  # Whether an image lacks every tag that it does not have.
    examples: sparse.csr_array
    answered: sparse.csr_array  # The pairs of the other images that are known, for or against.

    def only(self, images: Ids | slice, tag_ids: Ids | slice) -> "Labels":
        return Labels(self.is_complete[images], *(matrix[images][:, tag_ids] for matrix in self[1:]))

    def known(self) -> Mask:
        return self.is_complete[:, None] | (self.answered.toarray() > 0)


class Vote(NamedTuple):
    """Both broadcast to images × tags."""

    confidence: Array  # From 0, with no neighbour in reach, to 1.
    rate: Array  # The weighted fraction of the neighbours that have the tag.

    @classmethod
    def of(cls, positions: Array, distances: Array, references: Labels) -> "Vote":
        """Takes the neighbours' positions among the references, and their distances in units of the reach."""
        n_images, n_nearest = positions.shape
        layout = positions.ravel(), n_nearest * np.arange(n_images + 1)

        def sums(weights: Array) -> tuple[sparse.csr_array, Array]:
            matrix = sparse.csr_array((weights.ravel(), *layout), (n_images, len(references.is_complete)))
            of_complete = (matrix @ references.is_complete.astype(float))[:, None]
            return matrix, of_complete + (
                (matrix @ references.answered).toarray() if references.answered.nnz else 0
            )

        weights, total = sums((distances + _NEARNESS) ** -_SHARPNESS)
        _, support = sums((distances + _NEARNESS) ** -4.0)
        return cls(
            support / (support + 1), (weights @ references.examples).toarray() / np.maximum(total, 1e-300)
        )

    def terms(self, rule: Rule) -> tuple[Array, Array]:
        """A rule's probability is the first of these, plus the second times the pixels' probability."""
        pull = rule.pull * self.confidence
        return pull * self.rate, (1 - pull) * rule.fallback


def refitted(pixels: Array, labels: Labels) -> Array:
    """Shift each tag's probabilities to fit its labels, so that no rule gains by its frequency alone."""
    logits, known, n_examples = logits_of(pixels), labels.known(), labels.examples.sum(axis=0)
    shifts = np.zeros(pixels.shape[1])
    for _ in range(_ROUNDS):
        expected = expit(logits + shifts) * known
        gradient = n_examples - expected.sum(axis=0) - shifts / _SHIFT_SPREAD**2
        shifts += np.clip(gradient / ((expected * (1 - expected)).sum(axis=0) + _SHIFT_SPREAD**-2), -1, 1)
    return expit(logits + shifts)


def log_likelihoods(probabilities: Array, is_example: Mask, known: Mask) -> Array:
    """For each tag, of the known pairs. The three arrays are images × tags."""
    floor = _FLOOR * np.sum(is_example & known, axis=0) / (known.sum(axis=0) + 1) + 1e-9
    bounded = floor + (_MAX_PROBABILITY - floor) * probabilities
    return np.sum(np.log(np.where(is_example, bounded, 1 - bounded)), axis=0, where=known)


def typicality(of_untagged: Vote, untagged_pixels: Array, example_pixels: Array, n_examples: Array) -> Array:
    """Rate from 0 to 1 whether each tag's examples are like the untagged photos that a vote would give it to.

    An owner who tags only the dog's photos from one afternoon has not shown that the whole afternoon is the
    dog. The others then look far less like the tag. `example_pixels` is each tag's mean on its examples.
    """
    reached = of_untagged.confidence * of_untagged.rate
    mean = ((reached * untagged_pixels).sum(axis=0) + example_pixels) / (reached.sum(axis=0) + 1)
    return np.interp(example_pixels - mean - _NOISE / np.sqrt(n_examples), _TELLING_GAPS, (1, 0))


def rule_weights(rules: Sequence[Rule], gains: Array, allowed: Array) -> Array:
    """Give each rule's posterior weight, as rules × tags. What a tag's weights lack of 1 is the pixels'.

    `gains` are the log-likelihoods above those of the pixels alone, and `allowed` is from 0 to 1. The tags of
    one collection tend to follow the same facts, so their prior is fitted too, by expectation-maximisation.
    """
    own = np.array([1, *(rule.prior for rule in rules)])
    prior = own = own[:, None] / own.sum()
    n_others = gains.shape[1] - 1
    gains = np.vstack([np.zeros(gains.shape[1]), np.where(allowed > 0, gains, -np.inf)])
    for _ in range(_ROUNDS):
        weights = softmax(gains + np.log(prior), axis=0)
        prior = own + _POOLING * (weights.sum(axis=1, keepdims=True) - weights - n_others * own) / (
            n_others + 2
        )
    kept = np.where(weights < np.minimum(_MIN_WEIGHT, weights.max(axis=0)), 0, weights)
    return (kept / kept.sum(axis=0))[1:] * allowed


class NameTrust(NamedTuple):
    """For one kind of fact, each tag's weights from 0 to 1."""

    match: Array  # On the tag being right where its name matches.
    mismatch: Array  # On its being wrong where the facts speak against the name.
    only: Array  # On the pixels being no reason for it, also where an image lacks the fact.
    rate: Array  # No weight: how often the owner has given the tag where its name matches.

    @classmethod
    def fit(cls, priors: Array, matches: Array, so_far: Array, labels: Labels, is_new: Mask) -> "NameTrust":
        """`matches` and the probabilities `so_far` are tagged images × tags.

        A word that `is_new` has few examples because the owner has only begun to use it.
        """
        is_example, known = labels.examples.toarray() > 0, labels.known()
        n_inside, n_outside = (np.sum(is_example & (matches == sign), axis=0) for sign in (1, -1))
        # If the name is meant, nine in ten examples match it. If not, they match as often as any image does.
        by_chance = (np.sum(matches > 0, axis=0) + 0.5) / (np.sum(matches != 0, axis=0) + 1)
        if_meant = np.maximum(by_chance, 0.9)
        logits = logit(priors) + n_inside * np.log(if_meant / by_chance)
        is_meant = expit(logits + n_outside * np.log((1 - if_meant) / (1 - by_chance)))
        counted = known & (matches > 0) & (is_example | ~is_new)
        gain = log_likelihoods(np.ones(so_far.shape), is_example, counted)
        is_enough = expit(logit(0.9) + gain - log_likelihoods(so_far, is_example, counted))
        # Photos of a bird that were all taken in Turkey do not show that the word means the country.
        mismatch = is_meant * np.where(priors > 0.5, 1, is_enough)
        mismatch *= (n_inside > 0) | ~is_example.any(axis=0)
        weights = is_meant * is_enough, mismatch, mismatch * (n_inside > 0)
        rate = n_inside / (counted.sum(axis=0) + 1)
        return cls(*(np.where(weight < _MIN_TRUST, 0, weight) for weight in (*weights, rate)))


def mixed(
    pixels: Array,
    rules: Iterable[tuple[Rule, Ids, Array, Vote]],
    names: Iterable[tuple[NameTrust, Array]] = (),
) -> Array:
    """Give the probabilities, as images × tags, from those of the pixels.

    Each rule comes with the tags that use it, their weights, and its vote on them. Each trust in names comes
    with its matches.
    """
    by_facts, factors = np.zeros(pixels.shape), np.ones(pixels.shape)
    for rule, tag_ids, weights, vote in rules:
        constant, factor = vote.terms(rule)
        by_facts[:, tag_ids] += weights * constant
        factors[:, tag_ids] += weights * (factor - 1)
    for trust, matches in names:
        against = 1 - (1 - AGAINST) * trust.mismatch * (matches < 0)
        # An image that matches, and that no neighbour speaks for, gets the usual rate in the pixels' place.
        by_facts = against * by_facts + factors * (1 - AGAINST) * trust.only * trust.rate * (matches > 0)
        factors *= np.minimum(against, 1 - (1 - AGAINST) * trust.only)
        matched = MATCHED * trust.match * (matches > 0)
        by_facts, factors = matched + (1 - matched) * by_facts, (1 - matched) * factors
    return by_facts + factors * pixels
