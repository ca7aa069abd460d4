"""Fitting the blend's kernel regression on the workers, once without each fold and once with all."""

from functools import lru_cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.heads import tag_names
from tagprop.heads.completeness import is_partial
from tagprop.heads.folds import FOLDS, assign_folds, folds_of
from tagprop.heads.head import Fitting
from tagprop.heads.landmarks import Landmarks
from tagprop.model import blend, ridge
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.base import ArrayField
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

ALL_FOLDS = FOLDS  # The number of the fit that leaves no fold out.
ROWS_A_PASS = 1024
MOST_ANSWERED_IMAGES = 4096
# A task's result is landmarks², so small tasks would spend their time sending it.
_LEAST_ROWS_A_TASK = 20_000
_RIDGE_IMAGES = 2000
_PARTIAL_RIDGE = 2  # Ranking the true tags takes a smoother fit than foretelling which of them were given.


class BlendModel(FittedModel):
    """The arrays that the blend adds to a model."""

    landmarks = ArrayField()  # Ids.
    folds = ArrayField()  # The id and the fold of each image that was learnt from.
    means = ArrayField()
    weights = ArrayField()
    offsets = ArrayField()
    name_trust = ArrayField()

    @classmethod
    def of(cls, snapshot: Snapshot) -> "BlendModel":
        return cls(snapshot[FittedModel].location)

    def coefficients(self, fit: int) -> StoredArray:
        """Landmarks × tags, of the fit without one fold or with all."""
        return self.array(f"coefficients-{fit}")


def single_answers(catalog: Catalog) -> sparse.csr_array:
    """Rows × tags: 1 or −1 for the decisions that the training images' labels do not stand for.

    A rejection on a training image is among them, as a tag that is only absent may yet be true.
    """
    rejected = catalog.reviewed.rejected.astype(np.int8).multiply(catalog.training[:, None])
    answers = sparse.csr_array(catalog.partial_labels - rejected)
    answers.eliminate_zeros()
    return answers


def teaching_rows(catalog: Catalog) -> Array:
    """Whether anything is learnt from each row."""
    return catalog.training | (np.diff(catalog.partial_labels.indptr) > 0)


def fit_regression(fitting: Fitting, shares: list[float], name_trust: Array) -> dict[str, Any]:
    """Write the landmarks and the coefficients, and give the ridge, the prior's gain and a digest.

    A tag's regression starts from its name's match, times its trust and that gain.
    """
    cluster, catalog, stored = fitting.cluster, fitting.snapshot.catalog, BlendModel.of(fitting.snapshot)
    teaches = teaching_rows(catalog)
    if not teaches.any():
        return {"ridge": None, "name_gain": 0, "coefficients": ""}
    snapshot = assign_folds(cluster, fitting.snapshot)
    folds = folds_of(snapshot, np.arange(len(catalog.ids)))
    landmark_rows = catalog.sample(teaches, ridge.most_landmarks(len(catalog.vocabulary)))
    stored.landmarks.write_whole(fitting.part, catalog.ids[landmark_rows])
    stored.folds.write_whole(fitting.part, np.stack([catalog.ids[teaches], folds[teaches]], axis=1))
    basis = snapshot, tuple(shares)
    [kernel] = cluster.submit("train-regression-kernel", partial(_among_landmarks, *basis), [None])
    choosing = cluster.submit("train-ridge", partial(_choose, snapshot, landmark_rows, name_trust), [kernel])
    [(strength, gain)] = cluster.results(choosing, "train-ridge")
    with_prior = snapshot, tuple(shares), gain * name_trust

    n_shares = max(
        1, min(cluster.threads // FOLDS, len(catalog.reference_ids) // (FOLDS * _LEAST_ROWS_A_TASK))
    )
    by_fold = [
        np.array_split(np.flatnonzero(catalog.training & (folds == fold)), n_shares) for fold in range(FOLDS)
    ]
    sums = [cluster.submit("train-regression", partial(_moments, *with_prior), rows) for rows in by_fold]
    moments = [cluster.reduce("train-regression-sum", ridge.add_up, futures) for futures in sums]
    del sums
    [answers] = cluster.submit("train-regression-answers", partial(_answers, *with_prior), [None])
    tasks = [(fit, moments, kernel, answers) for fit in range(ALL_FOLDS + 1)]
    solving = cluster.submit("train-regression-solve", partial(_solve, stored, strength), tasks)
    return {
        "ridge": strength,
        "name_gain": gain,
        "coefficients": fingerprint(cluster.results(solving, "train-regression")),
    }


def open_landmarks(snapshot: Snapshot, shares: tuple[float, ...]) -> Landmarks:
    """A model's name fixes its landmarks, so a process may keep them from task to task."""
    key = BlendModel.of(snapshot), shares
    if (landmarks := _OPENED.get(key)) is None:
        _OPENED.clear()
        landmarks = _OPENED[key] = Landmarks(snapshot.descriptors(), key[0].landmarks.whole(), shares)
    return landmarks


_OPENED: dict[tuple[BlendModel, tuple[float, ...]], Landmarks] = {}


@lru_cache(maxsize=ALL_FOLDS + 1)
def open_coefficients(stored: BlendModel, fit: int, digest: str) -> Array:
    """`digest` tells two fits of one model apart, as when a damaged one is made again."""
    return stored.coefficients(fit).whole()


@lru_cache(maxsize=1)
def open_folds(stored: BlendModel, digest: str) -> Array:
    """The ids, and their folds. Once for the process: each task has its own head, and Dask keeps them all."""
    return np.ascontiguousarray(stored.folds.whole().T)


def _features(snapshot: Snapshot, shares: tuple[float, ...], ids: Array) -> Array:
    return open_landmarks(snapshot, shares).features(partial(snapshot.descriptors().read, ids), len(ids))


def _prior(snapshot: Snapshot, gains: Array, rows: Array) -> Array | None:
    return tag_names.name_matches(snapshot, rows) * gains.astype(np.float32) if gains.any() else None


def _moments(snapshot: Snapshot, shares: tuple[float, ...], gains: Array, rows: Array) -> ridge.Moments:
    catalog, total = snapshot.catalog, None
    for batch in np.split(rows, range(ROWS_A_PASS, len(rows), ROWS_A_PASS)):
        features = _features(snapshot, shares, catalog.ids[batch])
        moments = ridge.Moments.of(features, catalog.truth[batch], _prior(snapshot, gains, batch))
        total = ridge.add_up([total, moments]) if total else moments
    assert total
    return total


def _among_landmarks(snapshot: Snapshot, shares: tuple[float, ...], _: None) -> Array:
    ids = open_landmarks(snapshot, shares).ids
    batches = np.split(ids, range(ROWS_A_PASS, len(ids), ROWS_A_PASS))
    kernel = np.vstack([_features(snapshot, shares, batch) for batch in batches])
    return (kernel + kernel.T) / 2


def _answers(
    snapshot: Snapshot, shares: tuple[float, ...], gains: Array, _: None
) -> tuple[ridge.Answers, Array]:
    """The single decisions, and the fold of each of their images."""
    catalog, signs = snapshot.catalog, single_answers(snapshot.catalog)
    rows = catalog.sample(np.diff(signs.indptr) > 0, MOST_ANSWERED_IMAGES)
    prior = _prior(snapshot, gains, rows)
    answered = None if prior is None else sparse.csr_array(abs(signs[rows]).multiply(prior))
    answers = ridge.Answers(_features(snapshot, shares, catalog.ids[rows]), signs[rows], answered)
    return answers, folds_of(snapshot, rows)


def _choose(
    snapshot: Snapshot, landmark_rows: Array, name_trust: Array, kernel: Array
) -> tuple[float, float]:
    """The ridge, and the gain of the names' prior."""
    catalog, factor = snapshot.catalog, _PARTIAL_RIDGE if is_partial(snapshot) else 1
    rows = catalog.sample_of(landmark_rows[catalog.training[landmark_rows]], _RIDGE_IMAGES)
    if not len(rows):
        return factor * ridge.USUAL_RIDGE, 0
    positions = np.searchsorted(landmark_rows, rows)
    left_out = ridge.LeftOut(kernel[np.ix_(positions, positions)], catalog.truth[rows])
    strength, prior = factor * left_out.best_ridge(), _prior(snapshot, name_trust, rows)
    gain = 0 if prior is None else left_out.best_gain(prior[:, left_out.tag_ids], strength)
    return strength, gain * blend.prior_maturity(len(rows))


def _solve(
    stored: BlendModel,
    strength: float,
    task: tuple[int, list[ridge.Moments], Array, tuple[ridge.Answers, Array]],
) -> dict[str, int]:
    """Write one fit as a part of its own, so that no coefficient passes through the driver."""
    fit, by_fold, kernel, (answers, folds) = task
    moments = ridge.add_up([moments for fold, moments in enumerate(by_fold) if fold != fit])
    part = stored.part(1 + fit)
    coefficients = ridge.solve(moments, kernel, strength, answers.of_images(np.flatnonzero(folds != fit)))
    stored.coefficients(fit).write_whole(part, coefficients.astype(np.float32), ROWS_A_PASS)
    part.finish()
    return part.checksums
