"""From a vote to the probability that a tag is right.

The paper's scores are balanced between present and absent tags, and its neighbour weights sum to 1 however
far the neighbours are. So the probability also uses the tag's frequency, and the neighbours' distance.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array, Mask
from tagprop.model.blocks import Neighbourhoods
from tagprop.model.probability.logistic import Observations, fit_logistic

_FAMILIAR_QUANTILE = 0.99  # Beyond this quantile of the training images' `neighbour_distance` lie outliers.
_FADING = 0.4  # Over this fraction of the familiar range, an unusual photo fades into an outlier like noise.
_NEAREST = 3
_VOTE_FLOOR = 0.01
_RIDGE = 0.1
_ENOUGH_LACKING, _ENOUGH_EXAMPLES = 10, 500


def neighbour_distance(neighbourhoods: Neighbourhoods) -> Array:
    """Average each image's distance to its three nearest tagged images. A random pair's distance is 1."""
    combined = np.where(neighbourhoods.ids >= 0, neighbourhoods.distances.mean(axis=2), np.inf)
    nearest = np.sort(combined, axis=1)[:, :_NEAREST]
    found = np.isfinite(nearest)
    return (nearest.sum(axis=1, where=found) + ~found.any(axis=1)) / np.maximum(found.sum(axis=1), 1)


def frequencies(n_examples: Array, n_labelled: int) -> Array:
    """Estimate each tag's frequency among the tagged images, kept away from 0 and 1."""
    return (n_examples + 0.5) / (n_labelled + 1)


def vote_limits(n_given: Array, n_images: int) -> Array:
    """Bound the probability of each tag, which `n_given` of the `n_images` tagged images have.

    Neighbours vote for a tag everywhere unless some lack it. A few photos of one dog do not show that every
    photo has the dog, as hundreds would.
    """
    support = np.maximum((n_images - n_given) / _ENOUGH_LACKING, n_given / _ENOUGH_EXAMPLES)
    return np.clip(support, _VOTE_FLOOR, 1)


@dataclass(frozen=True)
class VoteCurve:
    """One logistic model for all tags, of the vote, the tag's frequency and the neighbour distance."""

    coefficients: list[float]
    nearest: float  # The range of neighbour distance that it was fitted on.
    farthest: float
    fading: float  # This far beyond `farthest`, an image is wholly an outlier.

    @classmethod
    def fit(cls, votes: Array, frequency: Array, remote: Array, present: Mask) -> "VoteCurve":
        """Fit a logistic regression on (image, tag) pairs, whose votes must leave out near-duplicates."""
        nearest, farthest = np.quantile(remote, [1 - _FAMILIAR_QUANTILE, _FAMILIAR_QUANTILE])
        features = _features(votes, frequency, np.clip(remote, nearest, farthest))
        inputs = np.stack(np.broadcast_arrays(*features), axis=1)
        coefficients = fit_logistic(Observations(inputs, present), 0, _RIDGE**-0.5).coefficients.tolist()
        return cls(coefficients, float(nearest), float(farthest), _FADING * float(farthest - nearest))

    def probabilities(self, votes: Array, frequency: Array, remote: Array) -> Array:
        """Calibrate votes. The arguments broadcast. On an outlier, a tag gets at most its frequency."""
        features = _features(votes, frequency, np.clip(remote, self.nearest, self.farthest))
        logits = sum(weight * values for weight, values in zip(self.coefficients, features, strict=True))
        fitted = expit(logits)
        beyond = np.asarray(remote - self.farthest)
        outlier_weight = np.clip(beyond / self.fading, 0, 1) if self.fading else beyond > 0
        return (1 - outlier_weight) * fitted + outlier_weight * np.minimum(fitted, np.minimum(frequency, 0.5))


def _features(votes: Array, frequency: Array, remote: Array) -> list[Any]:
    votes = np.clip(np.asarray(votes, np.float64), 0, 1)
    low, high = np.log(votes + _VOTE_FLOOR), -np.log(1 - votes + _VOTE_FLOOR)  # Stretch each end.
    prior = np.log(frequency / (1 - frequency))
    return [1.0, low, high, votes, prior, low * prior, remote, remote * low, remote * high]
