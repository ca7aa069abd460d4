"""One more feature for each tag's regression: how well an image matches the tag's name.

An encoder that reads text knows what "tiger" looks like before any image is tagged with it. The training
images decide how much that is worth, so a name that means nothing to the encoder gets no weight.
"""

from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array

_LEAST_SPREAD = 0.005  # Of a cosine. A few images, or very similar ones, say little about its real spread.
_CLEAR_MATCH = 4.0  # In standard deviations.
_POOLING = 3.0  # The evidence of this many usual tags pulls each tag's weight towards the common one.
_TINY = 1e-6


class Names(NamedTuple):
    """`vectors` is tags × length. `usual` has the mean and the spread of each one's cosine with images."""

    vectors: Array
    usual: Array

    @classmethod
    def among(cls, vectors: Array, images: Array) -> "Names":
        cosines = _cosines(images, vectors)
        return cls(vectors, np.stack([cosines.mean(axis=0), np.hypot(cosines.std(axis=0), _LEAST_SPREAD)]))

    def matches(self, images: Array) -> Array:
        """Images × tags: 0 up to the usual cosine, and 1 for a clear match.

        The square makes it something that a smooth kernel could not have learnt from the same embedding.
        """
        mean, spread = self.usual
        return (np.maximum(_cosines(images, self.vectors) - mean, 0) / (_CLEAR_MATCH * spread)) ** 2


def weights(with_labels: Array, with_itself: Array) -> Array:
    """Each tag's least-squares weight, from the products of what the kernel leaves of its matches."""
    with_itself = np.maximum(with_itself, _TINY)
    common, pull = with_labels.sum() / with_itself.sum(), _POOLING * np.median(with_itself)
    return np.clip((with_labels + pull * common) / (with_itself + pull), 0, 1)


def _cosines(images: Array, vectors: Array) -> Array:
    lengths = np.outer(np.linalg.norm(images, axis=1), np.linalg.norm(vectors, axis=1))
    return (images @ vectors.T).astype(np.float64) / np.maximum(lengths, _TINY)
