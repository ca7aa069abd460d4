"""The kernel variant's second step: the regression, fold by fold, and the sigmoids again on top of it."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.cluster import Cluster
from tagprop.jobs.held_out import FOLDS, assign_folds
from tagprop.model import kernel
from tagprop.model.parameters import Model
from tagprop.store.arrays import write_whole
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot
from tagprop.store.voter import landmark_features

_ROWS_A_PASS = 1024
_LEAST_ROWS_A_TASK = (
    20_000  # A task's result is landmarks², so small tasks would spend their time sending it.
)

Moments = tuple[Array, Array]


def add_regression(cluster: Cluster, snapshot: Snapshot, model: Model, part: Part) -> None:
    """`snapshot` names the model's piece, which is not yet sealed. `part` takes the regression's arrays."""
    catalog, rows = snapshot.catalog, np.flatnonzero(snapshot.catalog.training)
    folds = assign_folds(cluster, snapshot).array("folds", "folds").take(rows)
    landmarks = catalog.ids[catalog.sample(catalog.training, kernel.MOST_LANDMARKS)]
    shares = max(1, min(cluster.threads // FOLDS, len(rows) // (FOLDS * _LEAST_ROWS_A_TASK)))
    tasks = [share for fold in range(FOLDS) for share in np.array_split(rows[folds == fold], shares)]
    sums = cluster.submit("train-regression", partial(_moments, snapshot, model.theta, landmarks), tasks)
    by_fold = cluster.submit(
        "train-regression-sum", _add_up, [sums[fold * shares : (fold + 1) * shares] for fold in range(FOLDS)]
    )
    solving = cluster.submit(
        "train-regression-solve", partial(_solve, snapshot, model.theta, landmarks), [by_fold]
    )
    del sums, by_fold
    [coefficients] = cluster.results(solving, "train-regression")
    write_whole(part, "landmarks", landmarks)
    write_whole(part, "folds", np.stack([catalog.reference_ids, folds], axis=1))
    write_whole(part, "coefficients", coefficients)


def _moments(snapshot: Snapshot, theta: Array, landmarks: Array, rows: Array) -> Moments:
    catalog, reader = snapshot.catalog, snapshot.descriptors()
    gram, targets = np.zeros((len(landmarks),) * 2), np.zeros((len(landmarks), len(catalog.vocabulary)))
    for first in range(0, len(rows), _ROWS_A_PASS):
        own = rows[first : first + _ROWS_A_PASS]
        features = landmark_features(reader, theta, landmarks, partial(reader.read, catalog.ids[own]))
        for total, more in zip((gram, targets), kernel.moments(features, catalog.truth[own]), strict=True):
            total += more
    return gram, targets


def _add_up(parts: list[Moments]) -> Moments:
    return (
        parts[0]
        if len(parts) == 1
        else (np.sum([own[0] for own in parts], axis=0), np.sum([own[1] for own in parts], axis=0))
    )


def _solve(snapshot: Snapshot, theta: Array, landmarks: Array, by_fold: list[Moments]) -> Array:
    reader = snapshot.descriptors()
    return kernel.solve(by_fold, landmark_features(reader, theta, landmarks, partial(reader.read, landmarks)))
