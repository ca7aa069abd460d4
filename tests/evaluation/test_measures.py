from itertools import combinations, permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.metrics import average_precision_score, precision_score, recall_score

from tagprop.evaluation import measures, queries
from tagprop.sources.tables.inria import read_matrix
from tagprop.store.files.locations import Location


@given(
    seed=st.integers(0, 999),
    n=st.integers(2, 60),
    n_tags=st.integers(2, 20),
    levels=st.sampled_from([2, 5, 10**6]),
)
def test_measures_agree_with_scikit_learn(seed, n, n_tags, levels):
    random = np.random.default_rng(seed)
    truth, logits = (
        random.random((n, n_tags)) < 0.3,
        random.integers(levels, size=(n, n_tags)).astype(float),
    )
    truth[random.integers(n, size=n_tags), np.arange(n_tags)] = True
    given_tags = np.array(
        [
            [tag_id in sorted(range(n_tags), key=lambda w: -row[w])[:5] for tag_id in range(n_tags)]
            for row in logits
        ]
    )
    quality = np.array(
        [measures.ranking_quality(logits[:, tag_id], truth[:, tag_id]) for tag_id in range(n_tags)]
    )
    found = measures.summarise(measures.tag_measures(measures.annotation_counts(logits, truth), quality))
    precision = precision_score(truth, given_tags, average="macro", zero_division=0)
    recalls = recall_score(truth, given_tags, average=None)
    assert found["precision"] == pytest.approx(precision)
    assert found["recall"] == pytest.approx(recalls.mean())
    assert found["f1"] * (precision + recalls.mean()) == pytest.approx(2 * precision * recalls.mean())
    assert found["n_plus"] == np.count_nonzero(recalls)
    assert found["map"] == pytest.approx(average_precision_score(truth, logits))


def test_break_even_precision_by_hand():
    relevant = np.array([True, False, True, False, True, False])
    assert measures.ranking_quality(np.array([6.0, 5, 4, 3, 2, 1]), relevant)[1] == pytest.approx(2 / 3)
    # Two places are left for five tied images, of which two are relevant.
    assert measures.ranking_quality(np.array([6.0, 1, 1, 1, 1, 1]), relevant)[1] == pytest.approx(
        (1 + 2 * 2 / 5) / 3
    )


@given(st.integers(0, 999), st.sampled_from([3, 10**6]))
def test_break_even_precision_in_batches_is_the_mean_over_all_ways_to_break_ties(seed, levels):
    random = np.random.default_rng(seed)
    scores, relevant = (
        random.integers(levels, size=6).astype(float),
        random.permutation(6) <= random.integers(5),
    )
    ranking = measures.Ranking(scores[relevant])
    for batch in np.array_split(scores, 4):
        ranking.count(batch)
    orders = (np.lexsort((ties, -scores)) for ties in permutations(range(6)))
    expected = np.mean([relevant[order[: relevant.sum()]].mean() for order in orders])
    assert ranking.quality() == pytest.approx((average_precision_score(relevant, scores), expected))


def test_intervals_match_the_standard_error_and_narrow_when_paired():
    values = np.random.default_rng(0).uniform(0.1, 0.9, 400)
    by_tag = dict.fromkeys(["precision", "recall", "map", "bep"], values)
    margin = 1.96 * values.std() / 20
    assert measures.intervals(by_tag)["map"] == pytest.approx(
        (values.mean() - margin, values.mean() + margin), abs=0.002
    )
    assert measures.intervals(by_tag, by_tag | {"map": values - 0.01})["map"] == pytest.approx((0.01, 0.01))


def test_the_corel_protocol_has_the_papers_queries(shared):
    truth = read_matrix(Location(str(shared / "corel5k/inria/corel5k_test_annot.hvecs"))) > 0
    found, sampled = queries.protocol_queries(sparse.csr_array(truth))
    hits = np.array([truth[:, query].all(axis=1).sum() for query in found])
    assert (len(found), sampled) == (2241, False)
    assert sum(len(query) == 1 for query in found) == 179
    assert (np.sum(hits <= queries.MAX_DIFFICULT_HITS), hits.min()) == (1822, 1)


def test_queries_are_all_subsets_of_repeated_words():
    found, _ = queries.protocol_queries(sparse.csr_array([[1, 1, 1, 1], [1, 1, 1, 0]]))
    assert set(found) == {query for size in (1, 2, 3) for query in combinations(range(3), size)}


@pytest.mark.parametrize("tags_an_image", [12, 60])
def test_queries_are_bounded_where_images_have_many_tags(tags_an_image):
    truth = np.random.default_rng(0).random((40, 80)).argsort(axis=1) < tags_an_image
    found, sampled = queries.protocol_queries(sparse.csr_array(truth))
    assert sampled and len(set(found)) == queries.MAX_QUERIES
    assert all(truth[:, query].all(axis=1).any() for query in found)
