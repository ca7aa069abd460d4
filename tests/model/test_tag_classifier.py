"""A taught tag's classifier, against a general optimiser."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize
from scipy.spatial.distance import cdist
from scipy.special import log_expit

from tagprop.model.tag_classifier import Fit, diverse_choice


@given(st.integers(0, 1000), st.integers(1, 25), st.sampled_from([0, 1, 6]))
def test_the_fit_is_the_most_probable_function(seed, n_answers, spread):
    random = np.random.default_rng(seed)
    points, is_accepted = random.normal(size=(n_answers, 3)), random.random(n_answers) < 0.4
    distances, prior = cdist(points, points), spread * random.normal(size=n_answers)
    kernel = 20 * np.exp(-distances) + 4
    root, signs = np.linalg.cholesky(kernel), np.where(is_accepted, 1, -1)
    best = minimize(
        lambda point: point @ point / 2 - log_expit(signs * (prior + root @ point)).sum(), 0 * prior
    )
    assert Fit.of(distances, prior, is_accepted, 0).logits(distances, prior) == pytest.approx(
        prior + root @ best.x, abs=0.03
    )


def test_a_burst_is_asked_about_once_unless_nothing_else_is_left():
    places = np.array([[0], [0.1], [0.2], [5], [9]])
    assert diverse_choice(cdist(places, places), 3).tolist() == [0, 3, 4]
    assert diverse_choice(cdist(places, places), 4).tolist() == [0, 3, 4, 1]
