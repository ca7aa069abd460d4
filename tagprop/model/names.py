"""How well an image matches each tag's name, by an encoder that reads text and without any example."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.blend import nearest_weights

_COMMON_WORDS = 8  # The common words count as this many in the centre, which so serves a short list too.
_CONTRAST, _CONTRASTED_TAGS = 1.5, 256
_NEAREST, _SMOOTHING, _FLATTENING = 10, 0.5, 0.3  # The nearest count more evenly here than in a vote.
_SAME_IMAGE = 0.01  # Of the mean distance. An image does not lend itself support.
_TINY = 1e-7


def unit(vectors: Array) -> Array:
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), _TINY)


def directions(texts: Array, common: Array) -> Array:
    """Length × tags: each name's unit vector, less what it shares with other names and common words."""
    centred = texts - (texts.sum(axis=0) + _COMMON_WORDS * common) / (len(texts) + _COMMON_WORDS)
    scatter = centred.T @ centred / max(1, len(texts) / _CONTRASTED_TAGS)
    contrasted = linalg.solve(scatter + _CONTRAST * np.eye(len(scatter)), centred.T, assume_a="pos")
    return contrasted.astype(np.float32)


class Seen(NamedTuple):
    """Images as an encoder that reads text has them."""

    vectors: Array  # Of unit length, in the space of the names.
    points: Array  # Half their squared distance is the images' distance, where 1 is that of a random pair.

    def of_images(self, chosen: Array | slice) -> "Seen":
        return Seen(self.vectors[chosen], self.points[chosen])


def nearest_in(sample: Seen, images: Seen) -> sparse.csr_array:
    """Images × sample: the weights of each image's nearest."""
    halves, blocks = np.einsum("id,id->i", sample.points, sample.points) / 2, []
    for batch in dense.batches(np.arange(len(images.points)), len(halves)):
        points = images.points[batch]
        distances = np.einsum("id,id->i", points, points)[:, None] / 2 + halves - points @ sample.points.T
        distances[distances < _SAME_IMAGE] = np.inf
        blocks.append(sparse.csr_array(nearest_weights(_FLATTENING * distances, _NEAREST).astype(np.float32)))
    return sparse.vstack(blocks, "csr")


class Names:
    """A match is taken beside a sample of the collection, and averaged with that of the nearest in it."""

    def __init__(self, directions: Array, sample: Seen, usual: Array | None = None) -> None:
        """`usual` is what `usual_scores` gave, without which scores have no fixed scale."""
        self._directions, self._sample = directions, sample
        cosines = sample.vectors @ directions
        self._cosines = _mean_and_gain(cosines)
        self._of_sample = _matches(cosines, self._cosines)
        self._usual = np.array([[0], [1]], np.float32) if usual is None else usual

    def nearest(self, images: Seen) -> sparse.csr_array:
        """Images × sample: the weights of each image's nearest."""
        return nearest_in(self._sample, images)

    def matches(self, vectors: Array) -> Array:
        """Images × tags, from each image alone. They are positive, and about 0.7 for a usual image."""
        return _matches(vectors @ self._directions, self._cosines)

    def scores(self, vectors: Array, nearest: sparse.csr_array) -> Array:
        """Images × tags, with a mean of 0 and a spread of 1 for each tag over the sample."""
        alone = self.matches(vectors)
        around = np.where(np.diff(nearest.indptr)[:, None] > 0, nearest @ self._of_sample, alone)
        return ((1 - _SMOOTHING) * alone + _SMOOTHING * around - self._usual[0]) * self._usual[1]

    def usual_scores(self) -> Array:
        """The mean of each tag's scores over the sample, and the inverse of their spread."""
        batches = map(
            self._sample.of_images, dense.batches(np.arange(len(self._of_sample)), len(self._of_sample))
        )
        return _mean_and_gain(np.vstack([self.scores(seen.vectors, self.nearest(seen)) for seen in batches]))


def evidence_beside(cosines: Array) -> Callable[[Array], Array]:
    """From one text's cosines to scores with a mean of 0 and a spread of 1 among the given ones."""
    usual = _mean_and_gain(cosines)
    of_matches = _mean_and_gain(_matches(cosines, usual))
    return lambda others: (_matches(others, usual) - of_matches[0]) * of_matches[1]


def _matches(cosines: Array, usual: Array) -> Array:
    """Below the usual cosine, a smaller one says little more."""
    return np.logaddexp(0, (cosines - usual[0]) * usual[1])


def _mean_and_gain(values: Array) -> Array:
    """A column that does not vary gets the gain 0, and so counts for nothing."""
    spread = values.std(axis=0)
    return np.stack([values.mean(axis=0), (spread > _TINY) / np.maximum(spread, _TINY)]).astype(np.float32)
