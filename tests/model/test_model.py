from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.linear_model import LogisticRegression

from tagprop.model import jec, sigmoids
from tagprop.model.blocks import Block, LocalBlocks, Neighbourhoods
from tagprop.model.likelihood import Costs, likelihood_and_gradient
from tagprop.model.parameters import Model
from tagprop.model.training import train, untrained
from tagprop.model.variants import PAPER_VARIANTS, VARIANTS

TRAINED = [name for name in PAPER_VARIANTS if name != "jec"]


def random_problem(seed, name, n=25, count=6, n_tags=9):
    random = np.random.default_rng(seed)
    labels = random.random((n, n_tags)) < 0.15
    ids = np.array([random.permutation(np.delete(np.arange(n), image))[:count] for image in range(n)])
    ids[0], ids[1, 3:] = -1, -1
    model = untrained(VARIANTS[name], n_tags, count, 3)
    model = replace(
        model, **{key: 3 * random.random(len(getattr(model, key))) for key in ("theta", "alpha", "beta")}
    )
    return Neighbourhoods(ids, random.random((n, count, 3)).astype(np.float32)), labels, model


def plain_probabilities(model, neighbourhoods, labels):
    """The paper's equations, one image at a time."""
    rows = []
    for ids, distances in zip(*neighbourhoods, strict=True):
        energies = {
            "rank": lambda d: model.theta,
            "combined": lambda d: -model.theta[0] * d.mean(axis=1),
            "metric": lambda d: -d @ model.theta,
        }[model.variant.weighting](distances.astype(float))
        votes = (
            softmax(energies[ids >= 0]) @ labels[ids[ids >= 0]]
            if (ids >= 0).any()
            else np.zeros(labels.shape[1])
        )
        plain = votes * (1 - 1e-5) + (1 - votes) * 1e-5
        rows.append(expit(model.alpha * (2 * votes - 1) + model.beta) if model.variant.sigmoids else plain)
    return np.array(rows)


def plain_likelihood(probabilities, labels):
    return np.log(probabilities[labels]).mean() + np.log1p(-probabilities[~labels]).mean()


def probabilities(model, neighbourhoods, labels):
    return expit(model.logits(model.votes(neighbourhoods, sparse.csr_array(labels)).toarray()))


def blocks_of(neighbourhoods, labels, size):
    labels = sparse.csr_array(labels)
    spans = [slice(first, first + size) for first in range(0, labels.shape[0], size)]
    blocks = [
        Block.build(Neighbourhoods(*(array[span] for array in neighbourhoods)), labels, labels[span])
        for span in spans
    ]
    return LocalBlocks(blocks), Costs.of(labels)


@pytest.mark.parametrize("name", TRAINED)
@given(seed=st.integers(0, 999), size=st.integers(1, 25))
def test_scores_likelihood_and_gradient_equal_the_equations(name, seed, size):
    neighbourhoods, labels, model = random_problem(seed, name)
    blocks, costs = blocks_of(neighbourhoods, labels, size)
    likelihood, *gradient = blocks.sum(likelihood_and_gradient, model, costs)
    expected = plain_probabilities(model, neighbourhoods, labels)
    np.testing.assert_allclose(probabilities(model, neighbourhoods, labels), expected, atol=1e-6)
    assert likelihood == pytest.approx(plain_likelihood(expected, labels))

    direction = np.random.default_rng(seed).normal(size=len(gradient))
    moves = np.split(direction, np.cumsum([len(model.theta), len(model.alpha)]))

    def likelihood_at(step):
        moved = {
            key: getattr(model, key) + step * move
            for key, move in zip(("theta", "alpha", "beta"), moves, strict=True)
        }
        return plain_likelihood(plain_probabilities(replace(model, **moved), neighbourhoods, labels), labels)

    assert direction @ gradient == pytest.approx(
        (likelihood_at(1e-5) - likelihood_at(-1e-5)) / 2e-5, abs=1e-6
    )


@pytest.fixture(scope="module")
def oracle(shared):
    return dict(np.load(shared / "oracle/original-tagprop.npz"))


def oracle_split(oracle, split):
    return Neighbourhoods(oracle[f"{split}_neighbours"], oracle[f"{split}_distances"].astype(np.float32))


@pytest.mark.parametrize("name", TRAINED)
def test_the_authors_parameters_give_the_authors_scores(oracle, name):
    key, variant, labels = name.replace("-", "_"), VARIANTS[name], oracle["train_tags"] > 0
    weights = oracle[f"{key}_weights"].ravel().astype(float)
    model = Model(
        variant, labels.shape[1], np.log(weights + 1e-300) if variant.weighting == "rank" else weights
    )
    if variant.sigmoids:
        model = replace(model, alpha=oracle[f"{key}_alpha"].ravel(), beta=oracle[f"{key}_beta"].ravel())
    found = probabilities(model, oracle_split(oracle, "test"), labels)
    np.testing.assert_allclose(found, oracle[f"{key}_test_scores"], atol=1e-6 if variant.sigmoids else 1e-3)
    blocks, costs = blocks_of(oracle_split(oracle, "train"), labels, 300)
    assert blocks.sum(likelihood_and_gradient, model, costs)[0] == pytest.approx(
        oracle[f"{key}_log_likelihood"]
    )


@pytest.mark.parametrize("name", TRAINED)
def test_our_fit_reaches_the_authors(oracle, name):
    key, labels = name.replace("-", "_"), oracle["train_tags"] > 0
    blocks, costs = blocks_of(oracle_split(oracle, "train"), labels, 300)
    model = train(blocks, untrained(VARIANTS[name], labels.shape[1], 40, 15), costs)
    reached = plain_likelihood(plain_probabilities(model, oracle_split(oracle, "train"), labels), labels)
    assert model.converged
    assert reached >= oracle[f"{key}_log_likelihood"] - 0.001
    assert (
        abs(probabilities(model, oracle_split(oracle, "test"), labels) - oracle[f"{key}_test_scores"]).mean()
        < 0.01
    )


def test_sigmoids_that_leave_out_a_fold_equal_a_logistic_regression_without_it(oracle):
    labels, neighbourhoods = oracle["train_tags"] > 0, oracle_split(oracle, "train")
    blocks, costs = blocks_of(neighbourhoods, labels, len(labels))
    model, folds = untrained(VARIANTS["sigma-ml"], 69, 40, 15), np.arange(len(labels)) % 2
    voted = blocks.map(sigmoids.voted, model, folds)
    fit = sigmoids.fit_sigmoids(voted, np.ones((2, 69)), np.zeros((2, 69)), costs, np.arange(2))
    x = 2 * model.votes(neighbourhoods, sparse.csr_array(labels)).toarray().astype(float) - 1
    for fold in range(2):
        for tag_id in np.argsort(-labels.sum(axis=0))[:5]:
            inputs = np.stack([x[folds != fold, tag_id], np.ones(np.sum(folds != fold))], axis=1)
            peer = LogisticRegression(
                C=sigmoids.PRIOR_SPREAD**2, fit_intercept=False, tol=1e-10, solver="newton-cholesky"
            )
            peer.set_params(class_weight={True: 1, False: costs.absent / costs.present})
            peer.fit(inputs, labels[folds != fold, tag_id])
            np.testing.assert_allclose(
                [fit.alpha[fold, tag_id], fit.beta[fold, tag_id]], peer.coef_[0], rtol=0.01, atol=0.02
            )


def test_a_word_with_one_example_still_scores_higher_near_it():
    neighbourhoods, labels, _ = random_problem(0, "sigma-ml")
    labels[:, 0] = np.arange(len(labels)) == 5
    blocks, costs = blocks_of(neighbourhoods, labels, 10)
    model = train(blocks, untrained(VARIANTS["sigma-ml"], 9, 6, 3), costs)
    found, near = probabilities(model, neighbourhoods, labels)[:, 0], (neighbourhoods.ids == 5).any(axis=1)
    assert found[near].min() >= found[~near].max() and found[near].max() > found[~near].max()


def test_jec_by_hand():
    tag_lists = [[0, 1], [2, 3], [3], [4], [4], [1, 2], [1, 2], [1, 2], [5]]
    labels = sparse.csr_array([[tag_id in tag_ids for tag_id in range(6)] for tag_ids in tag_lists])
    votes = jec.transfer(np.array([[0, 1, 2, 3, 4, 8]]), labels).toarray()[0]
    # The nearest gives 1 (the commoner) and 0. Then 2 keeps company with 1, and 3 and 4 do not.
    assert np.argsort(-votes, kind="stable").tolist() == [1, 0, 2, 3, 4, 5]
    assert votes[5] == 0
