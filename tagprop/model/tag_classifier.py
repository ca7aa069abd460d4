"""One tag's classifier, taught by the owner's answers: a kernel logistic regression on top of prior logits.

docs/explanation/model.md explains it. Its constants were chosen on training images.
"""

from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import expit

from tagprop.compiled import Array, Ids, Mask
from tagprop.model.blending.ridge import similarities
from tagprop.model.probability.logistic import Observations, fit_logistic

_NAME_SLOPE, _BASE_LOGIT = 0.8, -2.0
_VARIANCE, _SHIFT_VARIANCE = 20.0, 4.0  # Of the kernel's local term, and of its constant term.
_HALVING_EXAMPLES = 50  # With this many given examples of a tag, answers move its model half as far.
_ANCHOR_WEIGHT, _ANCHORING_REJECTIONS = 0.2, 12
# After so many answers, the bounds on the number of likely images double or halve.
_DOUBLING_ANSWERS, _MAX_DOUBLINGS, _HALVING_ANSWERS = 1.5, 40, 6
_MAX_PRIOR, _TINY = 14, 1e-6
_SAME_SCENE = 0.25  # Images within this distance are frames of one scene.


def prior_of_name(evidence: Array, trust: float) -> Array:
    """Turn a name's evidence into prior logits. They are flatter than its probabilities, to learn faster."""
    return _NAME_SLOPE * trust * evidence + _BASE_LOGIT


def prior_of_model(logits: Array, n_examples: int) -> Array:
    """Shrink a model's logits if it has few examples, or the images it misses would never be asked about."""
    return (1 - _uncertainty(n_examples) / 2) * np.clip(logits, -_MAX_PRIOR, _MAX_PRIOR)


def prevalence_shift(
    logits: Array, n_likely_before: int, n_accepted: int, n_rejected: int, n_refuted: int
) -> float:
    """Find the shift of the logits that keeps about as many images likely as before, until answers disagree.

    `logits` are those of the unanswered images. Acceptances alone do not show where a tag ends, so each adds
    only one likely image until rejections come. Each rejection of a likely image (`n_refuted`) removes two.
    """
    max_likely = (n_likely_before + n_accepted) * 2 ** min(n_rejected / _DOUBLING_ANSWERS, _MAX_DOUBLINGS)
    min_likely = (n_likely_before - 2 * n_refuted) / 2 ** (min(n_accepted, n_rejected) / _HALVING_ANSWERS)
    n_likely = np.count_nonzero(logits >= 0)
    allowed = int(np.clip(n_likely, int(min_likely), int(max_likely)))
    if allowed == n_likely:
        return 0.0
    descending = np.sort(logits)[::-1]
    descending = np.concatenate([descending[:1] + 1, descending, descending[-1:] - 1])
    return -float(descending[allowed : allowed + 2].mean())


def _uncertainty(n_examples: int) -> float:
    return 1 / (1 + n_examples / _HALVING_EXAMPLES)


class Fit(NamedTuple):
    coefficients: Array  # One for each answered image, and then for each anchor.
    variance: float

    @classmethod
    def of(cls, distances: Array, prior: Array, is_accepted: Mask, n_examples: int) -> "Fit":
        """Fit on the answered images, followed by some random images, the *anchors*: n in all.

        `distances` is n × n, `prior` has n logits, and `is_accepted` covers the answered images. Acceptances
        alone would make every image likely, so the anchors hold on to their prior until there are rejections.
        """
        n_anchors, variance = len(prior) - len(is_accepted), _VARIANCE * _uncertainty(n_examples)
        anchoring = _ANCHOR_WEIGHT / (1 + np.count_nonzero(~is_accepted) / _ANCHORING_REJECTIONS) ** 2
        labels = np.concatenate([is_accepted, expit(prior[len(is_accepted) :])])
        weights = np.concatenate([np.ones(len(is_accepted)), np.full(n_anchors, anchoring)])
        return cls(_map_coefficients(_kernel(distances, variance), prior, labels, weights), variance)

    def logits(self, distances: Array, prior: Array) -> Array:
        """Score any images, from their distances to the images of the fit: images × n."""
        return prior + _kernel(distances, self.variance) @ self.coefficients

    def left_out_logits(self, distances: Array, prior: Array) -> Array:
        """Give each image of the fit its logit without its own label, by Laplace's approximation."""
        logits = self.logits(distances, prior)
        noise = 1 / np.maximum(expit(logits) * expit(-logits), _TINY)
        inverse = np.linalg.inv(_kernel(distances, self.variance) + np.diag(noise))
        return logits - self.coefficients * (1 / np.diag(inverse) - noise)


def _kernel(distances: Array, variance: float) -> Array:
    return variance * similarities(distances) + _SHIFT_VARIANCE


def _map_coefficients(kernel: Array, prior: Array, labels: Array, weights: Array) -> Array:
    """Find the kernel's most probable coefficients, by a logistic regression on its principal components."""
    variances, components = linalg.eigh(kernel, check_finite=False)
    is_kept = variances > _TINY  # Not every distance gives a positive definite kernel.
    components, stds = components[:, is_kept], np.sqrt(variances[is_kept])
    fit = fit_logistic(Observations(components * stds, labels, prior, weights), 0, 1)
    return components @ (fit.coefficients / stds)


def diverse_choice(distances: Array, n_chosen: int) -> Ids:
    """Choose the first `n_chosen` of some ranked images, but put further frames of a chosen scene last."""
    chosen: list[int] = []
    for position, to_others in enumerate(distances):
        if len(chosen) < n_chosen and to_others[chosen].min(initial=np.inf) > _SAME_SCENE:
            chosen.append(position)
    return np.array(list(dict.fromkeys([*chosen, *range(len(distances))]))[:n_chosen], int)
