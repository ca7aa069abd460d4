"""The basis of a kernel regression: an image's similarity to each of some stored images."""

from collections.abc import Sequence

import numpy as np

from tagprop.compiled import Array
from tagprop.model.blending import ridge
from tagprop.scoring.neighbour_search import Read
from tagprop.store.segments import DescriptorReader


class Landmarks:
    def __init__(self, reader: DescriptorReader, ids: Array, weights: Sequence[float]) -> None:
        """`weights` weighs the descriptors' distances, and sums to 1."""
        self.ids, self._metrics = ids, reader.metrics
        self._weights = {
            position: np.float32(weight) for position, weight in enumerate(weights) if weight and len(ids)
        }
        self._prepared = {
            position: [
                reader.metrics[position].prepare(chunk.read(position)) for chunk in reader.references(ids)
            ]
            for position in self._weights
        }

    def features(self, read: Read, n_images: int) -> Array:
        """Images × landmarks."""
        return ridge.similarities(self.distances(read, n_images))

    def distances(self, read: Read, n_images: int) -> Array:
        """Images × landmarks, where 1 is the distance of a random pair."""
        distances = np.zeros((n_images, len(self.ids)), np.float32)
        for position, weight in self._weights.items() if n_images else ():
            metric = self._metrics[position]
            queries = metric.prepare(read(position))
            distances += weight * np.hstack(
                [metric.between(queries, chunk) for chunk in self._prepared[position]]
            )
        return distances
