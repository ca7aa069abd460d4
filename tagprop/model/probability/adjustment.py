"""Recalibrating logits on known labels: a shift and a slope for all tags, and smaller ones for each tag."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids
from tagprop.model.probability.logistic import Observations, fit_logistic

_MIN_SLOPE = 0.1  # Unlucky labels must not turn the order round.


class Spreads(NamedTuple):
    """The standard deviations of the priors on an `Adjustment`'s fields. 0 keeps a field fixed."""

    shift: float
    slope: float
    tag_shift: Any  # One number, or one for each tag.
    tag_slope: float = 0.0
    upper_slope: float = 0.0


@dataclass(frozen=True)
class Adjustment:
    """logit → slope × logit + shift. A tag may add its own to both. The default changes nothing."""

    shift: float = 0.0
    slope: float = 1.0
    tag_shifts: Mapping[int, float] = field(default_factory=dict)
    tag_slopes: Mapping[int, float] = field(default_factory=dict)
    upper_slope: float = 0.0  # Added to the slope of positive logits, whose errors may differ.

    @classmethod
    def fit(
        cls,
        logits: Array,
        tag_ids: Ids,
        labels: Array,
        spreads: Spreads,
        offsets: Any = 0.0,
        weights: Any = 1.0,
    ) -> Self:
        """Fit on arrays with an entry for each labelled (image, tag) pair. Only the fit adds `offsets`."""
        if not len(logits):
            return cls()
        distinct, columns = np.unique(tag_ids, return_inverse=True)
        ones = np.ones(len(logits))
        one_hot = sparse.csr_array((ones, (np.arange(len(logits)), columns)))
        tag_spreads = spreads.tag_shift[distinct] if np.ndim(spreads.tag_shift) else spreads.tag_shift
        # Scaling an input by its spread, under a prior of 1, allows a spread of 0.
        shared = spreads.shift * ones, spreads.slope * logits, spreads.upper_slope * np.maximum(logits, 0)
        inputs = [sparse.csr_array(np.stack(shared, axis=1)), one_hot.multiply(tag_spreads)]
        if spreads.tag_slope:
            inputs.append(one_hot.multiply(spreads.tag_slope * logits[:, None]))
        observations = Observations(sparse.hstack(inputs, "csr"), labels, logits + offsets, weights)
        shift, slope, upper_slope, *per_tag = fit_logistic(observations, 0, 1).coefficients.tolist()
        tag_shifts, tag_slopes = np.split(per_tag, [len(distinct)])
        return cls(
            spreads.shift * shift,
            max(1 + spreads.slope * slope, _MIN_SLOPE),
            dict(zip(distinct.tolist(), np.multiply(tag_spreads, tag_shifts).tolist(), strict=True)),
            dict(zip(distinct.tolist(), (spreads.tag_slope * tag_slopes).tolist(), strict=False)),
            spreads.upper_slope * upper_slope,
        )

    def apply(self, logits: Array, tag_ids: Any) -> Array:
        """Adjust logits. `logits` and `tag_ids` broadcast together."""
        shifts, slopes = (values[np.minimum(tag_ids, len(values) - 1)] for values in self._by_tag)
        if self.upper_slope:
            slopes = np.maximum(slopes + self.upper_slope * (logits > 0), _MIN_SLOPE)
        return slopes * logits + shifts

    @cached_property
    def _by_tag(self) -> tuple[Array, Array]:
        """Each tag's total shift and slope. The last entry of each array serves all later tag ids."""
        slopes = np.maximum(self.slope + _as_array(self.tag_slopes), _MIN_SLOPE)
        return self.shift + _as_array(self.tag_shifts), slopes


def _as_array(by_tag: Mapping[int, float]) -> Array:
    """Lay values out by tag id, with a final 0 for the later tags."""
    values = np.zeros(max(by_tag, default=-1) + 2)
    values[list(by_tag)] = list(by_tag.values())
    return values
