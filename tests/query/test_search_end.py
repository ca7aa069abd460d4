"""The rule for where a search ends."""

import numpy as np
from scipy.spatial.distance import cdist, pdist

from tagprop.scoring.similarity.search_end import cutoff_for, max_distance_of_alike


def matches(*probabilities):
    return bool(cutoff_for(len(probabilities)).is_reached(np.log(probabilities)))


def test_tags_that_are_each_probably_right_match_together_however_many_they_are():
    assert all(matches(*[0.51] * n_tags) and not matches(*[0.49] * n_tags) for n_tags in range(1, 21))


def test_certain_tags_make_up_for_a_doubtful_one_and_not_for_an_unlikely_one():
    assert matches(1, 0.3) and not matches(*[1] * 10, 0.2)


def test_an_image_of_a_collection_with_few_kinds_is_like_all_of_its_kind_and_no_other():
    random, kinds = np.random.default_rng(0), np.arange(120) % 4
    vectors = random.normal(size=(4, 256))[kinds] + random.normal(scale=0.7, size=(120, 256))
    are_alike = cdist(vectors, vectors, "cosine") <= max_distance_of_alike(pdist(vectors, "cosine"))
    assert np.array_equal(are_alike, kinds[:, None] == kinds)


def test_no_images_are_alike_in_a_collection_with_no_kinds():
    distances = pdist(np.random.default_rng(0).normal(size=(60, 768)), "cosine")
    assert max_distance_of_alike(distances) < distances.min()


def test_only_a_copy_is_like_the_single_image_of_a_collection():
    assert max_distance_of_alike(np.empty(0)) == 0
