"""Moving logits towards known labels: all tags together, and each tag as far as its own labels go."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.probability.logistic import Observations, fit_logistic

_MIN_SLOPE = 0.1  # Unlucky labels must not turn the order round.


class Spreads(NamedTuple):
    """Of the priors: how far an adjustment may be expected to go."""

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
    upper_slope: float = 0.0  # Added to the slope above 0, as the surest tags may be wrong in their own way.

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
        terms = spreads.shift * ones, spreads.slope * logits, spreads.upper_slope * np.maximum(logits, 0)
        shared = sparse.csr_array(np.stack(terms, axis=1))
        of_tags = spreads.tag_shift[distinct] if np.ndim(spreads.tag_shift) else spreads.tag_shift
        # The inputs are scaled in the place of the prior, so that a spread may be 0.
        slopes = [by_tag.multiply(spreads.tag_slope * logits[:, None])] if spreads.tag_slope else []
        inputs = sparse.hstack([shared, by_tag.multiply(of_tags), *slopes], "csr")
        shift, slope, upper_slope, *by_tags = fit_logistic(
            Observations(inputs, labels, logits + offsets, weights), 0, 1
        ).coefficients.tolist()
        tag_shifts, tag_slopes = np.split(by_tags, [len(distinct)])
        return cls(
            spreads.shift * shift,
            max(1 + spreads.slope * slope, _MIN_SLOPE),
            dict(zip(distinct.tolist(), np.multiply(of_tags, tag_shifts).tolist(), strict=True)),
            dict(zip(distinct.tolist(), (spreads.tag_slope * tag_slopes).tolist(), strict=False)),
            spreads.upper_slope * upper_slope,
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        tag_shifts, tag_slopes = (
            {int(tag_id): value for tag_id, value in stored[name].items()}
            for name in ("tag_shifts", "tag_slopes")
        )
        return cls(stored["shift"], stored["slope"], tag_shifts, tag_slopes, stored["upper_slope"])

    def apply(self, logits: Array, tag_ids: Any) -> Array:
        """The two broadcast together."""
        shifts, slopes = (values[np.minimum(tag_ids, len(values) - 1)] for values in self._by_tag)
        if self.upper_slope:
            slopes = np.maximum(slopes + self.upper_slope * (logits > 0), _MIN_SLOPE)
        return slopes * logits + shifts

    @cached_property
    def _by_tag(self) -> tuple[Array, Array]:
        """The whole shifts and slopes. The last entry of each is that of all later tags."""
        slopes = np.maximum(self.slope + _as_array(self.tag_slopes), _MIN_SLOPE)
        return self.shift + _as_array(self.tag_shifts), slopes


def _as_array(by_tag: Mapping[int, float]) -> Array:
    """It ends with a 0."""
    values = np.zeros(max(by_tag, default=-1) + 2)
    values[list(by_tag)] = list(by_tag.values())
    return values
