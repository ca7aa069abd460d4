import pickle
import subprocess
import sys

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.metrics import average_precision_score
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from tagprop import Neighbourhoods, TagProp
from tagprop.model.variants import PAPER_VARIANTS

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(size=(300, 6))
Y = (X[:, :3] + 0.3 * RANDOM.normal(size=(300, 3)) > 0.5).astype(int)
GROUPS = [(slice(0, 3), "l2"), ([3, 4, 5], "l1")]


def inapplicable(estimator):
    reason = "this check passes vectors where the estimator takes distances"
    return {"check_decision_proba_consistency": reason} if estimator.metric == "precomputed" else {}


@parametrize_with_checks(
    [TagProp(), TagProp("rk", 5), TagProp("ml", 10, "precomputed")], expected_failed_checks=inapplicable
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("variant", PAPER_VARIANTS)
def test_every_variant_learns_and_pickles(variant):
    model = TagProp(variant, 30, GROUPS).fit(X[:200], sparse.csr_matrix(Y[:200]))
    found = model.predict_proba(X[200:])
    assert average_precision_score(Y[200:], found) > (0.45 if variant == "jec" else 0.75)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X[200:]), found)
    assert (model.set_params(n_tags=2).predict(X[200:]).sum(axis=1) == 2).all()


def test_it_works_in_a_pipeline_and_a_grid_search():
    grid = {"tagprop__n_neighbors": [1, 30], "tagprop__variant": ["sd", "sigma-ml"]}
    search = GridSearchCV(
        make_pipeline(StandardScaler(), TagProp()),
        grid,
        scoring="average_precision",
        cv=3,
        error_score="raise",
    )
    assert search.fit(X, Y).best_params_["tagprop__n_neighbors"] == 30


def test_precomputed_distances_and_functions_give_what_the_vectors_give():
    stack = np.stack([cdist(X[:, :3], X[:200, :3]), cdist(X[:, 3:], X[:200, 3:], "cityblock")], axis=2)
    expected = TagProp("ml", 30, GROUPS).fit(X[:200], Y[:200]).predict_proba(X[200:])
    precomputed = TagProp("ml", 30, "precomputed").fit(stack[:200], Y[:200])
    with_function = TagProp("ml", 30, [(slice(0, 3), cdist), GROUPS[1]]).fit(X[:200], Y[:200])
    np.testing.assert_allclose(precomputed.predict_proba(stack[200:]), expected, atol=1e-3)
    np.testing.assert_allclose(with_function.predict_proba(X[200:]), expected, atol=1e-3)
    assert (
        cross_val_score(
            TagProp(metric="precomputed"), cdist(X, X), Y, scoring="average_precision", cv=2
        ).min()
        > 0.7
    )


def test_precomputed_neighbours_meet_the_oracle(shared):
    oracle = np.load(shared / "oracle/original-tagprop.npz")
    train, test = (
        Neighbourhoods(oracle[f"{split}_neighbours"], oracle[f"{split}_distances"])
        for split in ("train", "test")
    )
    model = TagProp(metric="precomputed").fit(train, oracle["train_tags"])
    assert abs(model.predict_proba(test) - oracle["sigma_ml_test_scores"]).mean() < 0.01


@pytest.mark.parametrize(
    ("model", "inputs", "message"),
    [
        (TagProp("sigma_ml"), X, "Did you mean 'sigma-ml'"),
        (TagProp(n_neighbors=0), X, "positive integer"),
        (TagProp(metric="cosin"), X, "Did you mean 'cosine'"),
        (TagProp(metric="chi2"), X, "Negative"),
        (TagProp(metric=[([9], "l2")]), X, "does not fit"),
        (
            TagProp(metric="precomputed"),
            Neighbourhoods(np.full((300, 2), 300), np.ones((300, 2))),
            "below 300",
        ),
        (
            TagProp(metric="precomputed"),
            Neighbourhoods(np.zeros((300, 1), int), np.ones((300, 1))),
            "its own neighbour",
        ),
    ],
)
def test_mistakes_are_named(model, inputs, message):
    with pytest.raises(ValueError, match=message):
        model.fit(inputs, Y)


def test_it_loads_neither_prefect_nor_dask():
    code = "import sys, tagprop; tagprop.TagProp().fit([[0], [1]], [0, 1]); "
    code += "print({'prefect', 'distributed', 'zarr'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
