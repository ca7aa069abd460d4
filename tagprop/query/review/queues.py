"""The images that wait for a review of one tag."""

from collections.abc import Sequence
from functools import reduce
from typing import Literal

import numpy as np

from tagprop.compiled import Array
from tagprop.query.search.upper_bounds import max_chances, rows_in
from tagprop.scoring.scorer import Scorer
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
MIN_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.
_USUAL_END, _FRACTION_OF_BEST = 0.25, 1 / 3


def queues(scorer: Scorer, tag_id: int, kinds: Sequence[Queue]) -> list[tuple[Array, Array]]:
    """For each kind, the undecided rows, most urgent first, and their probabilities."""
    stored, classifier = scorer.head.snapshot[Votes], scorer.classifier(tag_id)
    waiting = _waiting(scorer, tag_id, kinds)
    parts: dict[Queue, list[tuple[Array, Array]]] = {kind: [] for kind in kinds}
    is_worth_reading = max_chances(scorer, tag_id) >= MIN_QUEUED
    if "wrong" in waiting:  # These are queued whatever their votes.
        is_worth_reading[stored.strips.of(np.flatnonzero(waiting["wrong"]))] = True
    for rows in rows_in(stored, is_worth_reading, reduce(np.logical_or, waiting.values())):
        [votes] = stored.at(np.array([tag_id]), rows)
        is_scored = votes > 0
        if classifier:
            is_scored[shared_positions(rows, classifier.rows)[0]] = True
        for kind, is_waiting in waiting.items():
            is_given = kind == "wrong"
            chosen = is_waiting[rows] & (is_scored | is_given)
            chances = scorer.of_pairs(votes[chosen], rows[chosen], tag_id)
            is_queued = (chances >= MIN_QUEUED) | is_given
            parts[kind].append((rows[chosen][is_queued], chances[is_queued]))
    return [_in_order(kind, parts[kind]) for kind in kinds]


def least_likely(chances: Array) -> float:
    """Where the page ends a queue. It follows the best proposal, so that a weak tag has some to review."""
    return float(np.clip(_FRACTION_OF_BEST * chances.max(initial=0), MIN_QUEUED, _USUAL_END))


def _waiting(scorer: Scorer, tag_id: int, kinds: Sequence[Queue]) -> dict[Queue, Array]:
    """Whether each row may be in each queue, whatever its vote."""
    catalog, reviewed = scorer.catalog, scorer.reviewed
    given = np.zeros(len(catalog.ids), bool)
    for member in scorer.members(tag_id):
        given[np.concatenate(scorer.rows_given(member))] = True
    lacking, decided = ~given & ~reviewed.done, reviewed.decided_rows(tag_id)
    given[decided] = lacking[decided] = False
    if tag_id < scorer.n_modelled and len(tests := np.flatnonzero(catalog.test)):
        lacking[tests[catalog.given[tests][:, [tag_id]].nonzero()[0]]] = False  # They have the tag already.
    return {
        kind: given if kind == "wrong" else lacking & (catalog.training == (kind == "missing"))
        for kind in kinds
    }


def _in_order(kind: Queue, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, chances = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(chances if kind == "wrong" else -chances, kind="stable")
    return rows[order], chances[order]
