"""A stored model at work: from neighbourhoods to votes, with the regression's part where it has one."""

from collections.abc import Callable
from functools import cached_property, partial

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import ridge, sigmoids
from tagprop.model.blocks import Neighbourhoods
from tagprop.model.names import Names
from tagprop.model.parameters import Model
from tagprop.store.manifest import text_descriptor
from tagprop.store.segments import DescriptorReader
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

Read = Callable[[int], Array]  # Gives some images' vectors for one descriptor.


def landmark_features(reader: DescriptorReader, theta: Array, landmarks: Array, read: Read) -> Array:
    """Images × landmarks."""
    distances: Array = np.zeros((), np.float32)
    for index, share in enumerate(ridge.metric_shares(theta)):
        if share:
            metric = reader.metrics[index]
            queries = metric.prepare(read(index))
            blocks = [
                metric.between(queries, metric.prepare(block.read(index)))
                for block in reader.references(landmarks)
            ]
            distances = distances + np.float32(share) * np.hstack(blocks)
    return ridge.similarities(distances)


def name_matches(snapshot: Snapshot) -> Callable[[Read], Array] | None:
    """How well images match each word's name, where an encoder reads text."""
    index = text_descriptor(snapshot.manifest.descriptors)
    if index is None:
        return None
    names = Names(*(snapshot.array("model", name).whole() for name in ("names", "usual_cosines")))
    return lambda read: names.matches(read(index))


class Voter:
    def __init__(self, snapshot: Snapshot, model: Model | None = None) -> None:
        self._snapshot, self._model = snapshot, model or snapshot.model()

    def of_rows(self, rows: Array, neighbourhoods: Neighbourhoods) -> sparse.csr_array:
        votes = self._model.votes(neighbourhoods, self._snapshot.catalog.labels)
        return self._mixed(votes, rows) if self._model.variant.kernel else votes

    def of_vectors(self, described: dict[str, Array], neighbourhoods: Neighbourhoods) -> Array:
        """Dense votes for images that are not in the store."""
        votes = self._model.votes(neighbourhoods, self._snapshot.catalog.labels).toarray()
        if not self._model.variant.kernel:
            return votes
        vectors = [described[own.name] for own in self._reader.descriptors]
        return ridge.mix(votes, self._regression(vectors.__getitem__, np.full(len(votes), -1)))

    def for_sigmoids(
        self, rows: Array, neighbourhoods: Neighbourhoods, folds: Array | None = None
    ) -> sigmoids.Voted:
        block = self._snapshot.training_block(rows, neighbourhoods)
        voted = sigmoids.voted(block, self._model, folds)
        if self._model.variant.kernel:
            voted.votes[:] = self._mixed(block.as_matrix(voted.votes), rows).data
        return voted

    def _mixed(self, votes: sparse.csr_array, rows: Array) -> sparse.csr_array:
        """An image that was trained on takes the regression that was fitted without its fold."""
        ids = self._snapshot.catalog.ids[rows]
        trained_ids, trained_folds = self._snapshot.array("model", "folds").whole().T
        _, known, places = np.intersect1d(ids, trained_ids, return_indices=True)
        folds = np.full(len(rows), -1)
        folds[known] = trained_folds[places]
        for slab in slabs(np.arange(len(rows)), votes.shape[1]):
            regression = self._regression(partial(self._reader.read, ids[slab]), folds[slab])
            bounds = votes.indptr[slab[0] : slab[-1] + 2]
            entries, images = slice(bounds[0], bounds[-1]), np.repeat(np.arange(len(slab)), np.diff(bounds))
            votes.data[entries] = ridge.mix(votes.data[entries], regression[images, votes.indices[entries]])
        return votes

    def _regression(self, read: Read, folds: Array) -> Array:
        features = landmark_features(self._reader, self._model.theta, self._landmarks, read)
        regression = np.empty((len(folds), self._model.n_tags))
        for fold in np.unique(folds):
            regression[folds == fold] = features[folds == fold] @ self._coefficients[fold]
        if self._matches:
            regression += self._name_weights[folds] * self._matches(read)
        return regression

    @cached_property
    def _matches(self) -> Callable[[Read], Array] | None:
        return name_matches(self._snapshot)

    @cached_property
    def _reader(self) -> DescriptorReader:
        return self._snapshot.descriptors()

    @cached_property
    def _coefficients(self) -> Array:
        return self._snapshot.array("model", "coefficients").whole()

    @cached_property
    def _landmarks(self) -> Array:
        return self._snapshot.array("model", "landmarks").whole()

    @cached_property
    def _name_weights(self) -> Array:
        return self._snapshot.array("model", "name_weights").whole()
