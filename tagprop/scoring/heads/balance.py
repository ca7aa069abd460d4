"""How much a collection's examples count beside its names, as its own tagged images show."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.evaluation.measures import ranking_quality
from tagprop.model.blending.blend import Blend

_JUDGING_TAGS = 256
_MIN_EXAMPLES = 5  # With fewer, a fold would lack too large a fraction of them to judge by.
_MIN_TAGS = 5
_MAX_STEPS = 3
_STANDARD_ERRORS = 1.65  # A step that gains nothing is taken one time in twenty.


class Trial(NamedTuple):
    """Tagged images, whose inputs owe nothing to their own tags."""

    inputs: Array  # Inputs × images × judging tags
    labels: Array  # Images × judging tags

    @classmethod
    def joined(cls, parts: Sequence["Trial"]) -> "Trial":
        return cls(
            np.concatenate([part.inputs for part in parts], axis=1),
            np.vstack([part.labels for part in parts]),
        )


def judging_tags(n_examples: Array) -> Array:
    commonest = np.argsort(-n_examples, kind="stable")[:_JUDGING_TAGS]
    return commonest[n_examples[commonest] >= _MIN_EXAMPLES]


def choose_balance(
    blend_at: Callable[[float], Blend], trial: Trial, tag_ids: Array, usual: float = 1
) -> float:
    """The factor on the examples' weight. It is halved or doubled from `usual` while tags clearly gain."""
    judges = np.flatnonzero(trial.labels.sum(axis=0) >= _MIN_EXAMPLES)
    if len(judges) < _MIN_TAGS:
        return usual

    @cache
    def precisions(balance: float) -> Array:
        scores = np.einsum("ait,at->ti", trial.inputs, blend_at(balance).weights[:, tag_ids])
        return np.array([ranking_quality(scores[judge], trial.labels[:, judge])[0] for judge in judges])

    def gains_clearly(before: float, after: float) -> bool:
        gains = precisions(after) - precisions(before)
        return bool(gains.mean() > _STANDARD_ERRORS * gains.std(ddof=1) / len(gains) ** 0.5)

    balance, step = usual, 2.0 if gains_clearly(usual, 2 * usual) else 0.5
    for _ in range(_MAX_STEPS):
        if not gains_clearly(balance, balance * step):
            break
        balance *= step
    return balance
