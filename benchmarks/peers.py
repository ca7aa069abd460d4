"""What an engineer would otherwise build on the same embeddings."""

from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

from tagprop.evaluation import measures
from tagprop.store.snapshot import Snapshot

from .common import all_images

FOLDS = 3
_NEAREST = 10
_LAST = 100  # A word without an example ranks the images at random, and comes after an image's other words.


def joined_vectors(snapshot: Snapshot) -> Any:
    """The descriptors, centred on those that are not test images, and joined into one unit vector."""
    images, reader = all_images(snapshot), snapshot.descriptors()
    parts = [reader.read(images.ids, position) for position in range(len(reader.metrics))]
    return np.hstack([_unit(part - part[~images.test].mean(axis=0)) for part in parts]) / len(parts) ** 0.5


def names_alone(images: Any, texts: Any, vectors: Any) -> Any:
    """The cosines, centred both ways, scaled for each word, and averaged with those of the nearest images."""
    cosines = _unit(images) @ _unit(texts).T
    cosines -= cosines.mean(axis=0)
    cosines -= cosines.mean(axis=1, keepdims=True)
    cosines /= cosines.std(axis=0)
    nearest = np.argpartition(-vectors @ vectors.T, _NEAREST, axis=1)[:, : _NEAREST + 1]
    return (cosines + cosines[nearest].mean(axis=1)) / 2


def _unit(vectors: Any) -> Any:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def cross_validate(strengths: Any, vectors: Any, truth: Any) -> tuple[float, Any]:
    """The regression's strength with the highest mAP on the training images, and its held-out scores."""
    folds, scores = (
        np.random.default_rng(0).permutation(len(vectors)) % FOLDS,
        np.empty((len(strengths), *truth.shape)),
    )
    for fold in range(FOLDS):
        scores[:, folds == fold] = regression(
            vectors[folds != fold], truth[folds != fold], vectors[folds == fold], strengths
        )
    best = int(np.argmax([measures.by_tag(tried, truth)["map"].mean() for tried in scores]))
    return strengths[best], scores[best]


def regression(known: Any, truth: Any, queries: Any, strengths: Any) -> list[Any]:
    """scikit-learn's class-balanced logistic regression, for all words at once to save time."""
    known, queries = (np.hstack([side, np.ones((len(side), 1), np.float32)]) for side in (known, queries))
    present = truth.sum(axis=0)
    costs = np.where(
        truth, len(truth) / 2 / np.maximum(present, 1), len(truth) / 2 / np.maximum(len(truth) - present, 1)
    ).astype(np.float32)
    signs, point, results = (
        np.where(truth, 1, -1).astype(np.float32),
        np.zeros(known.shape[1] * truth.shape[1]),
        [],
    )

    def loss(flat: Any, strength: float) -> tuple[float, Any]:
        weights = flat.reshape(known.shape[1], -1)
        margins = signs * (known @ weights.astype(np.float32))
        gradient = (known.T @ (-costs * signs * expit(-margins))).astype(float)
        gradient[:-1] += weights[:-1] / strength
        return (weights[:-1] ** 2).sum() / 2 / strength - (costs * log_expit(margins)).sum(
            dtype=float
        ), gradient.ravel()

    for strength in strengths:
        point = minimize(
            loss, point, (strength,), "L-BFGS-B", jac=True, options={"ftol": 1e-5, "maxcor": 5}
        ).x
        at_random = np.random.default_rng(0).random((len(queries), len(present))) - _LAST
        results.append(np.where(present > 0, queries @ point.reshape(known.shape[1], -1), at_random))
    return results
