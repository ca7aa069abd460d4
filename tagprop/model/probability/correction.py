"""How the owner's answers correct a run's logits. The spreads were chosen on training images."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tagprop.compiled import Array
from tagprop.model.probability.adjustment import Adjustment, Spreads

_SHIFT_SPREAD, _SLOPE_SPREAD, _UPPER_SLOPE_SPREAD = 0.55, 0.2, 0.6
# A tag that a fully tagged image lacks is right far less often than the model thinks.
_MISSING_SHIFT_SPREAD, _UNEXPECTED_SHIFT_SPREAD = 1.0, 3.0
_HALVING_CHECKS = 150  # With this many checks on tagged images, those on others move everything half as far.
_MIN_TAG_SPREAD, _SETTLING_EXAMPLES = 0.4, 10
_ANSWER_WEIGHT = 0.5


class Logits(NamedTuple):
    """Of some pairs of an image and a tag, before any check."""

    given: Array  # That the owner would give the tag.
    missing: Array  # That the tag is right, on a tagged image that was not given it.
    in_new_event: Array  # What is added where no image of the event is tagged. Elsewhere it is 0.


class Checked(NamedTuple):
    """Answered checks. Each array has an entry for each."""

    logits: Logits
    tag_ids: Array
    is_lacking: Array  # Whether the image has other tags from the owner.
    is_right: Array

    def only(self, chosen: Array) -> "Checked":
        logits = Logits(*(values[chosen] for values in self.logits))
        return Checked(logits, self.tag_ids[chosen], self.is_lacking[chosen], self.is_right[chosen])


@dataclass(frozen=True)
class Correction:
    """Checks on tagged images tell how often a tag that was not given is right all the same.

    Where tags are incomplete, an untagged image's tag is right if it would be given, or else by that chance.
    """

    are_incomplete: bool
    of_tagged: Adjustment = field(default_factory=Adjustment)
    of_untagged: Adjustment = field(default_factory=Adjustment)

    @classmethod
    def fit(cls, checked: Checked, are_incomplete: bool, n_examples: Array) -> Self:
        """Checks are drawn by their probabilities alone, so the fit needs no weights."""
        tagged, untagged = checked.only(checked.is_lacking), checked.only(~checked.is_lacking)
        shift = _MISSING_SHIFT_SPREAD if are_incomplete else _UNEXPECTED_SHIFT_SPREAD
        of_tagged = Adjustment.fit(
            tagged.logits.missing, tagged.tag_ids, tagged.is_right, Spreads(shift, _SLOPE_SPREAD, 1.0)
        )
        so_far = cls(are_incomplete, of_tagged).apply(untagged.logits, untagged.tag_ids, untagged.is_lacking)
        doubt = 1 / (1 + are_incomplete * len(tagged.tag_ids) / _HALVING_CHECKS)
        # Where nearly all images are tagged, the few others are odd ones, and say little of the surest tags.
        fraction = len(untagged.tag_ids) / max(len(checked.tag_ids), 1)
        spreads = Spreads(
            doubt * _SHIFT_SPREAD,
            doubt * _SLOPE_SPREAD,
            tag_spreads(n_examples),
            upper_slope=fraction * _UPPER_SLOPE_SPREAD,
        )
        return cls(
            are_incomplete, of_tagged, Adjustment.fit(so_far, untagged.tag_ids, untagged.is_right, spreads)
        )

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> Self:
        return cls(
            stored["are_incomplete"],
            *(Adjustment.from_json(stored[kind]) for kind in ("of_tagged", "of_untagged")),
        )

    def apply(self, logits: Logits, tag_ids: Any, is_lacking: Array) -> Array:
        """The logit that each tag is right. The arguments broadcast together."""
        right, missing = logits.given, self.of_tagged.apply(logits.missing, tag_ids)
        if self.are_incomplete:
            right = np.logaddexp(right, missing + np.logaddexp(0, right))
        return np.where(is_lacking, missing, self.of_untagged.apply(right + logits.in_new_event, tag_ids))


def tag_spreads(n_examples: Array) -> Array:
    """How far answers may shift each tag. Its examples have settled that in part."""
    return np.maximum((1 + n_examples / _SETTLING_EXAMPLES) ** -0.5, _MIN_TAG_SPREAD)


def answer_weights(holds: Array) -> Array:
    """For one tag's answers that the owner chose to give, as opposed to checks.

    An owner may accept only what is right and pass over the rest, or delete only what is wrong. So each kind
    of answer counts only as far as the other kind matches it, and one more.
    """
    n_accepted, n_rejected = np.count_nonzero(holds), np.count_nonzero(~holds)
    own, other = np.where(holds, n_accepted, n_rejected), np.where(holds, n_rejected, n_accepted)
    return _ANSWER_WEIGHT * np.minimum(1, (other + 1) / own)
