"""The kernel variant's second step: the regression, fold by fold, and the sigmoids again on top of it."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.heads.folds import FOLDS, assign_folds
from tagprop.heads.tag_names import name_vectors
from tagprop.heads.voter import landmark_features, name_matches
from tagprop.model import ridge
from tagprop.model.names import Names
from tagprop.model.parameters import Model
from tagprop.store.arrays import write_whole
from tagprop.store.manifest import text_descriptor
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

_ROWS_A_PASS = 1024
_LEAST_ROWS_A_TASK = (
    20_000  # A task's result is landmarks², so small tasks would spend their time sending it.
)


def add_regression(
    cluster: Cluster, snapshot: Snapshot, model: Model, part: Part, last: Snapshot | None
) -> None:
    """`snapshot` names the model's piece, which is not yet sealed. `part` takes the regression's arrays."""
    catalog, rows = snapshot.catalog, np.flatnonzero(snapshot.catalog.training)
    folds = assign_folds(cluster, snapshot).array("folds", "folds").take(rows)
    landmarks = catalog.ids[catalog.sample(catalog.training, ridge.MOST_LANDMARKS)]
    if (vectors := name_vectors(cluster, snapshot, last)) is not None:
        [usual] = cluster.map("train-names-usual", partial(_usual_cosines, snapshot, landmarks), [vectors])
        write_whole(part, "names", vectors)
        write_whole(part, "usual_cosines", usual)
    shares = max(1, min(cluster.threads // FOLDS, len(rows) // (FOLDS * _LEAST_ROWS_A_TASK)))
    tasks = [share for fold in range(FOLDS) for share in np.array_split(rows[folds == fold], shares)]
    sums = cluster.submit("train-regression", partial(_moments, snapshot, model.theta, landmarks), tasks)
    by_fold = cluster.submit(
        "train-regression-sum",
        ridge.add_up,
        [sums[fold * shares : (fold + 1) * shares] for fold in range(FOLDS)],
    )
    solving = cluster.submit(
        "train-regression-solve", partial(_solve, snapshot, model.theta, landmarks), [by_fold]
    )
    del sums, by_fold
    [(coefficients, name_weights)] = cluster.results(solving, "train-regression")
    write_whole(part, "landmarks", landmarks)
    write_whole(part, "folds", np.stack([catalog.reference_ids, folds], axis=1))
    write_whole(part, "coefficients", coefficients)
    write_whole(part, "name_weights", name_weights)


def _usual_cosines(snapshot: Snapshot, landmarks: Array, vectors: Array) -> Array:
    index = text_descriptor(snapshot.manifest.descriptors)
    assert index is not None
    return Names.among(vectors, snapshot.descriptors().read(landmarks, index)).usual


def _moments(snapshot: Snapshot, theta: Array, landmarks: Array, rows: Array) -> ridge.Moments:
    catalog, reader, matches = snapshot.catalog, snapshot.descriptors(), name_matches(snapshot)
    columns = len(catalog.vocabulary) * (2 if matches else 1)
    size = len(landmarks)
    sums = ridge.Moments(
        np.zeros((size, size)), np.zeros((size, columns)), np.zeros((2, len(catalog.vocabulary)))
    )
    for first in range(0, len(rows), _ROWS_A_PASS):
        own = rows[first : first + _ROWS_A_PASS]
        read = partial(reader.read, catalog.ids[own])
        features = landmark_features(reader, theta, landmarks, read)
        matched = matches(read) if matches else None
        for total, more in zip(sums, ridge.Moments.of(features, catalog.truth[own], matched), strict=True):
            total += more
    return sums


def _solve(
    snapshot: Snapshot, theta: Array, landmarks: Array, by_fold: list[ridge.Moments]
) -> tuple[Array, Array]:
    reader = snapshot.descriptors()
    return ridge.solve(by_fold, landmark_features(reader, theta, landmarks, partial(reader.read, landmarks)))
