"""Fitting the blend's kernel regression on the workers, once without each fold and once with all."""

from collections.abc import Iterator
from functools import lru_cache, partial
from itertools import compress
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import blend, ridge
from tagprop.scoring import tag_names
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.folds import FOLDS, assign_folds, folds_of
from tagprop.scoring.head import Fitting
from tagprop.scoring.landmarks import Landmarks
from tagprop.store.arrays import StoredArray, shared_positions
from tagprop.store.artifacts.base import ArrayField
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.records import fingerprint
from tagprop.store.snapshot import Snapshot

ALL_FOLDS = FOLDS  # The number of the fit that leaves no fold out.
ROWS_A_PASS = 1024
MAX_ANSWERED_IMAGES = 4096
# A task's result is landmarks², so small tasks would spend their time sending it.
_MIN_ROWS_A_TASK = 20_000
_RIDGE_IMAGES = 2000
_FOLDS_A_CHUNK = 65_536
_PARTIAL_RIDGE = 2  # Ranking the true tags takes a smoother fit than foretelling which of them were given.


class BlendModel(FittedModel):
    """The arrays that the blend adds to a model."""

    landmarks = ArrayField()  # Ids.
    folds = ArrayField()  # The id and the fold of each image that was learnt from.
    means = ArrayField()
    weights = ArrayField()
    offsets = ArrayField()
    name_trust = ArrayField()
    fold_gaps = ArrayField()  # Fits × tags. Models of earlier releases have none.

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
    folds = folds_of(snapshot, catalog)
    landmark_rows = catalog.sample(teaches, ridge.max_landmarks(len(catalog.vocabulary)))
    stored.landmarks.write_whole(fitting.part, catalog.ids[landmark_rows])
    learnt = np.stack([catalog.ids[teaches], folds[teaches]], axis=1)
    stored.folds.write_whole(fitting.part, learnt, min(len(learnt), _FOLDS_A_CHUNK))
    basis = snapshot, tuple(shares)
    [kernel] = cluster.submit("train-regression-kernel", partial(_among_landmarks, *basis), [None])
    judges = catalog.sample_of(landmark_rows[catalog.training[landmark_rows]], _RIDGE_IMAGES)
    choose = partial(_choose, snapshot, judges, np.searchsorted(landmark_rows, judges), name_trust)
    [(strength, gain)] = cluster.results(cluster.submit("train-ridge", choose, [kernel]), "train-ridge")
    with_prior = snapshot, tuple(shares), gain * name_trust

    by_fold = [np.flatnonzero(catalog.training & (folds == fold)).astype(np.int32) for fold in range(FOLDS)]
    share_folds, row_shares = zip(*even_shares(by_fold, cluster.threads), strict=True)
    sums = cluster.submit("train-regression", partial(_moments, *with_prior), row_shares)
    moments = [
        cluster.reduce(
            "train-regression-sum", ridge.add_up, list(compress(sums, np.equal(share_folds, fold)))
        )
        for fold in range(FOLDS)
    ]
    del sums
    signs = single_answers(catalog)
    answered = catalog.sample(np.diff(signs.indptr) > 0, MAX_ANSWERED_IMAGES)
    answering = partial(_answers, *with_prior, signs[answered], folds[answered])
    [answers] = cluster.submit("train-regression-answers", answering, [answered])
    tasks = [(fit, moments, kernel, answers) for fit in range(ALL_FOLDS + 1)]
    solving = cluster.submit("train-regression-solve", partial(_solve, stored, strength), tasks)
    return {
        "ridge": strength,
        "name_gain": gain,
        "coefficients": fingerprint(cluster.results(solving, "train-regression")),
    }


def fold_gaps(snapshot: Snapshot, shares: tuple[float, ...], digest: str, rows: Array) -> Array:
    """Fits × tags: how far each fit lies below the one with all folds, on average over some rows.

    Without one of a tag's few examples, a fit is lower everywhere. That example would then look far less
    likely than a new image of the same kind, and the calibration would make up for it by far too much.
    """
    usual, stored = (
        _features(snapshot, shares, snapshot.catalog.at(rows).ids).mean(axis=0),
        BlendModel.of(snapshot),
    )
    means = np.stack([usual @ open_coefficients(stored, fit, digest) for fit in range(ALL_FOLDS + 1)])
    return (means[ALL_FOLDS] - means).astype(np.float32)


def without_own_event(
    snapshot: Snapshot, shares: tuple[float, ...], strength: float, gains: Array, ids: Array, events: Array
) -> Array:
    """Images × tags: for some of the landmarks, the regression on those of them that are in other events."""
    rows, positions = (
        snapshot.catalog.find(ids)[1],
        np.searchsorted(open_landmarks(snapshot, shares).ids, ids),
    )
    kernel = _among_landmarks(snapshot, shares, None)[np.ix_(positions, positions)]
    labels, prior = (
        snapshot.catalog.at(rows).truth.toarray().astype(np.float32),
        _prior(snapshot, gains, rows),
    )
    return labels - ridge.group_residuals(
        kernel, labels if prior is None else labels - prior, events, strength
    )


def even_shares(by_fold: list[Array], n_threads: int) -> list[tuple[int, Array]]:
    """Each fold's rows, cut where one thread's equal part of them all would end. The largest come first."""
    starts = np.cumsum([0, *map(len, by_fold)])
    n_parts = max(1, min(n_threads, starts[-1] // (FOLDS * _MIN_ROWS_A_TASK) * FOLDS))
    cuts = np.arange(1, n_parts) * starts[-1] // n_parts
    shares = []
    for fold, rows in enumerate(by_fold):
        within = cuts - starts[fold]
        is_inside = np.minimum(within, len(rows) - within) >= ROWS_A_PASS
        shares += [(fold, share) for share in np.split(rows, within[is_inside])]
    return sorted(shares, key=lambda share: -len(share[1]))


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


def fits_for(stored: BlendModel, digest: str, ids: Array) -> Array:
    """The fold of each image that was learnt from, and ALL_FOLDS for any other."""
    fits = np.full(len(ids), ALL_FOLDS)
    chunks = np.searchsorted(_first_learnt_ids(stored, digest), ids, "right") - 1
    for number in np.unique(chunks[chunks >= 0]).tolist():
        learnt_ids, folds = _learnt(stored, digest, number)
        known, positions = shared_positions(ids, learnt_ids)
        fits[known] = folds[positions]
    return fits


@lru_cache(maxsize=1)
def _first_learnt_ids(stored: BlendModel, digest: str) -> Array:
    return np.array([stored.folds.chunk(number)[0, 0] for number in range(len(stored.folds.chunking))])


@lru_cache(maxsize=8)
def _learnt(stored: BlendModel, digest: str, number: int) -> Array:
    return np.ascontiguousarray(stored.folds.chunk(number).T)


def _features(snapshot: Snapshot, shares: tuple[float, ...], ids: Array) -> Array:
    return open_landmarks(snapshot, shares).features(partial(snapshot.descriptors().read, ids), len(ids))


def _prior(snapshot: Snapshot, gains: Array, rows: Array) -> Array | None:
    return tag_names.name_matches(snapshot, rows) * gains.astype(np.float32) if gains.any() else None


def _moments(snapshot: Snapshot, shares: tuple[float, ...], gains: Array, rows: Array) -> ridge.Moments:
    def batches() -> Iterator[ridge.Batch]:
        for batch in np.split(rows, range(ROWS_A_PASS, len(rows), ROWS_A_PASS)):
            taught = snapshot.catalog.at(batch)
            yield _features(snapshot, shares, taught.ids), taught.truth, _prior(snapshot, gains, batch)

    return ridge.Moments.summed(batches())


def _among_landmarks(snapshot: Snapshot, shares: tuple[float, ...], _: None) -> Array:
    ids = open_landmarks(snapshot, shares).ids
    batches = np.split(ids, range(ROWS_A_PASS, len(ids), ROWS_A_PASS))
    kernel = np.vstack([_features(snapshot, shares, batch) for batch in batches])
    return (kernel + kernel.T) / 2


def _answers(
    snapshot: Snapshot,
    shares: tuple[float, ...],
    gains: Array,
    signs: sparse.csr_array,
    folds: Array,
    rows: Array,
) -> tuple[ridge.Answers, Array]:
    """The single decisions on some rows, and the rows' folds."""
    prior = _prior(snapshot, gains, rows)
    answered = None if prior is None else sparse.csr_array(abs(signs).multiply(prior))
    return ridge.Answers(_features(snapshot, shares, snapshot.catalog.at(rows).ids), signs, answered), folds


def _choose(
    snapshot: Snapshot, rows: Array, positions: Array, name_trust: Array, kernel: Array
) -> tuple[float, float]:
    """The ridge, and the gain of the names' prior, by some rows that have these positions as landmarks."""
    factor = _PARTIAL_RIDGE if is_partial(snapshot) else 1
    if not len(rows):
        return factor * ridge.USUAL_RIDGE, 0
    left_out = ridge.LeftOut(kernel[np.ix_(positions, positions)], snapshot.catalog.at(rows).truth)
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
