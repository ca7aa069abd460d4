"""The images that wait for a review of one tag."""

from collections.abc import Sequence
from typing import Literal

import numpy as np

from tagprop.compiled import Array
from tagprop.query.standing import Standing
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.


def queues(standing: Standing, tag_id: int, kinds: Sequence[Queue]) -> list[tuple[Array, Array]]:
    """For each kind, the undecided rows, most urgent first, and their probabilities."""
    stored, waiting = (
        standing.head.snapshot[Votes],
        {kind: _waiting(standing, tag_id, kind) for kind in kinds},
    )
    in_lesson = np.zeros(stored.bands.rows, bool)
    if lesson := standing.lesson(tag_id):
        in_lesson[lesson.rows] = True
    found: dict[Queue, list[tuple[Array, Array]]] = {kind: [] for kind in kinds}
    for rows in map(stored.stretches.rows_of, range(len(stored.stretches))):
        [votes] = stored.at(np.array([tag_id]), rows)
        for kind, parts in found.items():
            is_given = kind == "wrong"
            chosen = np.flatnonzero(waiting[kind][rows] & ((votes > 0) | in_lesson[rows] | is_given))
            chances = standing.chances(votes[chosen], rows[chosen], tag_id, is_given)
            is_queued = (chances >= LEAST_QUEUED) | is_given
            parts.append((rows[chosen[is_queued]], chances[is_queued]))
    return [_in_order(kind, found[kind]) for kind in kinds]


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
