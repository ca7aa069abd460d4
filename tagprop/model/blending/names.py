"""How well an image matches each tag's name, by an encoder that reads text and without any example."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array, Ids, Vectors
from tagprop.model import dense
from tagprop.model.blending.blend import nearest_weights
from tagprop.model.regions import Regions, rotated

_COMMON_WORDS = 8  # In the mean of the names, common words count as this many, to steady a short list.
_CONTRAST, _CONTRASTED_TAGS = 1.5, 256
_NEAREST, _SMOOTHING, _FLATTENING = 10, 0.5, 0.3  # Flattening weighs neighbours more evenly than a vote does.
_SMOOTHING_OF_SCENES = 0.4  # An image's nearest seldom share the small things in it.
_REGION_WEIGHT = 1.0  # Of the best region's z-score, beside the whole image's, in a collection of scenes.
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


class Cosines(NamedTuple):
    """How some pictures match some names. The arrays are pictures × names, or for one name just pictures."""

    whole: Array
    best_region: Array | None = None

    @classmethod
    def of(cls, directions: Array, vectors: Vectors, regions: Regions | None) -> "Cosines":
        return cls(vectors @ directions, regions and regions.best(rotated(directions.T).T))

    def take(self, chosen: Ids | slice) -> "Cosines":
        return Cosines(self.whole[chosen], None if self.best_region is None else self.best_region[chosen])


class Matcher:
    """Turns cosines into matches, relative to a sample's. Matches are positive, typically 0.7."""

    def __init__(self, sample: Cosines, scene_weight: float) -> None:
        self._region_weight = _REGION_WEIGHT * scene_weight
        self._scalings = [_mean_and_inverse_std(values) for values in sample if values is not None]
        self._scaling = _mean_and_inverse_std(self._summed(sample))

    def __call__(self, cosines: Cosines) -> Array:
        """Take the softplus of the z-scores: below the mean, a smaller cosine says little more."""
        return np.logaddexp(0, _z_scores(self._summed(cosines), self._scaling))

    def _summed(self, cosines: Cosines) -> Array:
        if cosines.best_region is None:
            return cosines.whole
        whole, best_region = map(_z_scores, (cosines.whole, cosines.best_region), self._scalings)
        return whole + self._region_weight * best_region


class NameScorer:
    """Scores names on pictures, relative to a sample of the collection and smoothed over nearby images."""

    def __init__(
        self,
        directions: Array,
        sample: Embeddings,
        best_region: Array | None,
        scene_weight: float,
        scaling: Array | None = None,
    ) -> None:
        """`best_region` is the sample's. Without a `scaling` from `score_scaling`, scores are no z-scores."""
        self.directions, self._sample = directions, sample
        cosines = Cosines(sample.vectors @ directions, best_region)
        self._matcher = Matcher(cosines, scene_weight)
        self._sample_matches = self._matcher(cosines)
        self._smoothing = _SMOOTHING + scene_weight * (_SMOOTHING_OF_SCENES - _SMOOTHING)
        self._scaling = np.array([[0], [1]], np.float32) if scaling is None else scaling

    def nearest(self, images: Embeddings) -> sparse.csr_array:
        return sample_neighbour_weights(self._sample, images)

    def matches(self, vectors: Vectors, regions: Regions | None) -> Array:
        """Match each picture alone with each name: pictures × tags."""
        return self._matcher(Cosines.of(self.directions, vectors, regions))

    def scores(self, matches: Array, nearest: sparse.csr_array) -> Array:
        """Smooth the matches over the `nearest` images, and give z-scores over the sample."""
        nearby = np.where(np.diff(nearest.indptr)[:, None] > 0, nearest @ self._sample_matches, matches)
        return _z_scores((1 - self._smoothing) * matches + self._smoothing * nearby, self._scaling)

    def score_scaling(self) -> Array:
        """Measure the mean and the inverse standard deviation of the sample's scores: 2 × tags."""
        return _mean_and_inverse_std(self.scores(self._sample_matches, self.nearest(self._sample)))


def standardiser_for(sample: Cosines, scene_weight: float) -> Callable[[Cosines], Array]:
    """Build the function that turns one text's cosines into z-scores, relative to a sample's cosines."""
    matcher = Matcher(sample, scene_weight)
    scaling = _mean_and_inverse_std(matcher(sample))
    return lambda cosines: _z_scores(matcher(cosines), scaling)


def _z_scores(values: Array, scaling: Array) -> Array:
    return (values - scaling[0]) * scaling[1]


def _mean_and_inverse_std(values: Array) -> Array:
    """Return 2 × columns. A constant column gets an inverse of 0, and so counts for nothing."""
    std = values.std(axis=0)
    return np.stack([values.mean(axis=0), (std > _TINY) / np.maximum(std, _TINY)]).astype(np.float32)
