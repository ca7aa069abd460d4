"""Moving logits towards known labels: all tags together, and each tag as far as its own labels go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.logistic import Observations, fit_logistic

_MIN_SLOPE = 0.1  # Unlucky labels must not turn the order round.


class Spreads(NamedTuple):
    """Of the priors: how far an adjustment may be expected to go."""

    shift: float
    slope: float
    tag_shift: Any  # One number, or one for each tag.


@dataclass(frozen=True)
class Adjustment:
    """logit → slope × logit + shift + the tag's own shift. The default changes nothing."""

    shift: float = 0.0
    slope: float = 1.0
    tag_shifts: Mapping[int, float] = field(default_factory=dict)

    @classmethod
    def fit(
        cls,
        logits: Array,
        tag_ids: Array,
        labels: Array,
        spreads: Spreads,
        offsets: Any = 0.0,
        weights: Any = 1.0,
    ) -> Self:
        """The arrays have an entry for each labelled pair. `offsets` count in the fit alone."""
        if not len(logits):
            return cls()
        distinct, columns = np.unique(tag_ids, return_inverse=True)
        ones = np.ones(len(logits))
        by_tag = sparse.csr_array((ones, (np.arange(len(logits)), columns)))
        shared = sparse.csr_array(np.stack([spreads.shift * ones, spreads.slope * logits], axis=1))
        of_tags = spreads.tag_shift[distinct] if np.ndim(spreads.tag_shift) else spreads.tag_shift
        # The inputs are scaled in the place of the prior, so that a spread may be 0.
        inputs = sparse.hstack([shared, by_tag.multiply(of_tags)], "csr")
        shift, slope, *tag_shifts = fit_logistic(
            Observations(inputs, labels, logits + offsets, weights), 0, 1
        ).coefficients.tolist()
        return cls(
            spreads.shift * shift,
            max(1 + spreads.slope * slope, _MIN_SLOPE),
            dict(zip(distinct.tolist(), np.multiply(of_tags, tag_shifts).tolist(), strict=True)),
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        tag_shifts = {int(tag_id): shift for tag_id, shift in stored["tag_shifts"].items()}
        return cls(stored["shift"], stored["slope"], tag_shifts)

    def apply(self, logits: Array, tag_ids: Any) -> Array:
        """The two broadcast together."""
        return self.slope * logits + (self.shift + self._by_tag[np.minimum(tag_ids, len(self._by_tag) - 1)])

    @cached_property
    def _by_tag(self) -> Array:
        """The last entry, 0, is that of all later tags."""
        shifts = np.zeros(max(self.tag_shifts, default=-1) + 2)
        shifts[list(self.tag_shifts)] = list(self.tag_shifts.values())
        return shifts
