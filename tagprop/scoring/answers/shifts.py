"""Each tag's shift from the answers that neither a lesson nor the fit of the checks has used."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from tagprop.compiled import Array
from tagprop.model.probability.adjustment import Adjustment, Spreads
from tagprop.model.probability.correction import answer_weights, tag_spreads
from tagprop.scoring.answers.classifiers import Subject
from tagprop.store.artifacts.rows import Check

# Past this, a tag's answers would hardly shift it, and only have every proposal written again.
_MAX_EXAMPLES_AN_ANSWER = 20


class Answer(NamedTuple):
    row: int
    tag_id: int
    holds: bool
    weight: float


def checks_as_answers(checks: Sequence[Check], tag_id: int) -> list[Answer]:
    """Of a taught tag, whose lesson leaves them out."""
    return [Answer(check.row, tag_id, bool(check.right), 1.0) for check in checks if check.tag_id == tag_id]


def early_answers(subject: Subject, tag_id: int) -> list[Answer]:
    """Of a tag that has too few for a lesson."""
    rows = [*subject.accepted, *subject.rejected]
    if len(rows) * _MAX_EXAMPLES_AN_ANSWER < subject.n_examples:
        return []
    holds = np.arange(len(rows)) < len(subject.accepted)
    return [
        Answer(row, tag_id, *rest)
        for row, *rest in zip(rows, holds.tolist(), answer_weights(holds).tolist(), strict=True)
    ]


class Shifts:
    """A search needs only its own tags' shifts, so each is fitted when it is first asked for."""

    def __init__(
        self,
        answers_of: Callable[[int], list[Answer]],
        logits_of: Callable[[Array, Array], Array],
        n_examples: Array,
    ) -> None:
        """`logits_of` takes rows and tag ids, and gives those pairs' logits without any shift."""
        self._answers_of, self._logits_of, self._spreads = (
            answers_of,
            logits_of,
            Spreads(0, 0, tag_spreads(n_examples)),
        )
        self._fitted: dict[int, float] = {}

    def of_tags(self, tag_ids: Sequence[int]) -> Adjustment:
        new = {tag_id: 0.0 for tag_id in tag_ids if tag_id not in self._fitted}
        if answers := [answer for tag_id in new for answer in self._answers_of(tag_id)]:
            rows, answered_ids, holds, weights = map(np.array, zip(*answers, strict=True))
            logits = self._logits_of(rows, answered_ids)
            new |= Adjustment.fit(logits, answered_ids, holds, self._spreads, weights=weights).tag_shifts
        self._fitted.update(new)
        return Adjustment(tag_shifts={tag_id: self._fitted[tag_id] for tag_id in tag_ids})
