"""The short form of benchmarks/soak, which checks the store after each round."""

import pytest

from benchmarks import soak


@pytest.mark.slow
def test_a_store_outlives_kills_and_ends_as_a_fresh_one(tmp_path):
    figures = soak.measure(tmp_path, 9, 1, dict.fromkeys(["driver", "worker", "page"], 1 / 3))
    assert set(figures["kills"]) == {"driver", "worker", "page"} and figures["decisions"] > 5
    differences = figures["beside_a_fresh_store"]
    assert differences["same_neighbours"] == 1 and differences["mean_score_gap"] < 0.005
    assert max(figures["store"]["kilobytes_an_image"]) < 12
