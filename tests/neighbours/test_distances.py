import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist, pdist
from sklearn.metrics.pairwise import additive_chi2_kernel, cosine_distances

from tagprop.neighbours.metric import Metric, mean_distance

PEERS = {
    "l1": lambda a, b: cdist(a, b, "cityblock"),
    "l2": cdist,
    "chi2": lambda a, b: -additive_chi2_kernel(a, b),
    "cosine": cosine_distances,
}
sizes = st.integers(1, 140)


def both_ways(metric, a, b):
    queries, references = metric.prepare(a), metric.prepare(b)
    reference_rows, query_rows = np.indices((len(b), len(a))).reshape(2, -1)
    by_pair = metric.of_pairs(queries, references, (query_rows, reference_rows)).reshape(len(b), len(a)).T
    return metric.between(queries, references), by_pair


@pytest.mark.parametrize("distance", PEERS)
@given(n=sizes, m=sizes, length=sizes, seed=st.integers(0, 99), magnitude=st.sampled_from([1e-6, 1, 1e6]))
def test_dense_distances_agree_with_scipy_and_scikit_learn(distance, n, m, length, seed, magnitude):
    random = np.random.default_rng(seed)
    a, b = (
        magnitude * random.normal(size=(rows, length)) * (random.random((rows, length)) < 0.7)
        for rows in (n, m)
    )
    if distance == "chi2":
        a, b = abs(a), abs(b)
    for found in both_ways(Metric(distance), a, b):
        tolerance = 1e-5 * (1 if distance == "cosine" else magnitude)
        np.testing.assert_allclose(found, PEERS[distance](a, b), rtol=1e-4, atol=tolerance)


@pytest.mark.parametrize("distance", ["l2", "cosine"])
@given(seed=st.integers(0, 99), gap=st.sampled_from([0, 1e-3, 1e-2, 0.1, 0.2, 1]))
def test_vectors_far_from_the_origin_keep_their_small_distances(distance, seed, gap):
    random = np.random.default_rng(seed)
    a, b = (1000 * (random.normal(size=768) + gap * random.normal(size=(2, 9, 768)))).astype(np.float32)
    expected = cdist(a, b, {"l2": "euclidean"}.get(distance, distance))
    np.testing.assert_allclose(both_ways(Metric(distance), a, b)[0], expected, rtol=2e-4, atol=1e-14)


@pytest.mark.parametrize("distance", ["l2", "cosine"])
@given(m=st.integers(250, 2100), length=st.sampled_from([1, 300, 768, 4100]), seed=st.integers(0, 99))
@settings(max_examples=12)
def test_many_references_give_scaled_distances_and_are_left_as_they_were(distance, m, length, seed):
    references = np.random.default_rng(seed).normal(size=(m, length)).astype(np.float32)
    references[m // 2] = 0
    before, queries = references.copy(), references[-7:]
    for found in both_ways(Metric(distance, scale=3), queries, references):
        np.testing.assert_allclose(found, PEERS[distance](queries, before) / 3, rtol=1e-4, atol=1e-5)
        assert not found[:, -7:].diagonal().any()
    np.testing.assert_array_equal(references, before)


@pytest.mark.parametrize("distance", PEERS)
@given(first_query=st.integers(0, 19), first_reference=st.integers(0, 149), length=sizes)
def test_a_distance_does_not_depend_on_its_block(distance, first_query, first_reference, length):
    metric, vectors = Metric(distance), np.random.default_rng(0).random((150, length))
    whole = metric.between(metric.prepare(vectors[:20]), metric.prepare(vectors))
    part = metric.between(metric.prepare(vectors[first_query:20]), metric.prepare(vectors[first_reference:]))
    np.testing.assert_array_equal(part, whole[first_query:, first_reference:])
    assert not whole.diagonal().any()


@pytest.mark.parametrize("distance", ["l1", "chi2"])
@pytest.mark.parametrize("histogram", ["counts", "roots"])
@given(n=sizes, m=sizes, length=sizes, seed=st.integers(0, 99), filled=st.floats(0.02, 1))
def test_histogram_distances_agree_with_scipy_and_scikit_learn(
    distance, histogram, n, m, length, seed, filled
):
    random = np.random.default_rng(seed)
    counts = random.integers(60000, size=(n + m, length)) * (random.random((n + m, length)) < filled)
    counts[np.arange(n + m), random.integers(length, size=n + m)] += 1
    fractions = np.sqrt(counts) if histogram == "roots" else counts.astype(float)
    fractions /= fractions.sum(axis=1, keepdims=True)
    for found in both_ways(
        Metric(distance, histogram), counts[:n].astype(np.uint16), counts[n:].astype(np.uint16)
    ):
        np.testing.assert_allclose(found, PEERS[distance](fractions[:n], fractions[n:]), atol=1e-5)
        assert not np.signbit(found).any()


@pytest.mark.parametrize("distance", ["l1", "chi2"])
def test_an_empty_histogram_is_as_far_as_can_be(distance):
    counts = np.array([[0, 0, 0], [1, 2, 3], [5, 0, 0]], np.uint16)
    for found in both_ways(Metric(distance, "counts"), counts, counts):
        np.testing.assert_allclose(found[0], 2)
        np.testing.assert_allclose(found[:, 0], 2)


def test_the_scale_is_the_mean_over_distinct_pairs():
    sample = np.random.default_rng(0).random((30, 5))
    assert mean_distance(Metric("l2"), sample) == pytest.approx(pdist(sample).mean())
    assert mean_distance(Metric("l2"), sample[:1]) == mean_distance(Metric("l2"), np.ones((4, 5))) == 1
