"""Neighbours by a fact, beside plain loops."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import haversine_distances

from tagprop.neighbours.facts import NEIGHBOURS, PointIndex, TokenIndex, on_the_globe


@given(st.integers(0, 80), st.integers(0, 10**6))
def test_the_nearest_points_are_those_of_all_pairs(n_references, seed):
    random = np.random.default_rng(seed)
    references, queries = random.normal(size=(n_references, 3)), random.normal(size=(9, 3))
    references[::5], queries[::4] = np.nan, np.nan
    expected = np.nan_to_num(cdist(queries, references), nan=np.inf)
    positions, distances = PointIndex(references).nearest(queries)
    padded = np.pad(expected, ((0, 0), (0, NEIGHBOURS)), constant_values=np.inf)
    np.testing.assert_allclose(distances, np.sort(padded)[:, :NEIGHBOURS])
    is_found = np.isfinite(distances)
    np.testing.assert_allclose(np.take_along_axis(padded, positions, 1)[is_found], distances[is_found])


def test_distances_on_the_globe_cross_the_date_line_and_the_pole():
    degrees = np.array(
        [[-16.8, 179.99], [-16.8, -179.99], [89.9, 0], [89.9, 180], [56.6, -6.1], [55.9, -3.2]]
    )
    points = on_the_globe(*degrees.T)
    expected = 6371 * haversine_distances(np.radians(degrees))[[0, 2, 4], [1, 3, 5]]
    np.testing.assert_allclose(np.linalg.norm(points[::2] - points[1::2], axis=1), expected, rtol=1e-3)


@given(
    st.lists(st.lists(st.sampled_from("abcdef"), max_size=4), max_size=NEIGHBOURS),
    st.text("abcxy", max_size=4),
)
def test_the_distance_of_tokens_is_a_weighted_cosine(references, query):
    def vector(tokens):
        counts = (sum(token in other for other in references) or 1 for token in "abcdefxy")
        weights = np.log1p(len(references) / np.array(list(counts))) * [
            token in tokens for token in "abcdefxy"
        ]
        return weights / (np.linalg.norm(weights) or 1)

    sharing = [position for position, tokens in enumerate(references) if set(tokens) & set(query)]
    expected = [1 - vector(query) @ vector(references[position]) for position in sharing]
    [positions], [distances] = TokenIndex(references).nearest([list(query)])
    order = np.argsort(positions[: len(sharing)])
    assert positions[order].tolist() == sharing and np.isinf(distances[len(sharing) :]).all()
    np.testing.assert_allclose(distances[order], expected, atol=1e-9)


def test_a_common_value_lists_only_its_first_references():
    [positions], [distances] = TokenIndex([["other"]] + [["same"]] * 1000).nearest([["same"]])
    assert sorted(positions) == list(range(1, NEIGHBOURS + 1)) and not distances.any()
