"""Log-odds that a tag is right: from a blend's evidence, and as the owner's checks correct them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from tagprop.compiled import Array

# For want of tagged images: about 0.5 at 3.6 spreads above a tag's mean, whatever its frequency.
GUESS = [-6.0, 0.0, 3.0, 0.0, 0.0]
LEAST_CHECKS = 20
_PRIOR_MEAN, _PRIOR_SPREAD = [-2, 0, 3, 1, 0], [3, 1, 1, 1, 1]
_SLOPE_SPREAD, _SHIFT_SPREAD = 0.5, 5


def logistic_regression(inputs: Array, right: Array, mean: Sequence[float], spread: Sequence[float]) -> Array:
    """The coefficients under a Gaussian prior, whose mean scikit-learn could not be given."""
    signs, pull = np.where(right, 1.0, -1.0), np.asarray(spread, float) ** -2

    def loss(point: Array) -> tuple[float, Array]:
        margins, offset = signs * (inputs @ point), point - mean
        return pull @ offset**2 / 2 - log_expit(margins).sum(), pull * offset - (
            signs * expit(-margins)
        ) @ inputs

    def curvature(point: Array) -> Array:
        chances = expit(inputs @ point)
        return (inputs.T * (chances * (1 - chances))) @ inputs + np.diag(pull)

    return minimize(loss, np.array(mean, float), jac=True, hess=curvature, method="trust-exact").x


def fit_odds(evidence: Array, frequency: Array, present: Array) -> list[float]:
    inputs = np.stack(np.broadcast_arrays(*_inputs(evidence, frequency)), axis=1)
    return logistic_regression(inputs, present, _PRIOR_MEAN, _PRIOR_SPREAD).tolist()


def odds_of(coefficients: Sequence[float], evidence: Array, frequency: Array) -> Array:
    terms = zip(coefficients, _inputs(evidence, frequency), strict=True)
    return np.asarray(sum(weight * values for weight, values in terms))


def _inputs(evidence: Array, frequency: Array) -> list[Any]:
    common, bent = np.log(frequency / (1 - frequency)), np.arcsinh(evidence)
    return [1.0, evidence, bent, common, bent * common]


@dataclass(frozen=True)
class Correction:
    """A slope and a shift of the log-odds, for each kind of image that has enough checks.

    On a tagged image, a check asks about a tag that was not given. That tells how often such a tag is right
    all the same. An untagged image's tag is right if it would have been given, or else by that chance.
    """

    of_tagged: list[float] | None = None
    of_untagged: list[float] | None = None
    adds_up: bool = True  # False where the odds are those of being right already, and not of being given.

    @classmethod
    def fit(cls, odds: Array, is_tagged: Array, right: Array, adds_up: bool) -> "Correction":
        """Checks are drawn by their odds alone, so the fit needs no weights."""
        first = cls(_line(odds[is_tagged], right[is_tagged]), None, adds_up)
        return cls(
            first.of_tagged, _line(first.apply(odds, is_tagged)[~is_tagged], right[~is_tagged]), adds_up
        )

    def apply(self, odds: Array, is_tagged: Array) -> Array:
        tagged = untagged = odds
        if self.of_tagged:
            tagged = self.of_tagged[0] * odds + self.of_tagged[1]
            untagged = np.logaddexp(odds, tagged + np.logaddexp(0, odds)) if self.adds_up else odds
        if self.of_untagged:
            untagged = self.of_untagged[0] * untagged + self.of_untagged[1]
        return np.where(is_tagged, tagged, untagged)

    def __bool__(self) -> bool:
        return bool(self.of_tagged or self.of_untagged)


def _line(odds: Array, right: Array) -> list[float] | None:
    if len(odds) < LEAST_CHECKS:
        return None
    centre = float(odds.mean())
    inputs = np.stack([odds - centre, np.ones(len(odds))], axis=1)
    slope, level = logistic_regression(inputs, right, [1, centre], [_SLOPE_SPREAD, _SHIFT_SPREAD])
    slope = max(float(slope), 0.0)  # Unlucky answers must not turn the order round.
    return [slope, float(level) - slope * centre]
