"""Stored faces, and their similarity.

An image encoder's vectors vary more with pose and light than with the person. Whitening them by a sample of
the collection takes most of that out. It also takes out a person who is on many of the photos, and a face
model needs little of it, so each person gets the strength of whitening that suits their examples.
"""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array, Ids

# Each whitening's ridge, over the sample's variance in one of a hundred dimensions. The last changes nothing.
RIDGES = np.array([0.3, 3, 15, 1e6])
_DIMENSIONS, _MIN_REST, _TINY = 100, 0.02, 1e-6


@cache
def record_type(length: int) -> np.dtype:
    """A stored face. `time` is NaN in a photo, and `vector` has a length of 1."""
    return np.dtype([("time", "<f4"), ("box", "<f4", 4), ("vector", "<f2", length)])


class Faces(NamedTuple):
    records: Array
    ids: Ids  # Of each face's image, or −1 outside the collection.
    images: Array  # The position of each face's image among those that were read. They ascend.

    @classmethod
    def of_images(cls, rows: Sequence[bytes], ids: Ids, length: int) -> "Faces":
        kind = record_type(length)
        images = np.repeat(np.arange(len(rows)), np.fromiter(map(len, rows), int) // kind.itemsize)
        return cls(np.frombuffer(b"".join(rows), kind), ids[images], images)

    def take(self, chosen: Array | slice) -> "Faces":
        return Faces(self.records[chosen], self.ids[chosen], self.images[chosen])


class FaceSpace(NamedTuple):
    ids: Ids  # The images of the sample.
    axes: Array  # Length × components: the sample's principal directions.
    shrinkage: Array  # Whitenings × components: what each direction is multiplied by.
    ridges: Array

    @classmethod
    def of(cls, sample: Faces) -> "FaceSpace":
        vectors = sample.records["vector"].astype(np.float32)
        _, singular_values, axes = np.linalg.svd(vectors, full_matrices=False)
        scatter = np.square(vectors - vectors.mean(axis=0)).sum() + _TINY
        ridges = RIDGES * scatter / min(len(vectors), _DIMENSIONS)
        shrinkage = np.sqrt(ridges[:, None] / (singular_values**2 + ridges[:, None])).astype(np.float32)
        return cls(np.unique(sample.ids), axes.T, shrinkage, ridges)

    def points(self, faces: Faces) -> Array:
        """Whitenings × faces × length. The product of two faces' points is their similarity.

        A face of the sample is shrunk by its own part in the whitening. Dividing by the rest of its leverage
        undoes that, so that it has the similarities that it would have as a new face.
        """
        vectors = faces.records["vector"].astype(np.float32)
        points = vectors + (vectors @ self.axes * (self.shrinkage[:, None] - 1)) @ self.axes.T
        squares = np.einsum("wfd,wfd->wf", points, points)
        rest = np.maximum(1 - np.isin(faces.ids, self.ids) * squares / self.ridges[:, None], _MIN_REST)
        return points / np.sqrt(squares * rest + _TINY**2)[..., None].astype(np.float32)
