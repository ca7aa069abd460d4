"""The arithmetic of probabilities, against scikit-learn and against probabilities that are known."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression

from tagprop.model.blending.names import Embeddings, sample_neighbour_weights, unit
from tagprop.model.probability import curves
from tagprop.model.probability.adjustment import Adjustment, Spreads
from tagprop.model.probability.correction import Checked, Correction, Logits, answer_weights
from tagprop.model.probability.logistic import Observations, fit_logistic
from tagprop.model.probability.name_probabilities import Matches
from tagprop.model.tag_classifier import prevalence_shift


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
@given(seed=st.integers(0, 999))
def test_the_solver_agrees_with_scikit_learn(form, seed):
    random = np.random.default_rng(seed)
    inputs, weights = random.normal(size=(200, 3)), random.random(200)
    labels = random.random(200) < expit(inputs @ [2, -1, 0])
    peer = LogisticRegression(C=4, fit_intercept=False, tol=1e-10).fit(inputs, labels, weights)
    found = fit_logistic(Observations(form(inputs), labels, weights=weights), 0, 2)
    assert found.coefficients == pytest.approx(peer.coef_[0], abs=2e-3)


def test_incomplete_labels_give_the_true_coefficients():
    random = np.random.default_rng(0)
    inputs = np.column_stack([np.ones(20_000), random.normal(size=20_000)])
    labels = random.random(20_000) < 0.3 * expit(inputs @ [-1, 3])

    def loss(point):
        probabilities = 0.3 * expit(inputs @ point)
        return point @ point / 200 - np.log(np.where(labels, probabilities, 1 - probabilities)).sum()

    found, peer = (
        fit_logistic(Observations(inputs, labels, label_frequency=0.3), 0, 10),
        minimize(loss, [0, 0]),
    )
    assert found.coefficients == pytest.approx(peer.x, abs=0.01) and found.loss == pytest.approx(peer.fun)
    assert found.coefficients == pytest.approx([-1, 3], abs=0.3)


def test_each_tag_moves_as_far_as_its_own_labels_go():
    tag_ids = np.repeat([0, 1, 2], [1, 30, 30])
    fitted = Adjustment.fit(np.zeros(61), tag_ids, tag_ids == 2, Spreads(0, 0, 1.0))
    once, often, confirmed, unseen = expit(fitted.apply(np.zeros(4), np.array([0, 1, 2, 7])))
    assert often < 0.1 < once < 0.45 and confirmed > 0.9 and unseen == 0.5


@pytest.mark.parametrize("on_tagged", [False, True])
def test_checks_recover_true_chances_from_those_of_being_given(on_tagged):
    random = np.random.default_rng(0)
    true, tag_ids = random.uniform(0.02, 0.98, 4000), random.integers(0, 3, 4000)
    given = logit(0.3 * true) if on_tagged else logit(true) - 2
    logits, is_lacking = Logits(given, logit(true) - 2, np.zeros(4000)), np.full(4000, on_tagged)
    is_right = random.random(4000) < (0.7 * true / (1 - 0.3 * true) if on_tagged else true)
    correction = Correction.fit(Checked(logits, tag_ids, is_lacking, is_right), on_tagged, np.zeros(3))
    assert expit(correction.apply(logits, tag_ids, False)) == pytest.approx(true, abs=0.05)


@given(st.integers(1, 500), st.booleans())
def test_answers_of_one_kind_count_as_less_than_one(n_answers, holds):
    assert 0 < answer_weights(np.full(n_answers, holds)).sum() < 1


@given(st.integers(0, 999), st.integers(0, 50), st.integers(1, 40))
def test_answers_of_one_kind_neither_flood_nor_silence_a_lesson(seed, n_before, n_answers):
    logits = np.random.default_rng(seed).normal(size=200)
    flooded, silenced = logits + 9, logits - 9
    assert np.sum(flooded + prevalence_shift(flooded, n_before, n_answers, 0, 0) >= 0) == n_before + n_answers
    for n_refuted in (0, n_answers):
        shift = prevalence_shift(silenced, n_before, 0, n_answers, n_refuted)
        assert np.sum(silenced + shift >= 0) == max(n_before - 2 * n_refuted, 0)
    assert prevalence_shift(logits, n_before, 30, 30, 15) == 0


def test_a_curve_comes_close_to_the_probabilities_that_it_stands_for():
    evidence = np.random.default_rng(0).exponential(size=(3000, 2)) - 1
    true = curves.Curves(np.array([-5, 0.5]), np.array([3, 1.0])).logits(evidence)
    found = curves.name_curves(evidence, evidence, expit(true)).logits(evidence)
    assert found == pytest.approx(1.2 * true - 0.3, abs=0.2)  # It is a little sharper, and more cautious.


def names_probabilities(vectors, texts):
    references = unit(np.random.default_rng(1).normal(size=(308, vectors.shape[1])))
    images = Embeddings(unit(vectors), unit(vectors))
    return Matches(
        images.vectors, None, sample_neighbour_weights(images, images), unit(texts), references
    ).probabilities(np.arange(len(texts)))


def test_names_tell_an_absent_word_from_a_rare_one_and_from_one_on_half_of_the_images():
    random = np.random.default_rng(0)
    texts, truth = random.normal(size=(3, 256)), np.arange(600)[:, None] < [0, 12, 300]
    is_likely = names_probabilities(0.25 * truth @ texts + random.normal(size=(600, 256)), texts) >= 0.5
    assert is_likely[:, 0].mean() < 0.02
    for tag_id in (1, 2):
        found, true = is_likely[:, tag_id], truth[:, tag_id]
        assert found[true].mean() > 0.6 and true[found].mean() > 0.7


def test_similar_names_compete():
    random = np.random.default_rng(0)
    texts, kinds = random.normal(size=256) + 0.6 * random.normal(size=(6, 256)), np.arange(600) % 6
    is_likely = names_probabilities(0.45 * texts[kinds] + random.normal(size=(600, 256)), texts) >= 0.5
    truth = kinds[:, None] == np.arange(6)
    assert is_likely[truth].mean() > 0.6 and truth[is_likely].mean() > 0.85
