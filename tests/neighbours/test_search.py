import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from tagprop.neighbours import candidates, duplicates, search
from tagprop.neighbours.metric import Metric

METRICS = [Metric("l1"), Metric("l1", scale=2), Metric("l1", scale=4)]


def problem(seed, n):
    """Small whole numbers make every sum exact, and ties common."""
    vectors = np.random.default_rng(seed).integers(5, size=(3, n, 4)).astype(float)
    distances = [
        cdist(matrix, matrix, "cityblock") / metric.scale
        for matrix, metric in zip(vectors, METRICS, strict=True)
    ]
    return vectors, np.stack([*distances, np.mean(distances, axis=0)])


def blocks_of(vectors, ids, size):
    groups = [ids[first : first + size] for first in range(0, len(ids), size)]
    return [search.References(group, lambda index, group=group: vectors[index][group]) for group in groups]


def searched(vectors, references, size, depth):
    queries = [metric.prepare(matrix) for metric, matrix in zip(METRICS, vectors, strict=True)]
    return search.search(
        METRICS, queries, np.arange(vectors.shape[1]), blocks_of(vectors, references, size), depth
    )


@given(seed=st.integers(0, 999), n=st.integers(1, 90), size=st.integers(1, 100), count=st.integers(1, 40))
def test_search_selection_and_measuring_equal_plain_loops(seed, n, size, count):
    vectors, distances = problem(seed, n)
    references = np.arange(0, n, 1 + seed % 2)
    keys = searched(vectors, references, size, count)
    in_turn, combined = search.select(keys, "in-turn", count), search.select(keys, "combined", count)
    queries = [metric.prepare(matrix) for metric, matrix in zip(METRICS, vectors, strict=True)]
    measured = search.measure(METRICS, queries, in_turn, blocks_of(vectors, references, size))
    for image in range(n):
        ranked = [
            sorted(set(references) - {image}, key=lambda j: (matrix[image, j], j)) for matrix in distances
        ]
        taken = list(dict.fromkeys(j for rank in zip(*ranked[:3], strict=True) for j in rank))[:count]
        padding = [-1] * (count - len(taken))
        assert in_turn[image].tolist() == taken + padding
        assert combined[image].tolist() == ranked[3][:count] + padding
        np.testing.assert_array_equal(measured[image, : len(taken)], distances[:3, image, taken].T)


@given(seed=st.integers(0, 999), n=st.integers(4, 60), depth=st.integers(1, 30))
def test_lists_that_are_carried_over_are_a_prefix_of_a_fresh_search(seed, n, depth):
    vectors, _ = problem(seed, n)
    random = np.random.default_rng(seed)
    before, after = (np.flatnonzero(random.random(n) < 0.7) for _ in range(2))
    newcomers = searched(vectors, np.setdiff1d(after, before), 7, depth)
    counts = len(before) - np.isin(np.arange(n), before)
    removed = np.setdiff1d(before, after)
    carried = candidates.carry_over(searched(vectors, before, 7, depth), counts, removed, newcomers, depth)
    fresh = searched(vectors, after, 7, depth)
    filled = carried != candidates.EMPTY
    np.testing.assert_array_equal(carried[filled], fresh[filled])
    assert (
        filled.sum(axis=2) >= (fresh != candidates.EMPTY).sum(axis=2) - len(np.setdiff1d(before, after))
    ).all()


@pytest.mark.parametrize("dimensions", [2, 8, 100])
def test_bursts_are_grouped_and_a_smooth_cloud_is_not(dimensions):
    random = np.random.default_rng(0)
    cloud = random.normal(size=(1000, dimensions))
    vectors = np.vstack([cloud, cloud[0] + 1e-4 * random.normal(size=(9, dimensions))])
    distances, ids = cdist(vectors, vectors).astype(np.float32), np.arange(1009)
    keys = candidates.empty(1009, 1, 40)
    candidates.absorb(keys[:, 0], distances / distances.mean(), ids, ids)
    groups = duplicates.groups(duplicates.links(keys[:, 0], ids, 1009, duplicates.FOR_GROUPS), ids)
    assert set(groups[1000:]) == {groups[0]} and np.bincount(groups).max() < 40
