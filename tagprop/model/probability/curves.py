"""Each tag's curve from the blend's evidence to the logit that the tag is right.

A curve starts from the tag's name, and moves towards what the tagged images show as the tag gains examples.
docs/explanation/probabilities.md explains them. Their constants were chosen on training images.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import logit

from tagprop.compiled import Array, Ids
from tagprop.model.blending.blend import EVIDENCE_SPAN, MIN_EVIDENCE
from tagprop.model.probability.logistic import Observations, fit_logistic

NEVER_LOGIT = -30.0  # The logit of a tag that nothing can find.
SUPPORTED = 0.5  # From this `name_support` on, the examples bear a name out.
_ROUNDING = 1e-3  # Of evidence.
_LINEAR_PART = 0.3
_GRID = np.sinh(np.linspace(np.arcsinh(MIN_EVIDENCE), np.arcsinh(MIN_EVIDENCE + EVIDENCE_SPAN), 4096))
_RANK_BINS = 32
_NAME_SHARPENING = 1.2  # The evidence ranks better than the names' probabilities that a curve is fitted to.
_NAME_CAUTION = 0.3  # The names' constants come from other collections, and a wrong tag costs more than none.
# The prior on the five coefficients that all tags have in common: see `_basis_curves`.
_PRIOR_MEAN, _PRIOR_SPREAD = (1.05, 0, -2, 2, 1), (0.2, 0.5, 0.5, 0.25, 0.2)
_PSEUDO_IMAGES = 100  # A few tagged images seldom show how common a tag is.
_SELECTION_GAIN = 1.5  # Scales `FittedCurves.selection`.
_SUPPORT_RANGE = 0.15, 0.3  # The mean probabilities between which `name_support` goes from 0 to 1.
_LABEL_FREQUENCIES = (1, 0.8, 0.6, 0.45, 0.33, 0.25, 0.18, 0.12)
_NAME_PENALTY = 30  # Pulls the label frequency towards the value that the names predict.
_INCOMPLETE_NARROWING = 0.5  # Incomplete labels cannot tell a low curve from a low label frequency.


def compressed(evidence: Array) -> Array:
    """Compress the long tail of the evidence, so that a logit is linear in the result."""
    return np.arcsinh(evidence) + _LINEAR_PART * evidence


class Curves(NamedTuple):
    """A logit is intercept + slope × compressed evidence. Both arrays have an entry for each tag."""

    intercepts: Array
    slopes: Array

    def logits(self, evidence: Array, tag_ids: Any = slice(None)) -> Array:
        return self.intercepts[tag_ids] + self.slopes[tag_ids] * compressed(evidence)

    def evidence(self, logits: Array, tag_ids: Any = slice(None)) -> Array:
        """Invert `logits`, within the range that a vote can hold."""
        return np.interp((logits - self.intercepts[tag_ids]) / self.slopes[tag_ids], compressed(_GRID), _GRID)


def name_curves(evidence: Array, name_scores: Array, probabilities: Array) -> Curves:
    """Fit the curves that come closest to the names' probabilities. The arrays are sampled images × tags.

    A search reads one stored number for each pair, so a probability must follow from the evidence. Examples
    change the order of a tag's images, and each rank keeps the probability that it has by the name's scores.
    """
    n_images, n_tags = evidence.shape
    ranked_evidence = -np.sort(-compressed(evidence), axis=0)
    ranked_probabilities = np.take_along_axis(probabilities, np.argsort(-name_scores, axis=0), axis=0)
    # Each tag's images are pooled by rank: the best ones singly, and the others in ever larger bins.
    starts = np.unique(np.geomspace(1, n_images, _RANK_BINS).astype(int) - 1)
    sizes = np.diff(starts, append=n_images)[:, None]
    inputs = np.add.reduceat(ranked_evidence, starts, dtype=float) / sizes
    labels = np.add.reduceat(ranked_probabilities, starts, dtype=float) / sizes
    one_hot = sparse.vstack([sparse.eye_array(n_tags)] * len(starts), "csr")
    design = sparse.hstack([one_hot, one_hot.multiply(inputs.reshape(-1, 1))], "csr")
    observations = Observations(design, labels.ravel(), weights=np.repeat(sizes, n_tags))
    fit = fit_logistic(observations, np.repeat([-4, 1], n_tags), np.repeat([10, 5], n_tags))
    intercepts, slopes = np.split(_NAME_SHARPENING * fit.coefficients, 2)
    return Curves(intercepts - _NAME_CAUTION, np.maximum(slopes, 0))


class Tags(NamedTuple):
    """What is known before the fit. Each array has an entry for each tag."""

    by_name: Curves
    name_trust: Array  # From 0 to 1.
    name_weights: Array  # The fraction of the evidence that comes from the name.
    n_given: Array  # How many of the fit's images have the tag.
    # The fraction of the collection that has the tag: as its name predicts, and two bounds.
    name_prevalence: Array
    min_prevalence: Array
    max_prevalence: Array


class FittedCurves(NamedTuple):
    curves: Curves
    label_frequency: float  # The fraction of the right tags that the owner gives.
    selection: Array  # For each tag, how much higher its logit is among the tagged images than elsewhere.


def fit_curves(
    tags: Tags, n_images: int, evidence: Array, tag_ids: Ids, labels: Array, may_be_incomplete: bool
) -> FittedCurves:
    """Fit each tag's curve. The arrays have an entry for each sampled pair, on `n_images` tagged images.

    Where tags may be incomplete, try several label frequencies and keep the best. The frequency shows in how
    often even the clearest cases were not given their tag, and in how many more cases the names predict.
    """
    fits, weights = [], label_weights(labels, tag_ids, tags.n_given, n_images)
    is_estimated = may_be_incomplete and len(labels) > 0
    spreads = np.multiply(_PRIOR_SPREAD, _INCOMPLETE_NARROWING if is_estimated else 1)
    for label_frequency in _LABEL_FREQUENCIES if is_estimated else (1,):
        n_true = tags.n_given / label_frequency + 0.5
        prevalence = np.maximum(n_true / (n_images + _PSEUDO_IMAGES), tags.min_prevalence)
        terms = _basis_curves(tags, logit(np.minimum(prevalence, tags.max_prevalence)))
        # An owner who tags twenty photos of one dog has not shown that every photo has it.
        among_tagged = logit(np.minimum(n_true / (n_images + 1), 0.99))
        selection = _SELECTION_GAIN * np.maximum(among_tagged - logit(tags.max_prevalence), 0)
        inputs = np.stack([term.logits(evidence, tag_ids) for term in terms], axis=1)
        observations = Observations(inputs, labels, selection[tag_ids], weights, label_frequency)
        coefficients, loss = fit_logistic(observations, _PRIOR_MEAN, spreads)
        intercepts, slopes = np.tensordot(coefficients, np.array(terms), 1)
        loss += _disagreement_with_names(tags, n_images, label_frequency) if is_estimated else 0
        curves = Curves(intercepts, np.maximum(slopes, 0))
        fits.append((loss, FittedCurves(curves, label_frequency, selection)))
    return min(fits, key=lambda fit: fit[0])[1]


def name_support(total: Array, n_examples: Array | int) -> Array:
    """Rate from 0 to 1 whether a tag's examples fit its name. Photos of an aunt called Rose do not.

    `total` sums the probabilities that the name alone gives the examples.
    """
    return np.interp((total + _SUPPORT_RANGE[1]) / (n_examples + 1), _SUPPORT_RANGE, (0, 1))


def label_weights(labels: Array, tag_ids: Ids, n_given: Array, n_images: int) -> Array:
    """Weigh each pair. A few examples count only as far as other images lack the tag, and show its end."""
    n_counted = n_images - n_given + n_given**2 / (n_given + _PSEUDO_IMAGES)
    return np.where(labels, np.minimum(n_counted / np.maximum(n_given, 1), 1)[tag_ids], 1)


def _disagreement_with_names(tags: Tags, n_images: int, label_frequency: float) -> float:
    n_given, n_predicted = tags.n_given.sum(), n_images * tags.name_prevalence[tags.n_given > 0].sum()
    expected = n_given / max(n_predicted, n_given)
    trust = np.average(tags.name_trust, weights=tags.n_given)
    return float(_NAME_PENALTY * trust * np.log(label_frequency / expected) ** 2)


def max_prevalence(evidence: Array, example_medians: Array) -> Array:
    """Bound the fraction of images that have each tag, from the evidence of sampled images × tags.

    `example_medians` has each tag's median evidence on held-out examples. Half of the images that have a tag
    lie above that median, so at most twice as many have the tag as lie above it.
    """
    # The median example may be in the sample too, where another block's rounding must not put it below.
    is_above = evidence >= example_medians - _ROUNDING
    return np.clip(2 * np.mean(is_above, axis=0), 0.5 / len(evidence), 0.99)


def _basis_curves(tags: Tags, prior_logits: Array) -> list[Curves]:
    """List the curves that a fitted curve is a weighted sum of: two for the name, three for the examples."""
    name, examples, zeros = tags.name_weights, 1 - tags.name_weights, np.zeros(len(prior_logits))
    return [
        Curves(name * tags.by_name.intercepts, name * tags.by_name.slopes),
        Curves(name, zeros),
        Curves(examples, zeros),
        Curves(zeros, examples),
        Curves(examples * prior_logits, zeros),
    ]
