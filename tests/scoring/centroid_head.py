"""A head in one file: a tag's vote falls with the distance to the mean of its examples."""

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from tagprop.model.variants import VARIANTS, Variant
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import HEADS
from tagprop.store.artifacts.model import FittedModel
from tagprop.store.catalog.catalog import IdRange


class CentroidHead(Head):
    name = "centroid"
    needs_neighbours = False

    @classmethod
    def fit(cls, fitting):
        catalog = fitting.snapshot.catalog
        ids = catalog.ids_in(IdRange("training"))
        vectors = fitting.snapshot.descriptors().read(ids, 0)
        sums = catalog.at(ids).truth.T @ vectors.astype(float)
        fitting.snapshot[FittedModel].array("sums").write_whole(fitting.output, sums)
        return {"n_examples": catalog.training_counts.tolist()}

    def votes(self, images):
        catalog, vectors = self.snapshot.catalog, images.reading()(0)
        known = np.flatnonzero(catalog.has(images.ids, "training"))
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
