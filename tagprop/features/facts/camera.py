"""The camera and the lens that took a photo."""

import re
from collections.abc import Sequence
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Mask
from tagprop.features.facts.common_words import is_common
from tagprop.features.facts.protocol import FactKind, Name, one_token_each
from tagprop.store.catalog.facts import folded

_MAX_WORDS = 16
_BRANCHES = ("camera", "cameras", "lens", "lenses", "gear", "equipment", "how", "kamera", "objektiv")


def names_of_gear(written: str) -> set[str]:
    """Each run of consecutive words in a camera's or a lens's name, `folded` and without spaces.

    >>> sorted(names_of_gear("EF 50.0 mm"))
    ['50', '50mm', 'ef', 'ef50', 'ef50mm', 'mm']
    """
    words = folded([re.sub(r"\.0+\b", "", written)])[0].as_py().split()[:_MAX_WORDS]
    return {"".join(words[first:stop]) for stop in range(len(words) + 1) for first in range(stop)}


class GearNames:
    def __init__(self, column: str, names: Sequence[Name]) -> None:
        self._column, self._texts = column, [name.text.replace(" ", "") for name in names]
        is_doubtful = [
            name.means_another_thing(_BRANCHES) or is_common(name.text) or len(name.text) < 3
            for name in names
        ]
        self.priors = np.where(is_doubtful, 0.02, 0.95) * [not text.isdecimal() for text in self._texts]

    def are_sure(self, facts: pa.Table) -> Mask:
        return np.zeros(len(self.priors), bool)

    def matches(self, facts: pa.Table) -> Array:
        values, of_image = np.unique(facts[self._column].fill_null("").to_numpy(), return_inverse=True)
        found = np.zeros((len(values), len(self._texts)), np.int8)
        for row, names in zip(found, map(names_of_gear, values), strict=True):
            if names:
                row[:] = np.where([text in names for text in self._texts], 1, -1)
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
