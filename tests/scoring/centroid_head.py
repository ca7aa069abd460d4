"""A head in one file: a tag's vote falls with the distance to the mean of its examples."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from tagprop.model.variants import VARIANTS, Variant
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import HEADS
from tagprop.store.artifacts.model import FittedModel


class CentroidHead(Head):
    name = "centroid"
    needs_neighbours = False

    @classmethod
    def fit(cls, fitting):
        catalog = fitting.snapshot.catalog
        vectors = fitting.snapshot.descriptors().read(catalog.reference_ids, 0)
        sums = catalog.truth[catalog.training].T @ vectors.astype(float)
        fitting.snapshot[FittedModel].array("sums").write_whole(fitting.part, sums)
        return {"n_examples": catalog.n_examples.tolist()}

    def votes(self, images):
        catalog, vectors = self.snapshot.catalog, images.reading()(0)
        known = np.flatnonzero(catalog.are_references(images.ids))
        positions, labels = catalog.labels_of(images.ids[known])
        own_tags = np.zeros((len(vectors), labels.shape[1]), bool)  # An image is no example for itself.
        own_tags[known] = labels[positions].toarray()
        sums, n_examples = (
            self.snapshot[FittedModel].array("sums").whole(),
            self.summary.parameters["n_examples"],
        )
        votes = []
        for has, vector in zip(own_tags, vectors, strict=True):
            means = (sums - np.outer(has, vector)) / np.maximum(n_examples - has, 1)[:, None]
            votes.append(np.exp(-cdist([vector], means)[0] / self.reader.metrics[0].scale))
        return sparse.csr_array(np.reshape(votes, (-1, len(sums))).astype(np.float32))


HEADS.register(CentroidHead)
VARIANTS.register(Variant("centroid", head="centroid"))
