"""The basis of a kernel regression: an image's similarity to each of some stored images."""

from collections.abc import Sequence

import numpy as np

from tagprop.compiled import Array
from tagprop.model import ridge
from tagprop.scoring.head import Read
from tagprop.store.segments import DescriptorReader


class Landmarks:
    def __init__(self, reader: DescriptorReader, ids: Array, shares: Sequence[float]) -> None:
        """`shares` weighs the descriptors' distances, and sums to 1."""
        self.ids, self._metrics = ids, reader.metrics
        self._shares = {
            position: np.float32(share) for position, share in enumerate(shares) if share and len(ids)
        }
        self._prepared = {
            position: [
                reader.metrics[position].prepare(chunk.read(position)) for chunk in reader.references(ids)
            ]
            for position in self._shares
        }

    def features(self, read: Read, n_images: int) -> Array:
        """Images × landmarks."""
        return ridge.similarities(self.distances(read, n_images))

    def distances(self, read: Read, n_images: int) -> Array:
        """Images × landmarks, where 1 is the distance of a random pair."""
        distances = np.zeros((n_images, len(self.ids)), np.float32)
        for position, share in self._shares.items() if n_images else ():
            metric = self._metrics[position]
            queries = metric.prepare(read(position))
            distances += share * np.hstack(
                [metric.between(queries, chunk) for chunk in self._prepared[position]]
            )
        return distances
