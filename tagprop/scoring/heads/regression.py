"""Fitting the blend's kernel regression on the workers, once without each fold and once with all."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids
from tagprop.model.blending import blend, ridge
from tagprop.scoring import tag_names
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.folds import FOLDS, assign_folds, folds_of
from tagprop.scoring.head import Fitting
from tagprop.scoring.landmarks import Landmarks
from tagprop.store.arrays import Chunking, StoredArray, in_batches, shared_positions
from tagprop.store.artifact import ArrayField
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.cache import cached_model, cached_read
from tagprop.store.catalog.catalog import Catalog, IdRange
from tagprop.store.catalog.images import CatalogImages
from tagprop.store.records import fingerprint
from tagprop.store.segments import DescriptorReader
from tagprop.store.snapshot import Snapshot

ALL_FOLDS = FOLDS  # The number of the fit that leaves no fold out.
IMAGES_A_PASS = 1024
MAX_ANSWERED_IMAGES = 4096
# A task's result is landmarks², so small tasks would spend their time sending it.
_MIN_IMAGES_A_TASK = 20_000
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
    fold_gaps = ArrayField()  # Fits × tags.

    @classmethod
    def of(cls, snapshot: Snapshot) -> "BlendModel":
        return cls(snapshot[FittedModel].location)

    def coefficients(self, fit: int) -> StoredArray:
        """Landmarks × tags, of the fit without one fold or with all."""
        return self.array(f"coefficients-{fit}")

    def region_directions(self, fit: int) -> StoredArray:
        """(Length + 1) × tags: the direction of each tag's regions, and last its offset."""
        return self.array(f"region-directions-{fit}")


# The decisions that the training images' labels do not stand for. A rejection on a training image is among
# them, as a tag that is only absent may yet be true.
SINGLE_ANSWERS = """
    SELECT id, tag_id, partial_label FROM labels JOIN images USING (id)
    WHERE partial_label != 0 OR rejected AND training
"""


def _single_answers(images: CatalogImages) -> sparse.csr_array:
    """Images × tags: 1 for yes and −1 for no."""
    rejected = images.reviewed.rejected.astype(np.int8).multiply(images.training[:, None])
    answers = sparse.csr_array(images.partial_labels - rejected)
    answers.eliminate_zeros()
    return answers


def fit_regression(fitting: Fitting, metric_weights: list[float], name_trust: Array) -> dict[str, Any]:
    """Write the landmarks and the coefficients, and give the ridge, the prior's gain and a digest.

    A tag's regression starts from its name's match, times its trust and that gain.
    """
    cluster, catalog, stored = fitting.cluster, fitting.snapshot.catalog, BlendModel.of(fitting.snapshot)
    if not catalog.count("teaches"):
        return {"ridge": None, "name_gain": 0, "coefficients": ""}
    snapshot = assign_folds(cluster, fitting.snapshot)
    landmarks = catalog.sample("teaches", ridge.max_landmarks(len(catalog.vocabulary)))
    stored.landmarks.write_whole(fitting.output, landmarks)
    _write_folds(snapshot, stored, fitting.output)
    regression = Regression(snapshot, tuple(metric_weights))
    [kernel] = cluster.submit("train-regression-kernel", regression.kernel, [landmarks])
    judges = catalog.sample_of(landmarks[catalog.at(landmarks).training], _RIDGE_IMAGES)
    choose = partial(_choose, snapshot, judges, np.searchsorted(landmarks, judges), name_trust)
    [(strength, gain)] = cluster.results(cluster.submit("train-ridge", choose, [kernel]), "train-ridge")
    gains = gain * name_trust

    id_ranges, moments = _ranges_of_tasks(catalog, cluster.threads), []
    for fold in range(FOLDS):
        sums = cluster.submit("train-regression", partial(regression.moments, gains, fold), id_ranges)
        moments.append(cluster.reduce("train-regression-sum", ridge.sum_moments, sums))
    del sums
    answered = catalog.sample(f"id IN (SELECT id FROM ({SINGLE_ANSWERS}))", MAX_ANSWERED_IMAGES)
    [answers] = cluster.submit("train-regression-answers", partial(regression.answers, gains), [answered])
    tasks = [(fit, moments, kernel, answers) for fit in range(ALL_FOLDS + 1)]
    solving = cluster.submit("train-regression-solve", partial(_solve, stored, strength), tasks)
    return {
        "ridge": strength,
        "name_gain": gain,
        "coefficients": fingerprint(cluster.results(solving, "train-regression")),
    }


def _write_folds(snapshot: Snapshot, stored: BlendModel, output: TaskOutput) -> None:
    catalog, n_images = snapshot.catalog, snapshot.catalog.count("teaches")
    chunking = Chunking(n_images, min(n_images, _FOLDS_A_CHUNK))
    for number, id_range in enumerate(catalog.id_ranges("teaches", chunking.block_rows)):
        images = catalog.at(catalog.ids_in(id_range))
        learnt = np.stack([images.ids, folds_of(snapshot, images)], axis=1)
        stored.folds.write_chunk(output, learnt, chunking, number)


def _ranges_of_tasks(catalog: Catalog, n_threads: int) -> list[IdRange]:
    """Each fold has a task for each range. Two ranges let two threads divide the five folds evenly."""
    n_ranges = min(max(2, -(-n_threads // FOLDS)), catalog.n_training // (FOLDS * _MIN_IMAGES_A_TASK))
    if n_ranges < 2:
        return [IdRange("training")]
    return catalog.id_ranges("training", -(-catalog.n_training // n_ranges))


@dataclass(frozen=True)
class Regression:
    """The regression's work on a worker, once the snapshot's model has its landmarks.

    `gains` has, for each tag, the factor on its name's match that the regression starts from.
    """

    snapshot: Snapshot
    metric_weights: tuple[float, ...]

    @property
    def landmarks(self) -> Landmarks:
        return _landmarks(BlendModel.of(self.snapshot), self.snapshot.descriptors(), self.metric_weights)

    def features(self, ids: Ids) -> Array:
        """Stored images × landmarks."""
        return self.landmarks.features(partial(self.snapshot.descriptors().read, ids), len(ids))

    def kernel(self, ids: Ids) -> Array:
        """Landmarks × landmarks, given the ids of all of them."""
        kernel = np.vstack([self.features(batch) for batch in in_batches(ids, IMAGES_A_PASS)])
        return (kernel + kernel.T) / 2

    def moments(self, gains: Array, fold: int, id_range: IdRange) -> ridge.Moments:
        """The sums over one fold's images in a range."""
        snapshot, catalog = self.snapshot, self.snapshot.catalog
        in_fold = [ids[folds_of(snapshot, catalog.at(ids)) == fold] for ids in catalog.id_batches(id_range)]
        ids = np.concatenate([np.empty(0, np.int32), *in_fold])
        return ridge.Moments.summed(
            (self.features(batch), catalog.at(batch).truth, _prior(snapshot, gains, batch))
            for batch in in_batches(ids, IMAGES_A_PASS) or [ids]
        )

    def answers(self, gains: Array, ids: Ids) -> tuple[ridge.Answers, Array]:
        """The single decisions on some images, and the images' folds."""
        images, prior = self.snapshot.catalog.at(ids), _prior(self.snapshot, gains, ids)
        signs = _single_answers(images)
        answered = None if prior is None else sparse.csr_array(abs(signs).multiply(prior))
        return ridge.Answers(self.features(ids), signs, answered), folds_of(self.snapshot, images)

    def fold_gaps(self, digest: str, ids: Ids) -> Array:
        """Fits × tags: how far each fit lies below the one with all folds, on average over some images.

        Without one of a tag's few examples, a fit is lower everywhere. That example would then look far less
        likely than a new image of the same kind, and the calibration would make up for it by far too much.
        """
        usual, stored = self.features(ids).mean(axis=0), BlendModel.of(self.snapshot)
        means = np.stack([usual @ open_coefficients(stored, fit, digest) for fit in range(ALL_FOLDS + 1)])
        return (means[ALL_FOLDS] - means).astype(np.float32)

    def without_own_event(self, strength: float, gains: Array, ids: Ids, events: Array) -> Array:
        """Images × tags: for some of the landmarks, the regression on those that are in other events."""
        positions = np.searchsorted(self.landmarks.ids, ids)
        kernel = self.kernel(self.landmarks.ids)[np.ix_(positions, positions)]
        labels = self.snapshot.catalog.at(ids).truth.toarray().astype(np.float32)
        targets = labels if (prior := _prior(self.snapshot, gains, ids)) is None else labels - prior
        return labels - ridge.group_residuals(kernel, targets, events, strength)


@cached_model
def _landmarks(stored: BlendModel, reader: DescriptorReader, metric_weights: tuple[float, ...]) -> Landmarks:
    return Landmarks(reader, stored.landmarks.whole(), metric_weights)


def open_coefficients(stored: BlendModel, fit: int, digest: str) -> Array:
    """`digest` tells two fits of one model apart, as when a damaged one is made again."""
    return _coefficients(stored, digest)(fit)


@cached_model
def _coefficients(stored: BlendModel, digest: str) -> Callable[[int], Array]:
    return cache(lambda fit: stored.coefficients(fit).whole())


def fits_for(stored: BlendModel, digest: str, ids: Ids) -> Array:
    """The fold of each image that was learnt from, and ALL_FOLDS for any other."""
    fits = np.full(len(ids), ALL_FOLDS)
    chunks = np.searchsorted(_first_learnt_ids(stored, digest), ids, "right") - 1
    for number in np.unique(chunks[chunks >= 0]).tolist():
        learnt_ids, folds = _learnt(stored, digest, number)
        known, positions = shared_positions(ids, learnt_ids)
        fits[known] = folds[positions]
    return fits


@cached_read
def _first_learnt_ids(stored: BlendModel, digest: str) -> Array:
    return np.array([stored.folds.chunk(number)[0, 0] for number in range(len(stored.folds.chunking))])


@cached_read
def _learnt(stored: BlendModel, digest: str, number: int) -> Array:
    return np.ascontiguousarray(stored.folds.chunk(number).T)


def _prior(snapshot: Snapshot, gains: Array, ids: Ids) -> Array | None:
    return tag_names.name_matches(snapshot, ids) * gains.astype(np.float32) if gains.any() else None


def _choose(
    snapshot: Snapshot, ids: Ids, positions: Array, name_trust: Array, kernel: Array
) -> tuple[float, float]:
    """The ridge, and the gain of the names' prior, by some images that have these positions as landmarks."""
    factor = _PARTIAL_RIDGE if is_partial(snapshot) else 1
    if not len(ids):
        return factor * ridge.DEFAULT_RIDGE, 0
    left_out = ridge.LeaveOneOut(kernel[np.ix_(positions, positions)], snapshot.catalog.at(ids).truth)
    strength, prior = factor * left_out.best_ridge(), _prior(snapshot, name_trust, ids)
    gain = 0 if prior is None else left_out.best_gain(prior[:, left_out.tag_ids], strength)
    return strength, gain * blend.prior_confidence(len(ids))


def _solve(
    stored: BlendModel,
    strength: float,
    task: tuple[int, list[ridge.Moments], Array, tuple[ridge.Answers, Array]],
) -> dict[str, int]:
    """Write one fit as an output of its own, so that no coefficient passes through the driver."""
    fit, by_fold, kernel, (answers, folds) = task
    moments = ridge.sum_moments([moments for fold, moments in enumerate(by_fold) if fold != fit])
    output = stored.output(1 + fit)
    coefficients = ridge.solve(moments, kernel, strength, answers.of_images(np.flatnonzero(folds != fit)))
    stored.coefficients(fit).write_whole(output, coefficients.astype(np.float32), IMAGES_A_PASS)
    output.finish()
    return output.checksums
