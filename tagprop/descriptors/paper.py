"""The paper's 15 descriptors, in three families that each share their work."""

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
    histogram: Literal["counts", "roots"] | None


KINDS = {
    "gist": Kind("gist", gist.LENGTH, "l2", None),
    **{name: Kind("colour", length, "l1", "roots") for name, length in colour.LENGTHS.items()},
    **{name: Kind(VISUAL_WORDS, length, "chi2", "counts") for name, length in visual_words.LENGTHS.items()},
}
# Raise a family's version with any change to its numbers, so that stores describe their images again.
VERSIONS = {"gist": 1, "colour": 1, VISUAL_WORDS: 1}


def describe(family: str, rgb: Array, codebooks: Mapping[str, Array]) -> dict[str, Array]:
    if family == "gist":
        return {"gist": gist.gist(rgb)}
    return (
        colour.colour_histograms(rgb) if family == "colour" else visual_words.word_histograms(rgb, codebooks)
    )


def storage_type(family: str, working_size: int) -> np.dtype:
    """A flat image puts every pixel in one bin, and no count exceeds the number of pixels."""
    return np.dtype(np.float32) if family == "gist" else np.min_scalar_type(max(working_size**2, 256))
