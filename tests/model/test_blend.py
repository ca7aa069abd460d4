"""The arithmetic behind `sigma-kernel` and the checks, against slow and obvious answers."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.kernel_ridge import KernelRidge
from sklearn.model_selection import LeaveOneOut, cross_val_predict

from tagprop.evaluation import checks
from tagprop.model.blending import blend, names, ridge
from tagprop.neighbours import duplicates


def kernel_of(points):
    return np.exp(-((points[:, None] - points) ** 2).sum(axis=2) / 8)


@pytest.mark.parametrize("seed", range(3))
def test_single_answers_count_as_further_rows_of_their_own_tag(seed):
    random = np.random.default_rng(seed)
    kernel, truth = kernel_of(random.normal(size=(80, 4))), random.random((80, 3)) < 0.3
    signs = np.where(truth[60:], 1, -1) * (random.random((20, 3)) < 0.5)
    moments = ridge.Moments.summed(
        [(kernel[rows], sparse.csr_array(truth[rows]), None) for rows in np.split(np.arange(60), [25, 25])]
    )
    found = kernel @ ridge.solve(moments, kernel, 0.8, ridge.Answers(kernel[60:], sparse.csr_array(signs)))
    for tag_id in range(3):
        known = np.append(np.ones(60, bool), signs[:, tag_id] != 0)
        peer = KernelRidge(alpha=0.8, kernel="precomputed").fit(kernel[known][:, known], truth[known, tag_id])
        assert found[:, tag_id] == pytest.approx(peer.predict(kernel[:, known]), abs=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_prior_is_taken_from_the_labels_and_the_answers_alike(seed):
    random = np.random.default_rng(seed)
    kernel, truth = kernel_of(random.normal(size=(80, 4))), random.random((80, 3)) < 0.3
    signs, prior = np.where(truth[60:], 1, -1) * (random.random((20, 3)) < 0.5), random.random((80, 3))
    moments = ridge.Moments.summed([(kernel[:60], sparse.csr_array(truth[:60]), prior[:60])])
    answers = ridge.Answers(kernel[60:], sparse.csr_array(signs), sparse.csr_array(abs(signs) * prior[60:]))
    found = kernel @ ridge.solve(moments, kernel, 0.8, answers)
    for tag_id in range(3):
        known, peer = (
            np.append(np.ones(60, bool), signs[:, tag_id] != 0),
            KernelRidge(0.8, kernel="precomputed"),
        )
        peer.fit(kernel[known][:, known], (truth - prior)[known, tag_id])
        assert found[:, tag_id] == pytest.approx(peer.predict(kernel[:, known]), abs=0.01)


def test_the_priors_gain_is_the_best_when_each_image_is_left_out():
    random = np.random.default_rng(0)
    points, prior = random.normal(size=(40, 2)), random.normal(size=(40, 2))
    kernel, truth = kernel_of(points), points + prior > 0.5
    left_out, gains = ridge.LeaveOneOut(kernel, sparse.csr_array(truth)), np.arange(0, 0.5, 0.02)

    def error(gain):
        peer, rest = KernelRidge(alpha=0.5, kernel="precomputed"), truth - gain * prior
        return ((cross_val_predict(peer, kernel, rest, cv=LeaveOneOut()) - rest) ** 2).sum()

    prior_of_judged = prior[:, left_out.tag_ids]
    assert 0.1 < left_out.best_gain(prior_of_judged, 0.5) == pytest.approx(min(gains, key=error), abs=0.011)
    assert left_out.best_gain(-prior_of_judged, 0.5) == 0


def test_the_ridge_grows_as_tags_go_missing():
    random = np.random.default_rng(0)
    points = random.normal(size=(500, 4))
    kernel, truth, chosen = kernel_of(points), points @ random.normal(size=(4, 8)) > 1, []
    for kept in (1, 0.2):
        labels = sparse.csr_array(truth & (random.random(truth.shape) < kept))
        chosen.append(ridge.LeaveOneOut(kernel, labels).best_ridge())
    assert chosen[1] >= 4 * chosen[0]


def test_the_ridge_is_the_best_when_each_image_is_left_out():
    random = np.random.default_rng(0)
    points = random.normal(size=(40, 2))
    kernel, truth = kernel_of(points), points + random.normal(size=(40, 2)) > 0.5

    def error(strength):
        peer = KernelRidge(alpha=strength, kernel="precomputed")
        return ((cross_val_predict(peer, kernel, truth * 1.0, cv=LeaveOneOut()) - truth) ** 2).sum()

    assert (
        ridge.LeaveOneOut(kernel, sparse.csr_array(truth)).best_ridge()
        == min(ridge.RIDGES, key=error)
        > ridge.RIDGES[0]
    )


@given(st.integers(1, 50_000))
def test_the_regressions_memory_is_bounded_whatever_the_vocabulary(n_tags):
    assert ridge.max_landmarks(n_tags) >= 500
    assert ridge.working_bytes(ridge.max_landmarks(n_tags), n_tags, 5) < 2.2e9


def test_a_name_loses_its_trust_by_its_own_examples():
    lifts, n_seen = np.array([2.5, 2.5, 2.5, 0, 0, 0]), np.array([8, 8, 8, 0, 2, 8])
    trust = blend.name_trust(lifts * n_seen, n_seen, 30)
    assert trust[0] == 1 and trust[3] > trust[4] > trust[5] and trust[5] < 0.1


def test_many_tags_keep_each_images_best_votes():
    inputs, tags = np.random.default_rng(0).normal(size=(3, 5, 2000)).astype(np.float32), np.ones((3, 2000))
    model = blend.Blend(0 * tags, tags, np.zeros(2000))
    votes = model.votes(model.evidence(inputs).sum(axis=0)).toarray()
    for image_votes, evidence in zip(votes, inputs.sum(axis=0), strict=True):
        assert set(np.flatnonzero(image_votes)) == set(np.argsort(-evidence)[: blend.MAX_VOTES])
        assert blend.evidence_of(image_votes.max()) == pytest.approx(evidence.max(), abs=1e-4)


@pytest.mark.parametrize("vectors", [[[1, 0]], [[1, 0], [0, 0]], [[1, 0], [1, 0], [0, 1]]])
def test_one_image_or_blank_ones_match_names_finitely(vectors):
    images = names.Embeddings(*[np.array(vectors, np.float32)] * 2)
    directions = names.directions(np.eye(2)[:1], np.zeros(2))
    scaling = names.NameScorer(directions, images, None, 0).score_scaling()
    scored = names.NameScorer(directions, images, None, 0, scaling)
    assert np.isfinite(scored.scores(scored.matches(images.vectors, None), scored.nearest(images))).all()


@given(st.integers(0, 300), st.integers(1, 300), st.integers(0, 99))
def test_a_draw_gives_distinct_checks_as_far_as_there_are_any(n_ranked, n_checks, seed):
    positions, sampling_weights = checks.draw(
        np.linspace(1, 0, n_ranked), n_checks, np.random.default_rng(seed)
    )
    assert len(set(positions)) == len(positions) == min(n_checks, n_ranked)
    assert all(0 < weight * len(positions) <= 1 + 1e-9 for weight in sampling_weights)


def test_checks_are_drawn_by_their_weights_and_give_an_unbiased_precision():
    random, drawn, found = np.random.default_rng(0), np.zeros(1000), []
    right, stated = random.random(1000) < np.linspace(0.95, 0.05, 1000), np.zeros(1000)
    for _ in range(1000):
        positions, sampling_weights = checks.draw(np.geomspace(0.95, 0.001, 1000), 100, random)
        drawn[positions] += 1 / 1000
        stated[positions] = 100 * sampling_weights
        found.append(checks.precision(right[positions], sampling_weights))
    assert drawn == pytest.approx(stated, abs=0.06) and stated[0] > 10 * stated[-1]
    assert np.mean([one["precision"] for one in found]) == pytest.approx(right.mean(), abs=0.01)
    assert np.mean([one["interval"][0] < right.mean() < one["interval"][1] for one in found]) > 0.93


@pytest.mark.parametrize("dimensions", [2, 8, 64])
def test_a_near_neighbour_by_chance_is_no_copy(dimensions):
    random = np.random.default_rng(0)
    known, others = random.normal(size=(2, 500, dimensions))
    queries = np.vstack([others, known[:50] + random.normal(scale=1e-4, size=(50, dimensions))])
    distances = np.linalg.norm(queries[:, None] - known, axis=2)
    ids = np.argsort(distances, axis=1)[:, :50]
    found = duplicates.originals(
        ids, np.take_along_axis(distances, ids, axis=1)[:, :, None] / distances.mean()
    )
    assert np.mean(found[:500] >= 0) < 0.02 and np.mean(found[500:] == np.arange(50)) > 0.95
