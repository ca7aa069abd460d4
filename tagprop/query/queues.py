"""The images that wait for a review of one tag."""

from collections.abc import Iterable, Sequence
from typing import Literal

import numpy as np

from tagprop.compiled import Array
from tagprop.query.ceilings import most_chances, rows_in
from tagprop.query.standing import Standing
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.


def queues(standing: Standing, tag_id: int, kinds: Sequence[Queue]) -> list[tuple[Array, Array]]:
    """For each kind, the undecided rows, most urgent first, and their probabilities."""
    return [_queue(standing, tag_id, kind) for kind in kinds]


def _queue(standing: Standing, tag_id: int, kind: Queue) -> tuple[Array, Array]:
    stored, lesson, is_given = standing.head.snapshot[Votes], standing.lesson(tag_id), kind == "wrong"
    waiting, parts = _waiting(standing, tag_id, kind), []
    if is_given:
        stretches: Iterable[Array] = stored.stretches.group(np.flatnonzero(waiting))
    else:
        stretches = rows_in(stored, most_chances(standing, tag_id) >= LEAST_QUEUED, waiting)
    for rows in stretches:
        [votes] = stored.at(np.array([tag_id]), rows)
        is_scored = (votes > 0) | is_given
        if lesson:
            is_scored[shared_positions(rows, lesson.rows)[0]] = True
        chances = standing.chances(votes[is_scored], rows[is_scored], tag_id, is_given)
        is_queued = (chances >= LEAST_QUEUED) | is_given
        parts.append((rows[is_scored][is_queued], chances[is_queued]))
    return _in_order(kind, parts)


def _waiting(standing: Standing, tag_id: int, kind: Queue) -> Array:
    """Whether each row may be in a queue, whatever its vote."""
    catalog, reviewed = standing.catalog, standing.reviewed
    given = np.zeros(len(catalog.ids), bool)
    for member in standing.members(tag_id):
        given[np.concatenate(standing.rows_given(member))] = True
    waiting = (
        given if kind == "wrong" else ~given & ~reviewed.done & (catalog.training == (kind == "missing"))
    )
    waiting[reviewed.decided_rows(tag_id)] = False
    if kind == "proposals" and tag_id < standing.n_modelled and len(tests := np.flatnonzero(catalog.test)):
        waiting[tests[catalog.given[tests][:, [tag_id]].nonzero()[0]]] = False  # They have the tag already.
    return waiting


def _in_order(kind: Queue, parts: list[tuple[Array, Array]]) -> tuple[Array, Array]:
    rows, chances = map(np.concatenate, zip(*parts, strict=True))
    order = np.argsort(chances if kind == "wrong" else -chances, kind="stable")
    return rows[order], chances[order]
