"""Logistic regression under a Gaussian prior. Every probability is fitted by this one solver."""

from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import spsolve
from scipy.special import expit, log_expit, logit

from tagprop.compiled import Array

_MAX_STEPS, _MIN_GAIN, _MIN_STEP = 100, 1e-8, 1e-8
_EPSILON = 1e-9


class Observations(NamedTuple):
    """Each field after `inputs` has an entry for each observation, or is one number for all."""

    inputs: Array | sparse.csr_array  # Observations × coefficients.
    labels: Array  # From 0 to 1.
    offsets: Any = 0.0  # Added to the logits.
    weights: Any = 1.0
    # The probability that a true case is labelled 1: below 1 if labels are missing.
    label_frequency: Any = 1.0


class Fit(NamedTuple):
    coefficients: Array
    loss: float  # The negative log-posterior, up to a constant.


def fit_logistic(observations: Observations, prior_mean: Any, prior_spread: Any) -> Fit:
    """Find the most probable coefficients by Fisher scoring. `prior_spread` is a standard deviation.

    A label is 1 with the probability label frequency × sigmoid(logit), as in Elkan and Noto (2008).
    """
    inputs, labels, offsets, weights, frequency = observations
    labels, n_coefficients = np.asarray(labels, float), inputs.shape[1]
    mean, precision = np.zeros(n_coefficients) + prior_mean, np.ones(n_coefficients) / np.square(prior_spread)
    with np.errstate(divide="ignore"):
        log_unlabelled = np.log1p(-np.asarray(frequency, float))

    def loss_at(coefficients: Array) -> float:
        logits = offsets + inputs @ coefficients
        log_one = np.log(frequency) + log_expit(logits)
        log_zero = log_expit(-logits) + np.logaddexp(0, logits + log_unlabelled)
        likelihood = np.sum(weights * (labels * log_one + (1 - labels) * log_zero))
        return float(precision @ (coefficients - mean) ** 2 / 2 - likelihood)

    fit = Fit(mean, loss_at(mean))
    for _ in range(_MAX_STEPS if len(labels) and n_coefficients else 0):
        logits = offsets + inputs @ fit.coefficients
        expected = frequency * expit(logits)
        false_if_unlabelled = expit(-logits - log_unlabelled)
        residuals = weights * (labels - expected) * false_if_unlabelled
        gradient = inputs.T @ residuals - precision * (fit.coefficients - mean)
        step = _solve(inputs, weights * expected * expit(-logits) * false_if_unlabelled, precision, gradient)
        while (loss := loss_at(fit.coefficients + step)) > fit.loss and np.abs(step).max() > _MIN_STEP:
            step /= 2
        gain, fit = fit.loss - loss, Fit(fit.coefficients + step, loss)
        if gain < _MIN_GAIN * (1 + abs(loss)):
            break
    return fit


def logits_of(probabilities: Array) -> Array:
    """Turn probabilities into logits that are finite also for 0 and 1."""
    return logit(np.clip(probabilities, _EPSILON, 1 - _EPSILON))


def _solve(inputs: Array | sparse.csr_array, information: Array, precision: Array, gradient: Array) -> Array:
    if isinstance(inputs, np.ndarray):
        curvature = (inputs.T * information) @ inputs + np.diag(precision)
        return linalg.cho_solve(linalg.cho_factor(curvature, check_finite=False), gradient)
    curvature = inputs.T @ inputs.multiply(information[:, None]) + sparse.diags_array(precision)
    return spsolve(sparse.csc_array(curvature), gradient)
