"""The head of `sigma-kernel`: the paper's vote, mixed with a kernel ridge regression, fitted by folds."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.catalog.images import Sizes
from tagprop.compiled import Array
from tagprop.heads.folds import FOLDS, assign_folds
from tagprop.heads.head import Fitting, Images, Read
from tagprop.heads.tag_names import name_vectors
from tagprop.heads.vote import VoteHead, fit_metric
from tagprop.model import dense, ridge, sigmoids
from tagprop.model.names import Names
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.base import ArrayField
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.manifest import Descriptor, text_descriptor
from tagprop.store.segments import DescriptorReader
from tagprop.store.snapshot import Snapshot

_ROWS_A_PASS = 1024
# A task's result is landmarks², so small tasks would spend their time sending it.
_LEAST_ROWS_A_TASK = 20_000


class RidgeModel(FittedModel):
    """The arrays that this head adds. The fits are without each fold in turn, and then with all."""

    landmarks = ArrayField()  # Ids.
    folds = ArrayField()  # The id and the fold of each training image.
    coefficients = ArrayField()  # Fits × landmarks × tags.
    name_weights = ArrayField()  # Fits × tags.
    names = ArrayField()  # Tags × length. It and the next are there where an encoder reads text.
    usual_cosines = ArrayField()

    @classmethod
    def of(cls, snapshot: Snapshot) -> "RidgeModel":
        return cls(snapshot[FittedModel].location)


class RidgeHead(VoteHead):
    name = "ridge"
    usual_worker_gb = 6

    @classmethod
    def worker_bytes(cls, sizes: Sizes, descriptors: Sequence[Descriptor]) -> float:
        return ridge.working_bytes(sizes.n_references, sizes.n_tags, text_descriptor(descriptors) is not None)

    @classmethod
    def comparisons_an_image(cls, sizes: Sizes) -> int:
        return min(sizes.n_references, ridge.MOST_LANDMARKS)

    @classmethod
    def fit(cls, fitting: Fitting) -> dict[str, Any]:
        model = fit_metric(fitting)
        _fit_regression(fitting, model.theta)
        return cls.refit_sigmoids(fitting, model).to_json()

    def still_serves(self, catalog: Catalog) -> bool:
        return bool(np.isin(self._basis.landmarks, catalog.ids).all())

    def votes(self, images: Images) -> sparse.csr_array:
        return self._mixed(super().votes(images), images)

    def voted_block(self, rows: Array, images: Images, folds: Array | None = None) -> sigmoids.Voted:
        voted = super().voted_block(rows, images, folds)
        voted.votes[:] = self._mixed(voted.slots.as_matrix(voted.votes, self.model.n_tags), images).data
        return voted

    def inputs(self, vote: float, by_neighbours: float) -> dict[str, float]:
        share = (1 - ridge.SHARE) * by_neighbours
        return {"neighbours": share, "regression": max(vote - share, 0.0)}

    def _mixed(self, votes: sparse.csr_array, images: Images) -> sparse.csr_array:
        """An image that was trained on takes the regression that was fitted without its fold."""
        known, positions = shared_positions(images.ids, self._folds[0])
        folds = np.full(len(images.ids), -1)
        folds[known] = self._folds[1][positions]
        for slab in dense.slabs(np.arange(len(folds)), votes.shape[1]):
            regression = self._regression(images.reading(slab), folds[slab])
            bounds = votes.indptr[slab[0] : slab[-1] + 2]
            entries, rows = slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(slab)), np.diff(bounds))
            votes.data[entries] = ridge.mix(votes.data[entries], regression[rows, votes.indices[entries]])
        return votes

    def _regression(self, read: Read, folds: Array) -> Array:
        features, (coefficients, name_weights) = self._basis.features(read), self._fits
        regression = np.empty((len(folds), self.model.n_tags))
        for fold in np.unique(folds):
            regression[folds == fold] = features[folds == fold] @ coefficients[fold]
        if (matches := self._basis.name_matches(read)) is not None:
            regression += name_weights[folds] * matches
        return regression

    @cached_property
    def _basis(self) -> "_Basis":
        return _Basis(self.snapshot, self.model.theta)

    @cached_property
    def _fits(self) -> tuple[Array, Array]:
        stored = RidgeModel.of(self.snapshot)
        return stored.coefficients.whole(), stored.name_weights.whole()

    @cached_property
    def _folds(self) -> Array:
        return np.ascontiguousarray(RidgeModel.of(self.snapshot).folds.whole().T)


class _Basis:
    """The regression's inputs: an image's similarity to each landmark, and its match with each tag's name."""

    def __init__(self, snapshot: Snapshot, theta: Array) -> None:
        self._snapshot, self._theta, stored = snapshot, theta, RidgeModel.of(snapshot)
        self.landmarks = stored.landmarks.whole()
        self._text = text_descriptor(snapshot.manifest.descriptors)
        if self._text is not None:
            self._names = Names(stored.names.whole(), stored.usual_cosines.whole())

    @cached_property
    def reader(self) -> DescriptorReader:
        return self._snapshot.descriptors()

    def features(self, read: Read) -> Array:
        """Images × landmarks."""
        distances: Array = np.zeros((), np.float32)
        for position, share in enumerate(ridge.metric_shares(self._theta)):
            if share:
                metric = self.reader.metrics[position]
                queries = metric.prepare(read(position))
                parts = [
                    metric.between(queries, metric.prepare(references.read(position)))
                    for references in self.reader.references(self.landmarks)
                ]
                distances = distances + np.float32(share) * np.hstack(parts)
        return ridge.similarities(distances)

    def name_matches(self, read: Read) -> Array | None:
        """Images × tags, where an encoder reads text."""
        return None if self._text is None else self._names.matches(read(self._text))


def _fit_regression(fitting: Fitting, theta: Array) -> None:
    cluster, snapshot, part = fitting.cluster, fitting.snapshot, fitting.part
    catalog, stored = snapshot.catalog, RidgeModel.of(snapshot)
    rows = np.flatnonzero(catalog.training)
    folds = assign_folds(cluster, snapshot)[Folds].folds.take(rows)
    landmarks = catalog.ids[catalog.sample(catalog.training, ridge.MOST_LANDMARKS)]
    stored.landmarks.write_whole(part, landmarks)
    stored.folds.write_whole(part, np.stack([catalog.reference_ids, folds], axis=1))
    if (text := text_descriptor(snapshot.manifest.descriptors)) is not None:
        vectors = name_vectors(
            cluster, snapshot.manifest.descriptors[text], catalog.vocabulary, _known(fitting)
        )
        [usual] = cluster.map(
            "train-names-usual", partial(_usual_cosines, snapshot, text, landmarks), [vectors]
        )
        stored.names.write_whole(part, vectors)
        stored.usual_cosines.write_whole(part, usual)
    n_shares = max(1, min(cluster.threads // FOLDS, len(rows) // (FOLDS * _LEAST_ROWS_A_TASK)))
    shares = [share for fold in range(FOLDS) for share in np.array_split(rows[folds == fold], n_shares)]
    sums = cluster.submit("train-regression", partial(_moments, snapshot, theta), shares)
    by_fold = cluster.submit(
        "train-regression-sum",
        ridge.add_up,
        [sums[fold * n_shares : (fold + 1) * n_shares] for fold in range(FOLDS)],
    )
    solving = cluster.submit("train-regression-solve", partial(_solve, snapshot, theta), [by_fold])
    del sums, by_fold
    [(coefficients, name_weights)] = cluster.results(solving, "train-regression")
    stored.coefficients.write_whole(part, coefficients)
    stored.name_weights.write_whole(part, name_weights)


def _known(fitting: Fitting) -> dict[str, Array]:
    """The vectors of the names that the last model has read, with the same encoders."""
    if fitting.last is None:
        return {}
    return dict(zip(fitting.last.catalog.vocabulary, RidgeModel.of(fitting.last).names.whole(), strict=True))


def _usual_cosines(snapshot: Snapshot, position: int, landmarks: Array, vectors: Array) -> Array:
    return Names.among(vectors, snapshot.descriptors().read(landmarks, position)).usual


def _moments(snapshot: Snapshot, theta: Array, rows: Array) -> ridge.Moments:
    catalog, basis = snapshot.catalog, _Basis(snapshot, theta)
    size, n_tags = len(basis.landmarks), len(catalog.vocabulary)
    n_targets = n_tags * (1 if text_descriptor(snapshot.manifest.descriptors) is None else 2)
    sums = ridge.Moments(np.zeros((size, size)), np.zeros((size, n_targets)), np.zeros((2, n_tags)))
    for first in range(0, len(rows), _ROWS_A_PASS):
        batch = rows[first : first + _ROWS_A_PASS]
        read = partial(basis.reader.read, catalog.ids[batch])
        moments = ridge.Moments.of(basis.features(read), catalog.truth[batch], basis.name_matches(read))
        for total, more in zip(sums, moments, strict=True):
            total += more
    return sums


def _solve(snapshot: Snapshot, theta: Array, by_fold: list[ridge.Moments]) -> tuple[Array, Array]:
    basis = _Basis(snapshot, theta)
    return ridge.solve(by_fold, basis.features(partial(basis.reader.read, basis.landmarks)))
