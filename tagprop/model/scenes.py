"""How far a collection's images are scenes of several things, and so how much their regions should count.

In a drawing or a product photo of one thing, the whole image says all, and its best region only adds noise.
"""

import numpy as np

from tagprop.compiled import Vectors
from tagprop.model.regions import Regions, rotated

_SAMPLE_PICTURES = 1024
_CLEAR_MATCH = 4  # The z-score of a region's best word among all the words.
_THINGS_IN_ONE, _THINGS_IN_A_SCENE = 2.3, 3.5  # The mean numbers of words that an image's regions match.
_MIN_WEIGHT = 0.02  # Examples must still say where a tag is.


def scene_weight(regions: Regions, everyday_words: Vectors) -> float:
    """From nearly 0 for images of one thing to 1 for scenes."""
    sample = regions.take(np.arange(0, regions.n_pictures, -(-regions.n_pictures // _SAMPLE_PICTURES)))
    words, n_things = rotated(everyday_words).T, 0
    for vectors, starts in sample.in_passes():
        products = vectors @ words
        is_clear = products.max(axis=1) > products.mean(axis=1) + _CLEAR_MATCH * products.std(axis=1)
        pictures = np.searchsorted(starts, np.arange(len(vectors)), "right")
        n_things += len(set(zip(pictures[is_clear], products.argmax(axis=1)[is_clear], strict=True)))
    return float(
        np.interp(n_things / sample.n_pictures, (_THINGS_IN_ONE, _THINGS_IN_A_SCENE), (_MIN_WEIGHT, 1))
    )
