"""How well an image matches each tag's name, by an encoder that reads text and without any example."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array, Ids, Vectors
from tagprop.model import dense
from tagprop.model.blending.blend import nearest_weights

_COMMON_WORDS = 8  # In the mean of the names, common words count as this many, to steady a short list.
_CONTRAST, _CONTRASTED_TAGS = 1.5, 256
_NEAREST, _SMOOTHING, _FLATTENING = 10, 0.5, 0.3  # Flattening weighs neighbours more evenly than a vote does.
_SAME_IMAGE = 0.01  # A nearer image is the image itself, and is not used to smooth its own score.
_TINY = 1e-7


def unit(vectors: Vectors) -> Vectors:
    """Scale each vector to a length of 1."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _TINY)


def directions(texts: Vectors, common: Array) -> Array:
    """Centre and whiten the names' vectors, tags × length, to keep what sets each apart: length × tags."""
    centred = texts - (texts.sum(axis=0) + _COMMON_WORDS * common) / (len(texts) + _COMMON_WORDS)
    scatter = centred.T @ centred / max(1, len(texts) / _CONTRASTED_TAGS)
    contrasted = linalg.solve(scatter + _CONTRAST * np.eye(len(scatter)), centred.T, assume_a="pos")
    return contrasted.astype(np.float32)


class Embeddings(NamedTuple):
    """Some images' embeddings, in two forms."""

    vectors: Vectors  # Unit vectors from the encoder that reads text, to compare with names.
    points: Vectors  # To compare images: half the squared distance, which is 1 for a random pair.

    def of_images(self, chosen: Ids | slice) -> "Embeddings":
        return Embeddings(self.vectors[chosen], self.points[chosen])


def sample_neighbour_weights(sample: Embeddings, images: Embeddings) -> sparse.csr_array:
    """Weigh each image's nearest images in the sample: images × sample."""
    offsets, blocks = np.einsum("id,id->i", sample.points, sample.points) / 2, []
    for batch in dense.batches(np.arange(len(images.points)), len(offsets)):
        points = images.points[batch]
        distances = np.einsum("id,id->i", points, points)[:, None] / 2 + offsets - points @ sample.points.T
        distances[distances < _SAME_IMAGE] = np.inf
        blocks.append(sparse.csr_array(nearest_weights(_FLATTENING * distances, _NEAREST).astype(np.float32)))
    return sparse.vstack(blocks, "csr")


class NameScorer:
    """Scores names on images, relative to a sample of the collection and smoothed over nearby images."""

    def __init__(self, directions: Array, sample: Embeddings, scaling: Array | None = None) -> None:
        """`scaling` comes from `score_scaling`. Without it, the scores are not standardised."""
        self._directions, self._sample = directions, sample
        cosines = sample.vectors @ directions
        self._cosine_scaling = _mean_and_inverse_std(cosines)
        self._sample_matches = _matches(cosines, self._cosine_scaling)
        self._scaling = np.array([[0], [1]], np.float32) if scaling is None else scaling

    def nearest(self, images: Embeddings) -> sparse.csr_array:
        return sample_neighbour_weights(self._sample, images)

    def matches(self, vectors: Vectors) -> Array:
        """Match each image alone with each name: images × tags. Matches are positive, typically 0.7."""
        return _matches(vectors @ self._directions, self._cosine_scaling)

    def scores(self, vectors: Vectors, nearest: sparse.csr_array) -> Array:
        """Smooth the matches over the `nearest` images, and give z-scores over the sample: images × tags."""
        own = self.matches(vectors)
        nearby = np.where(np.diff(nearest.indptr)[:, None] > 0, nearest @ self._sample_matches, own)
        return ((1 - _SMOOTHING) * own + _SMOOTHING * nearby - self._scaling[0]) * self._scaling[1]

    def score_scaling(self) -> Array:
        """Measure the mean and the inverse standard deviation of the sample's scores: 2 × tags."""
        n_sampled = len(self._sample_matches)
        batches = map(self._sample.of_images, dense.batches(np.arange(n_sampled), n_sampled))
        scores = [self.scores(images.vectors, self.nearest(images)) for images in batches]
        return _mean_and_inverse_std(np.vstack(scores))


def standardiser_for(sample_cosines: Array) -> Callable[[Array], Array]:
    """Build the function that turns one text's cosines into z-scores, relative to a sample's cosines."""
    cosine_scaling = _mean_and_inverse_std(sample_cosines)
    mean, inverse_std = _mean_and_inverse_std(_matches(sample_cosines, cosine_scaling))
    return lambda cosines: (_matches(cosines, cosine_scaling) - mean) * inverse_std


def _matches(cosines: Array, scaling: Array) -> Array:
    """Take the softplus of the cosines' z-scores: below the mean, a smaller cosine says little more."""
    return np.logaddexp(0, (cosines - scaling[0]) * scaling[1])


def _mean_and_inverse_std(values: Array) -> Array:
    """Return 2 × columns. A constant column gets an inverse of 0, and so counts for nothing."""
    std = values.std(axis=0)
    return np.stack([values.mean(axis=0), (std > _TINY) / np.maximum(std, _TINY)]).astype(np.float32)
