"""One tag's model from the owner's answers: a kernel logistic regression on top of what was known before.

docs/teaching.md gives the formulas. Their constants were chosen on training images.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.model.probability.logistic import Observations, fit_logistic
from tagprop.model.ridge import similarities

_NAME_SLOPE, _USUAL_LOGIT = 0.8, -2.0
_VARIANCE, _SHIFT_VARIANCE = 20.0, 4.0
_HALVING_EXAMPLES = 50  # With this many given examples of a tag, answers move its model half as far.
_ANCHOR_WEIGHT, _ANCHORING_REJECTIONS = 0.2, 12
_DOUBLING_ANSWERS, _MAX_DOUBLINGS, _HALVING_ANSWERS = 1.5, 40, 6
_MAX_PRIOR, _TINY = 14, 1e-6
_SAME_SCENE = 0.25


def prior_of_name(evidence: Array, trust: float) -> Array:
    """It is flatter than the name's own probabilities, as the questions then teach more."""
    return _NAME_SLOPE * trust * evidence + _USUAL_LOGIT


def prior_of_model(logits: Array, n_examples: int) -> Array:
    """A model with few examples is toned down, or the images that it misses would never be asked about."""
    return (1 - _doubt(n_examples) / 2) * np.clip(logits, -_MAX_PRIOR, _MAX_PRIOR)


def restraint(logits: Array, n_likely_before: int, n_accepted: int, n_rejected: int, n_refuted: int) -> float:
    """The shift that keeps a tag's likely images about as many as before, until answers show otherwise.

    `logits` are those of the images without an answer. Acceptances alone do not show where a tag ends, so
    each adds only one likely image, until rejections come. Rejections take some away only where they
    refute a likely image, two for each.
    """
    at_most = (n_likely_before + n_accepted) * 2 ** min(n_rejected / _DOUBLING_ANSWERS, _MAX_DOUBLINGS)
    at_least = (n_likely_before - 2 * n_refuted) / 2 ** (min(n_accepted, n_rejected) / _HALVING_ANSWERS)
    n_likely = np.count_nonzero(logits >= 0)
    allowed = int(np.clip(n_likely, int(at_least), int(at_most)))
    if allowed == n_likely:
        return 0.0
    descending = np.sort(logits)[::-1]
    descending = np.concatenate([descending[:1] + 1, descending, descending[-1:] - 1])
    return -float(descending[allowed : allowed + 2].mean())


def _doubt(n_examples: int) -> float:
    return 1 / (1 + n_examples / _HALVING_EXAMPLES)


class Fit(NamedTuple):
    coefficients: Array  # One for each answered image, and then for each anchor.
    variance: float

    @classmethod
    def of(cls, distances: Array, prior: Array, holds: Array, n_examples: int) -> "Fit":
        """`distances` and `prior` are of the answered images, and then of some random ones, the anchors.

        Examples alone would make every image likely. So the anchors keep their prior, until there are
        rejections to do that.
        """
        n_anchors, variance = len(prior) - len(holds), _VARIANCE * _doubt(n_examples)
        anchoring = _ANCHOR_WEIGHT / (1 + np.count_nonzero(~holds) / _ANCHORING_REJECTIONS) ** 2
        labels = np.concatenate([holds, expit(prior[len(holds) :])])
        weights = np.concatenate([np.ones(len(holds)), np.full(n_anchors, anchoring)])
        return cls(_most_probable(_kernel(distances, variance), prior, labels, weights), variance)

    def logits(self, distances: Array, prior: Array) -> Array:
        """Of any images, from their distances to those that were fitted on."""
        return prior + _kernel(distances, self.variance) @ self.coefficients


def _kernel(distances: Array, variance: float) -> Array:
    return variance * similarities(distances) + _SHIFT_VARIANCE


def _most_probable(kernel: Array, prior: Array, labels: Array, weights: Array) -> Array:
    """The kernel's coefficients, from a regression on its principal components."""
    variances, components = linalg.eigh(kernel, check_finite=False)
    is_kept = variances > _TINY  # Not every distance gives a positive definite kernel.
    components, spreads = components[:, is_kept], np.sqrt(variances[is_kept])
    fit = fit_logistic(Observations(components * spreads, labels, prior, weights), 0, 1)
    return components @ (fit.coefficients / spreads)


def varied(distances: Array, n_chosen: int) -> Array:
    """Positions among some ranked images: the first ones, but frames of one scene only where none is left."""
    chosen: list[int] = []
    for position, to_others in enumerate(distances):
        if len(chosen) < n_chosen and to_others[chosen].min(initial=np.inf) > _SAME_SCENE:
            chosen.append(position)
    return np.array(list(dict.fromkeys([*chosen, *range(len(distances))]))[:n_chosen], int)
