"""The camera and the lens that took a photo."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.features.facts.common_words import is_common
from tagprop.features.facts.protocol import FactKind, Name, one_token_each
from tagprop.store.catalog.facts import folded

# A name that begins with one of these means a camera, even where no photo of the collection is from it.
_MAKERS = re.compile(
    r"(canon|nikon|sony|fuji|fujifilm|olympus|panasonic|pentax|leica|ricoh|hasselblad|gopro|iphone|pixel)\b"
)


class GearNames:
    """A name matches some consecutive words of the camera or the lens, with or without their spaces."""

    def __init__(self, column: str, names: Sequence[Name]) -> None:
        self._column, self._texts = column, [name.text.replace(" ", "") for name in names]
        self.are_known = np.array([column == "camera" and bool(_MAKERS.match(name.text)) for name in names])
        is_doubtful = [name.is_described or is_common(name.text) or len(name.text) < 3 for name in names]
        self.priors = np.where(self.are_known | ~np.array(is_doubtful), 0.95, 0.02)
        self.priors[[name.text.isdecimal() for name in names]] = 0

    def matches(self, facts: pa.Table) -> Array:
        written = [re.sub(r"\.0+\b", "", text or "") for text in facts[self._column].to_pylist()]  # 50.0 mm
        values, of_image = np.unique(folded(written).to_pylist(), return_inverse=True)
        found = np.zeros((len(values), len(self._texts)), np.int8)
        for row, words in zip(found, map(str.split, values), strict=True):
            runs = {"".join(words[first:stop]) for stop in range(len(words) + 1) for first in range(stop)}
            if runs:
                row[:] = np.where([text in runs for text in self._texts], 1, -1)
        return found[of_image]


def _kind(column: str, prior: float) -> FactKind:
    return FactKind(
        column,
        column,
        lambda facts: one_token_each(facts[column]),
        lambda _: f"taken with the same {column} as",
        prior,
        recurs=True,
        matcher=partial(GearNames, column),
        matched=f"taken with a {column} named {{}}",
    )


CAMERA, LENS = _kind("camera", 0.02), _kind("lens", 0.01)
