"""The probability that a tag is right, from its name alone. See docs/explanation/probabilities.md.

A cosine means little by itself, as its level varies with the encoder and the image. So a name's *match* is
the z-score of its cosine among those of a few hundred everyday words, the *references*, on the same image.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import expit, logsumexp

from tagprop.compiled import Array, Ids, Vectors
from tagprop.model.blending.names import unit
from tagprop.model.regions import Regions, highest, of_best_picture, rotated

_SHARPNESS = 2  # The inverse temperature of soft maxima over matches, about as in SigLIP's training.
_CLEAR_MATCH, _MIN_FRACTION = 2.5, 1e-3
_MIN_SPREAD = 0.3  # The matches of a handful of images, or of copies of one, would hardly vary.
# An encoder reads these as a caption with no content, which fits any photo better than most words do. It
# reads codes, first names and words such as "favourite" in the same way.
NONSENSE = ("vrkx", "plomf", "R-52", "jjq", "snerb", "7hd", "yeblo", "wz9")
_USUAL_VAGUENESS = 0.25  # Hardly an everyday word is more like nonsense than this.
_REGION_REFERENCE_STEP = 3  # Regions are many, so they are set beside fewer words.
_TINY = 1e-7


class Constants(NamedTuple):
    """The weights of the two lists of `Features`."""

    shown: tuple[float, ...]
    unrivalled: tuple[float, ...]


# From `python -m benchmarks name-constants`.
CONSTANTS = Constants((3.11, 1.86, -0.55, 0.37, 2.14, -1.04, 0.29, 0.32, -8.28), (2.2, -3.01, -2.36))
CONSTANTS_WITH_REGIONS = Constants(
    (-0.01, 1.14, -0.64, 0.45, 2.69, -1.09, 0.03, 0.26, -6.49, 0.76, 0.67, 0.26), (2.15, -2.58, -2.7)
)


class Features(NamedTuple):
    """The inputs of two logistic models, whose probabilities multiply. All broadcast to images × names."""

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

    def __init__(
        self,
        vectors: Vectors,
        regions: Regions | None,
        nearest: sparse.csr_array,
        texts: Vectors,
        references: Vectors,
    ) -> None:
        """`vectors`, `texts` and `references` hold unit vectors: of the images, of the names, and of the
        everyday words followed by `NONSENSE`. `nearest` weighs each image's nearest: images × images."""
        references, nonsense = np.split(references, [-len(NONSENSE)])
        cosines = vectors @ references.T
        mean, spread = cosines.mean(axis=1, keepdims=True), cosines.std(axis=1, keepdims=True) + _TINY
        reference_matches = (cosines - mean) / spread
        self._matches, self._nearest = (vectors @ texts.T - mean) / spread, nearest
        self._best_listed = _soft_maximum(self._matches)
        self._best = _soft_maximum(np.hstack([self._best_listed, _soft_maximum(reference_matches)]))
        # A list that describes the images better than everyday words do is a specialist's, in which similar
        # names exclude each other. In an everyday list, sea and water go together. Far ahead of the everyday
        # words, a list holds kinds of one thing, and all of its names compete.
        lead = np.mean(self._matches.max(axis=1) - reference_matches.max(axis=1))
        self._rivalries = expit(2 * lead), expit(3 * (lead - 1))
        # A name is *typical* if it lies near the everyday words, and *vague* if it reads like nonsense.
        centre = references.mean(axis=0)
        self._directions, typical = unit(texts - centre), references @ centre
        self._typicality = (texts @ centre - typical.mean()) / (typical.std() + _TINY)
        like_nonsense = self._directions @ unit(nonsense.mean(axis=0) - centre)
        self._vagueness = np.maximum(like_nonsense - _USUAL_VAGUENESS, 0)
        self._strengths = np.exp(_SHARPNESS * (self._matches - self._best_listed))
        self._of_regions = regions and _region_matches(regions, texts, references)

    def probabilities(self, name_ids: Ids) -> Array:
        """Give the probability that each of some names is right: images × names."""
        return self.features(name_ids).probabilities(
            CONSTANTS if self._of_regions is None else CONSTANTS_WITH_REGIONS
        )

    def best_anywhere(self) -> Array:
        """Images × names: the match of the whole image or of its best region, whichever is better."""
        return self._matches if self._of_regions is None else np.maximum(self._matches, self._of_regions)

    def features(self, name_ids: Ids) -> Features:
        """Compute the inputs of the two logistic models, for some of the names."""
        own, one = self._matches[:, name_ids], np.ones(())
        nearby = np.where(np.diff(self._nearest.indptr)[:, None] > 0, self._nearest @ own, own)
        matches = (own + nearby) / 2
        # These four tell a word that is absent from one that is rare, and from one that is on most images.
        spread = np.log(np.maximum(matches.std(axis=0), _MIN_SPREAD))
        peak = np.average(matches, axis=0, weights=np.exp(_SHARPNESS * (matches - matches.max(axis=0))))
        fraction = np.log(expit(_SHARPNESS * (own - _CLEAR_MATCH)).mean(axis=0) + _MIN_FRACTION)
        skew = np.arcsinh(np.mean(((own - own.mean(axis=0)) / (own.std(axis=0) + _TINY)) ** 3, axis=0))
        shown = [one, matches, self._best, self._typicality[name_ids], spread, peak, fraction, skew]
        shown.append(self._vagueness[name_ids])
        if self._of_regions is not None:
            of_regions = self._of_regions[:, name_ids]
            shown += [of_regions, of_regions.mean(axis=0), np.maximum(of_regions - _CLEAR_MATCH, 0)]

        is_other = np.arange(len(self._directions))[:, None] != name_ids
        similarities = np.maximum(self._directions @ self._directions[name_ids].T, 0) ** 2
        own_strengths = self._strengths[:, name_ids] + np.finfo(np.float32).tiny
        rivals = (self._strengths @ (similarities * is_other), self._strengths @ is_other.astype(np.float32))
        # How far a name falls short of the best of the similar names, and of the best of all names.
        deficits = [(np.log(own_strengths + rival) - np.log(own_strengths)) / _SHARPNESS for rival in rivals]
        return Features(shown, [one, *map(np.multiply, self._rivalries, deficits)])


def _region_matches(regions: Regions, texts: Vectors, references: Vectors) -> Array:
    """Images × names: the match of each image's best region, among the everyday words on that region."""
    of_texts, of_references = rotated(texts).T, rotated(references[::_REGION_REFERENCE_STEP]).T
    best, frames = [np.empty((0, len(texts)), np.float32)], regions.by_frame()
    for vectors, starts in frames.in_passes():
        usual = vectors @ of_references
        mean, spread = usual.mean(axis=1, keepdims=True), usual.std(axis=1, keepdims=True) + _TINY
        best.append(highest((vectors @ of_texts - mean) / spread, starts))
    return of_best_picture(np.concatenate(best), np.searchsorted(frames.starts, regions.starts[:-1]))


def _soft_maximum(matches: Array) -> Array:
    return logsumexp(_SHARPNESS * matches, axis=1, keepdims=True) / _SHARPNESS
