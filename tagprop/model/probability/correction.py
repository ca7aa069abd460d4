"""How the owner's answers correct a run's logits. The priors' spreads were chosen on training images."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import numpy as np

from tagprop.compiled import Array, Ids, Mask
from tagprop.model.probability.adjustment import Adjustment, Spreads

_SHIFT_SPREAD, _SLOPE_SPREAD, _UPPER_SLOPE_SPREAD = 0.55, 0.2, 0.6
# A tag that a fully tagged image lacks is right far less often than the model thinks.
_MISSING_SHIFT_SPREAD, _UNEXPECTED_SHIFT_SPREAD = 1.0, 3.0
_HALVING_CHECKS = 150  # With this many checks on tagged images, those on others move everything half as far.
_MIN_TAG_SPREAD, _SETTLING_EXAMPLES = 0.4, 10
_ANSWER_WEIGHT = 0.5


class Logits(NamedTuple):
    """The uncorrected logits of some (image, tag) pairs."""

    given: Array  # The logit that the owner would give the tag.
    missing: Array  # The logit that the tag is right, on a tagged image that was not given it.
    in_new_event: Array  # The shift for an image whose event has no tagged image, and 0 for other images.


class Checked(NamedTuple):
    """Answered checks. Each array has an entry for each check."""

    logits: Logits
    tag_ids: Ids
    is_lacking: Mask  # Whether the owner tagged the image, and left this tag out.
    is_right: Mask

    def only(self, chosen: Mask) -> "Checked":
        logits = Logits(*(values[chosen] for values in self.logits))
        return Checked(logits, self.tag_ids[chosen], self.is_lacking[chosen], self.is_right[chosen])


@dataclass(frozen=True)
class Correction:
    """Two adjustments of the logits, fitted on checks: one for tagged images, and one for untagged images.

    Where tags are incomplete, an untagged image's tag is right if the owner would give it, or would miss it.
    """

    are_incomplete: bool
    of_tagged: Adjustment = field(default_factory=Adjustment)
    of_untagged: Adjustment = field(default_factory=Adjustment)

    @classmethod
    def fit(cls, checked: Checked, are_incomplete: bool, n_examples: Array) -> Self:
        """Fit both adjustments. Checks are drawn by their probabilities alone, so they need no weights."""
        tagged, untagged = checked.only(checked.is_lacking), checked.only(~checked.is_lacking)
        shift_spread = _MISSING_SHIFT_SPREAD if are_incomplete else _UNEXPECTED_SHIFT_SPREAD
        spreads = Spreads(shift_spread, _SLOPE_SPREAD, tag_shift=1.0)
        of_tagged = Adjustment.fit(tagged.logits.missing, tagged.tag_ids, tagged.is_right, spreads)
        so_far = cls(are_incomplete, of_tagged).apply(untagged.logits, untagged.tag_ids, untagged.is_lacking)
        uncertainty = 1 / (1 + are_incomplete * len(tagged.tag_ids) / _HALVING_CHECKS)
        # Where nearly all images are tagged, the few others are odd ones, and say little of the surest tags.
        fraction = len(untagged.tag_ids) / max(len(checked.tag_ids), 1)
        spreads = Spreads(
            uncertainty * _SHIFT_SPREAD,
            uncertainty * _SLOPE_SPREAD,
            tag_spreads(n_examples),
            upper_slope=fraction * _UPPER_SLOPE_SPREAD,
        )
        of_untagged = Adjustment.fit(so_far, untagged.tag_ids, untagged.is_right, spreads)
        return cls(are_incomplete, of_tagged, of_untagged)

    def apply(self, logits: Logits, tag_ids: Any, is_lacking: Mask) -> Array:
        """Give the corrected logit that each tag is right. The arguments broadcast together."""
        right, missing = logits.given, self.of_tagged.apply(logits.missing, tag_ids)
        if self.are_incomplete:
            right = np.logaddexp(right, missing + np.logaddexp(0, right))
        return np.where(is_lacking, missing, self.of_untagged.apply(right + logits.in_new_event, tag_ids))


def tag_spreads(n_examples: Array) -> Array:
    """Give the prior spread of each tag's shift. The more examples a tag has, the less answers move it."""
    return np.maximum((1 + n_examples / _SETTLING_EXAMPLES) ** -0.5, _MIN_TAG_SPREAD)


def answer_weights(is_accepted: Mask) -> Array:
    """Weigh the answers on one tag that the owner volunteered, as opposed to checks.

    An owner may accept only what is right and pass over the rest, or delete only what is wrong. So each kind
    of answer counts in all no more than the number of the other kind, plus one.
    """
    n_accepted, n_rejected = np.count_nonzero(is_accepted), np.count_nonzero(~is_accepted)
    n_same_kind = np.where(is_accepted, n_accepted, n_rejected)
    return _ANSWER_WEIGHT * np.minimum(1, (len(is_accepted) - n_same_kind + 1) / n_same_kind)
