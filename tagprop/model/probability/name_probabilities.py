"""The probability that a tag is right, from its name alone. docs/accuracy.md describes the model.

A cosine means little by itself, as its level varies with the encoder and the image. So a name's *match* is
its cosine in spreads above the mean of a few hundred everyday words, the *references*, on the same image.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from tagprop.compiled import Array
from tagprop.model.names import unit

_SHARPNESS = 2  # Of the soft maxima of matches. It is about that of the softmax that SigLIP was trained with.
_CLEAR_MATCH, _MIN_FRACTION = 2.5, 1e-3
_MIN_SPREAD = 0.3  # A handful of images, or copies of one, would otherwise have next to none.
# An encoder reads these as a caption with no content, which fits any photo better than most words do. So it
# does codes, first names and words such as "favourite".
NONSENSE = ("vrkx", "plomf", "R-52", "jjq", "snerb", "7hd", "yeblo", "wz9")
_USUAL_VAGUENESS = 0.25  # Hardly an everyday word is more like nonsense than this.
_TINY = 1e-7


class Constants(NamedTuple):
    """The weights of the two lists of `Features`."""

    shown: tuple[float, ...]
    unrivalled: tuple[float, ...]


# From `python -m benchmarks name-constants`.
CONSTANTS = Constants((3.12, 1.85, -0.55, 0.37, 2.12, -1.03, 0.3, 0.33, -8.27), (2.17, -3.01, -2.25))


class Features(NamedTuple):
    """Two lists of arrays that broadcast to images × names."""

    shown: list[Array]  # Whether the image shows such a thing.
    unrivalled: list[Array]  # Whether no other name of the list is the better word for it.

    def probabilities(self, constants: Constants) -> Array:
        shown, unrivalled = (
            expit(sum(weight * values for weight, values in zip(weights, features, strict=True)))
            for weights, features in zip(constants, self, strict=True)
        )
        return shown * unrivalled


class Matches:
    """How a sample of the collection matches a list of names."""

    def __init__(self, vectors: Array, nearest: sparse.csr_array, texts: Array, references: Array) -> None:
        """`vectors`, `texts` and `references` are unit vectors of the images, the names and the everyday
        words followed by `NONSENSE`. `nearest` is images × images: the weights of each one's nearest."""
        references, nonsense = np.split(references, [-len(NONSENSE)])
        cosines = vectors @ references.T
        mean, spread = cosines.mean(axis=1, keepdims=True), cosines.std(axis=1, keepdims=True) + _TINY
        of_references = (cosines - mean) / spread
        self._matches, self._nearest = (vectors @ texts.T - mean) / spread, nearest
        self._best_listed = _soft_maximum(self._matches)
        self._best = _soft_maximum(np.hstack([self._best_listed, _soft_maximum(of_references)]))
        # A list that describes the images better than everyday words do is a specialist's, in which similar
        # names exclude each other. In an everyday list, sea and water go together. Far ahead of the everyday
        # words, a list holds kinds of one thing, and all of its names compete.
        lead = np.mean(self._matches.max(axis=1) - of_references.max(axis=1))
        self._rivalries = expit(2 * lead), expit(3 * (lead - 1))
        centre = references.mean(axis=0)
        self._meanings, typical = unit(texts - centre), references @ centre
        self._typicality = (texts @ centre - typical.mean()) / (typical.std() + _TINY)
        self._vagueness = np.maximum(
            self._meanings @ unit(nonsense.mean(axis=0) - centre) - _USUAL_VAGUENESS, 0
        )
        self._strengths = np.exp(_SHARPNESS * (self._matches - self._best_listed))

    def probabilities(self, name_ids: Array) -> Array:
        """Images × some of the names."""
        return self.features(name_ids).probabilities(CONSTANTS)

    def features(self, name_ids: Array) -> Features:
        alone, one = self._matches[:, name_ids], np.ones(())
        around = np.where(np.diff(self._nearest.indptr)[:, None] > 0, self._nearest @ alone, alone)
        matches = (alone + around) / 2
        # These four tell a word that is absent from one that is rare, and from one that is on most images.
        spread = np.log(np.maximum(matches.std(axis=0), _MIN_SPREAD))
        peak = np.average(matches, axis=0, weights=np.exp(_SHARPNESS * (matches - matches.max(axis=0))))
        fraction = np.log(expit(_SHARPNESS * (alone - _CLEAR_MATCH)).mean(axis=0) + _MIN_FRACTION)
        skew = np.arcsinh(np.mean(((alone - alone.mean(axis=0)) / (alone.std(axis=0) + _TINY)) ** 3, axis=0))
        shown = [one, matches, self._best, self._typicality[name_ids], spread, peak, fraction, skew]
        shown.append(self._vagueness[name_ids])

        is_other = np.arange(len(self._meanings))[:, None] != name_ids
        similarities = np.maximum(self._meanings @ self._meanings[name_ids].T, 0) ** 2
        own = self._strengths[:, name_ids] + np.finfo(np.float32).tiny
        rivals = (self._strengths @ (similarities * is_other), self._strengths @ is_other.astype(np.float32))
        deficits = [(np.log(own + strengths) - np.log(own)) / _SHARPNESS for strengths in rivals]
        return Features(shown, [one, *map(np.multiply, self._rivalries, deficits)])


def _soft_maximum(matches: Array) -> Array:
    return logsumexp(_SHARPNESS * matches, axis=1, keepdims=True) / _SHARPNESS
