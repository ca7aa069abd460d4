"""One tag's model from the owner's answers: a kernel logistic regression on top of what was known before.

docs/teaching.md gives the formulas. Their constants were chosen on training images.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit, log_expit, logit

from tagprop.compiled import Array
from tagprop.model.ridge import similarities

_NAME_SLOPE, _USUAL_ODDS = 0.8, -2.0
_VARIANCE, _SHIFT_VARIANCE = 20.0, 4.0
_HALVING_EXAMPLES = 50  # With this many given examples of a tag, answers move its model half as far.
_ANCHOR_WEIGHT, _ANCHORING_REJECTIONS = 0.2, 12
_MOST_STEPS, _TOLERANCE, _TINY = 50, 1e-4, 1e-6
_SAME_SCENE = 0.25


def prior_of_name(evidence: Array, trust: float) -> Array:
    return _NAME_SLOPE * trust * evidence + _USUAL_ODDS


def prior_of_model(chances: Array, n_examples: int) -> Array:
    """A model with few examples is toned down, or the images that it misses would never be asked about."""
    return (1 - _doubt(n_examples) / 2) * logit(np.clip(chances, _TINY, 1 - _TINY))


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

    def odds(self, distances: Array, prior: Array) -> Array:
        """Of any images, from their distances to those that were fitted on."""
        return prior + _kernel(distances, self.variance) @ self.coefficients


def _kernel(distances: Array, variance: float) -> Array:
    return variance * similarities(distances) + _SHIFT_VARIANCE


def _most_probable(kernel: Array, prior: Array, labels: Array, weights: Array) -> Array:
    """Newton's method, with each step halved until it gains."""

    def loss(coefficients: Array) -> float:
        shifts = kernel @ coefficients
        odds = prior + shifts
        return coefficients @ shifts / 2 - weights @ (
            labels * log_expit(odds) + (1 - labels) * log_expit(-odds)
        )

    coefficients = np.zeros(len(labels))
    least = loss(coefficients)
    for _ in range(_MOST_STEPS if len(labels) else 0):
        shifts = kernel @ coefficients
        chances = expit(prior + shifts)
        curvature = np.maximum(chances * (1 - chances), _TINY)
        system = kernel + np.diag(1 / (weights * curvature))
        solved = linalg.lu_solve(linalg.lu_factor(system), shifts + (labels - chances) / curvature)
        step = solved - coefficients
        while (tried := loss(coefficients + step)) > least and np.abs(step).max() > _TINY:
            step /= 2
        coefficients, gain, least = coefficients + step, least - tried, tried
        if gain < _TOLERANCE:
            break
    return coefficients


def varied(distances: Array, n_chosen: int) -> Array:
    """Positions among some ranked images: the first ones, but frames of one scene only where none is left."""
    chosen: list[int] = []
    for position, to_others in enumerate(distances):
        if len(chosen) < n_chosen and to_others[chosen].min(initial=np.inf) > _SAME_SCENE:
            chosen.append(position)
    return np.array(list(dict.fromkeys([*chosen, *range(len(distances))]))[:n_chosen], int)
