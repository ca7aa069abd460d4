"""From a vote to the probability that a tag is right.

The paper's scores are balanced between present and absent tags, and its neighbour weights sum to 1 however
far the neighbours are. So the probability also takes how common the tag is, and how remote the image.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.model.blocks import Neighbourhoods
from tagprop.model.probability.logistic import Observations, fit_logistic

FAMILIAR_SHARE = 0.99  # An image that is more remote than this share of the training images is a stranger.
_FADING = 0.4  # Of the familiar range. Unusual photos lie within it, and noise or a page of text beyond.
_NEAREST = 3
_VOTE_FLOOR = 0.01
_RIDGE = 0.1
_ENOUGH_LACKING, _ENOUGH_EXAMPLES = 10, 500


def remoteness(neighbourhoods: Neighbourhoods) -> Array:
    """The mean distance to the three nearest tagged images, where 1 is that of a random pair."""
    combined = np.where(neighbourhoods.ids >= 0, neighbourhoods.distances.mean(axis=2), np.inf)
    nearest = np.sort(combined, axis=1)[:, :_NEAREST]
    found = np.isfinite(nearest)
    return (nearest.sum(axis=1, where=found) + ~found.any(axis=1)) / np.maximum(found.sum(axis=1), 1)


def frequencies(n_examples: Array, n_labelled: int) -> Array:
    """Each tag's frequency among the rows that have any, kept away from 0 and 1."""
    return (n_examples + 0.5) / (n_labelled + 1)


def vote_limits(n_given: Array, n_images: int) -> Array:
    """What each tag's probability cannot exceed.

    Neighbours vote for a tag everywhere unless some lack it. A few photos of one dog do not show that every
    photo has the dog, as hundreds would.
    """
    return np.clip(
        np.maximum((n_images - n_given) / _ENOUGH_LACKING, n_given / _ENOUGH_EXAMPLES), _VOTE_FLOOR, 1
    )


@dataclass(frozen=True)
class VoteCurve:
    coefficients: list[float]
    nearest: float  # The range of remoteness that it was fitted on.
    farthest: float
    fading: float = 0  # How much farther an image is wholly a stranger. Release 0.1.0 knew no such middle.

    @classmethod
    def fit(cls, votes: Array, frequency: Array, remote: Array, present: Array) -> "VoteCurve":
        """A logistic regression, on (image, tag) pairs whose votes owe nothing to the image or its twins."""
        nearest, farthest = np.quantile(remote, [1 - FAMILIAR_SHARE, FAMILIAR_SHARE])
        inputs = np.stack(
            np.broadcast_arrays(*_inputs(votes, frequency, np.clip(remote, nearest, farthest))), axis=1
        )
        coefficients = fit_logistic(Observations(inputs, present), 0, _RIDGE**-0.5).coefficients.tolist()
        return cls(coefficients, float(nearest), float(farthest), _FADING * float(farthest - nearest))

    def probabilities(self, votes: Array, frequency: Array, remote: Array) -> Array:
        """The three broadcast together. A stranger's tags are no likelier than they are common."""
        inputs = _inputs(votes, frequency, np.clip(remote, self.nearest, self.farthest))
        chances = expit(
            sum(weight * values for weight, values in zip(self.coefficients, inputs, strict=True))
        )
        beyond = np.asarray(remote - self.farthest)
        strangeness = np.clip(beyond / self.fading, 0, 1) if self.fading else beyond > 0
        return (1 - strangeness) * chances + strangeness * np.minimum(chances, np.minimum(frequency, 0.5))


def _inputs(votes: Array, frequency: Array, remote: Array) -> list[Any]:
    votes = np.clip(np.asarray(votes, np.float64), 0, 1)
    some, most = np.log(votes + _VOTE_FLOOR), -np.log(1 - votes + _VOTE_FLOOR)
    common = np.log(frequency / (1 - frequency))
    return [1.0, some, most, votes, common, some * common, remote, remote * some, remote * most]
