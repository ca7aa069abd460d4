"""Where a search ends: the rule that says which images match."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.scoring.calibration.probabilities import LIKELY

_MIN_PROBABILITY_OF_A_TERM = 0.25
_CLOSEST_PAIRS, _ALWAYS_ALIKE, _NEVER_ALIKE = 0.02, 0.65, 0.8


class SearchEnd(NamedTuple):
    """The lowest probabilities of an image that matches some terms. A term is a tag or a text."""

    of_each: float
    of_product: float

    def is_reached(self, log_probabilities: Sequence[Array]) -> Array:
        """Whether each image matches. There is one array for each term."""
        has_each = np.min(log_probabilities, axis=0) >= np.log(self.of_each)
        return has_each & (np.sum(log_probabilities, axis=0) >= np.log(self.of_product))


def cutoff_for(n_terms: int) -> SearchEnd:
    """A single term must be probably right, as in an export, and several must be so on their geometric mean.

    A fixed cutoff on the product would empty most searches for several tags. The floor for each term keeps
    many certain tags from carrying an absent one. `python -m benchmarks searches` compares such rules.
    """
    return SearchEnd(_MIN_PROBABILITY_OF_A_TERM, LIKELY**n_terms)


def max_distance_of_alike(pair_distances: Array) -> float:
    """How far an image may be from one that it is like, given the distances of a collection's pairs.

    The two must be as near as the closest pairs are. That alone would end too early in a collection of few
    kinds, and would pass chance matches in one with no kinds, so fractions of the usual distance bound it.
    """
    if not len(pair_distances):
        return 0.0
    closest, usual = np.quantile(pair_distances, [_CLOSEST_PAIRS, 0.5])
    return float(np.clip(closest, _ALWAYS_ALIKE * usual, _NEVER_ALIKE * usual))
