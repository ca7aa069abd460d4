"""The paper's 15 descriptors, in three families. The descriptors of a family are computed together."""

from collections.abc import Mapping
from typing import Literal, NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.descriptors import colour, gist, visual_words

VISUAL_WORDS = "words"  # The family that needs codebooks.


class Kind(NamedTuple):
    family: str
    length: int
    distance: str
    histogram: Literal["counts", "roots"] | None  # As in `neighbours.metric.Metric`.


KINDS = {
    "gist": Kind("gist", gist.LENGTH, "l2", None),
    **{name: Kind("colour", length, "l1", "roots") for name, length in colour.LENGTHS.items()},
    **{name: Kind(VISUAL_WORDS, length, "chi2", "counts") for name, length in visual_words.LENGTHS.items()},
}
# Raise a family's version with any change to its numbers, so that stores describe their images again.
VERSIONS = {"gist": 1, "colour": 1, VISUAL_WORDS: 1}


def describe(family: str, rgb: Array, codebooks: Mapping[str, Array]) -> dict[str, Array]:
    """Compute one image's vector for each descriptor of a family."""
    if family == "gist":
        return {"gist": gist.gist(rgb)}
    if family == "colour":
        return colour.colour_histograms(rgb)
    return visual_words.word_histograms(rgb, codebooks)


def storage_type(family: str, working_size: int) -> np.dtype:
    """Choose a family's number type. A bin must be able to count every pixel, as in a flat image."""
    return np.dtype(np.float32) if family == "gist" else np.min_scalar_type(max(working_size**2, 256))
