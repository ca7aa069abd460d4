"""The estimators that a release pickles, and what is asked of them."""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

import tagprop

_TRAINING = 60
_GROUPS = [(slice(0, 3), "l2"), ([3, 4], "l1"), (slice(5, 8), "chi2")]


class Case(NamedTuple):
    parameters: dict
    X: Any
    y: Any
    X_new: Any


def _cases():
    X = np.random.default_rng(0).random((_TRAINING + 15, 8))
    Y = (X[:_TRAINING, :4] > 0.6).astype(np.int8)
    classes = np.array(["desert", "meadow", "sea"])[X[:_TRAINING, :3].argmax(axis=1)]
    stack = np.stack([cdist(X[:, part], X[:_TRAINING, part]) for part in (slice(4), slice(4, 8))], axis=2)
    ids = stack.sum(axis=2).argsort(axis=1)[:, 1:13]
    nearest = np.take_along_axis(stack, ids[:, :, None], axis=1)

    def case(variant, metric, inputs=X, y=Y, **more):
        parameters = {"variant": variant, "n_neighbors": 10, "metric": metric, **more}
        return Case(parameters, inputs[:_TRAINING], y, inputs[_TRAINING:])

    return {
        "jec": case("jec", _GROUPS),
        "rk": case("rk", "l1"),
        "sigma-rk": case("sigma-rk", "cosine", n_tags=2),
        "sd": case("sd", "chi2"),
        "sigma-sd": case("sigma-sd", _GROUPS),
        "ml": case("ml", _GROUPS),
        "sigma-ml": case("sigma-ml", _GROUPS),
        "sparse": case("sigma-ml", "l2", sparse.csr_array(X), sparse.csr_array(Y)),
        "function": case("sigma-sd", cdist),
        "matrix": case("sd", "precomputed", stack[:, :, 0]),
        "matrices": case("sigma-ml", "precomputed", stack),
        "neighbourhoods": case("sigma-ml", "precomputed")._replace(
            X=tagprop.Neighbourhoods(ids[:_TRAINING], nearest[:_TRAINING]),
            X_new=tagprop.Neighbourhoods(ids[_TRAINING:], nearest[_TRAINING:]),
        ),
        "multi-class": case("sigma-ml", _GROUPS, y=classes),
        "two-class": case("ml", "l2", y=classes == "sea"),
    }


CASES = _cases()


def behaviour(model, X_new):
    """The predictions and the public attributes of a fitted estimator, as JSON."""
    methods = ("predict", "predict_proba", "decision_function")
    learnt = [name for name in dir(model) if name.endswith("_") and not name.startswith("_")]
    values = {name: getattr(model, name)(X_new) for name in methods}
    values |= {name: getattr(model, name) for name in learnt}
    return {name: np.asarray(value).tolist() for name, value in values.items()} | {
        "parameters": {
            name: getattr(value, "__name__", repr(value)) for name, value in model.get_params().items()
        }
    }
