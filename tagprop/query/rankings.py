"""Images in order: for a search, and for the review of one tag."""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.standing import Standing
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.
_LIKELY, _SHARE_OF_BEST = 0.25, 1 / 3
_OF_A_COPY = -1e-6  # The logarithm of a score that comes just after the owner's own tags.
_TINY = 1e-12
_SPARSITY = 10  # A branch's tags are read in groups, as if one row in this many had a vote for each.


class Matches(NamedTuple):
    """How each row of the catalog matches one branch, by its best tag."""

    opinions: Array  # The logarithm of the model's score.
    scores: Array  # The same, after the owner's tags and decisions.
    given: Array
    tag_ids: Array
    votes: Array


def matches(standing: Standing, branch: Branch, by_probability: bool) -> Matches:
    best = reduce(_better, _of_tags(standing, np.array(branch.tag_ids), by_probability))
    if branch.own_id is not None:
        best.scores[standing.reviewed.rejected_rows(branch.own_id)] = -np.inf
    return best


def _of_tags(standing: Standing, tag_ids: Array, by_probability: bool) -> Iterator[Matches]:
    n_rows, probabilities = len(standing.catalog.ids), standing.probabilities
    copies = np.flatnonzero(probabilities.originals >= 0)
    for group in dense.slabs(tag_ids, n_rows // _SPARSITY):
        stored = standing.head.snapshot[Votes].columns(group)
        for column, tag_id in enumerate(group.tolist()):
            entries = slice(*stored.indptr[column : column + 2])
            voted, votes = stored.indices[entries], np.zeros(n_rows, np.float32)
            votes[voted] = stored.data[entries]
            # A lesson has only probabilities, which must compare with those of the rows that it leaves.
            if by_probability or tag_id >= standing.n_modelled or standing.is_taught(tag_id):
                lesson = standing.lesson(tag_id)
                rows, opinions = (
                    np.union1d(voted, lesson.rows) if lesson else voted,
                    np.full(n_rows, np.log(_TINY)),
                )
                opinions[rows] = np.log(
                    np.clip(standing.chances(votes[rows], rows, tag_id), _TINY, np.exp(_OF_A_COPY))
                )
            else:
                opinions = np.full(n_rows, log_sigmoid(standing.head.logits(np.zeros(()), tag_id))[0])
                opinions[voted] = log_sigmoid(standing.head.logits(votes[voted], tag_id))[0]
            scores, given = opinions.copy(), _given(standing, tag_id)
            if len(copies) and tag_id < standing.n_modelled and not by_probability:
                copied = copies[probabilities.are_copied(probabilities.originals[copies], tag_id)]
                scores[copied] = np.maximum(scores[copied], _OF_A_COPY)
            scores[given] = 0
            scores[standing.reviewed.rejected_rows(tag_id)] = -np.inf
            yield Matches(
                opinions, scores, given, np.broadcast_to(standing.merged.get(tag_id, tag_id), n_rows), votes
            )


def best_rows(scores: Array, opinions: Array, top: int) -> Array:
    """Among equals, such as the images that have every tag from the owner, `opinions` decide."""
    rows = _at_the_top(np.flatnonzero(np.isfinite(scores)), scores, top)
    tied = scores[rows] == scores[rows].min(initial=0)
    rows = np.concatenate([rows[~tied], _at_the_top(rows[tied], opinions, top)])
    return rows[np.lexsort((-opinions[rows], -scores[rows]))[:top]]


def least_likely(chances: Array) -> float:
    """Where a list of proposals sensibly ends. It follows the best, as all may be guesses or lower bounds."""
    return float(np.clip(_SHARE_OF_BEST * chances.max(initial=0), LEAST_QUEUED, _LIKELY))


def queues(standing: Standing, tag_id: int, kinds: Sequence[Queue]) -> Iterator[tuple[Array, Array]]:
    """For each kind, the undecided rows, most urgent first, and their probabilities."""
    catalog, reviewed, lesson = standing.catalog, standing.reviewed, standing.lesson(tag_id)
    votes, decided = (
        standing.head.snapshot[Votes].columns([tag_id]).toarray()[:, 0],
        reviewed.decided_rows(tag_id),
    )
    tag_ids = standing.members(tag_id)
    given, is_scored = np.logical_or.reduce([_given(standing, other) for other in tag_ids]), votes > 0
    if lesson:
        is_scored[lesson.rows] = True
    for kind in kinds:
        if kind == "wrong":
            waiting = given.copy()
        else:
            waiting = is_scored & ~given & ~reviewed.done & (catalog.training == (kind == "missing"))
        waiting[decided] = False
        rows = np.flatnonzero(waiting)
        if kind == "proposals" and tag_id < standing.n_modelled:  # A test image may have the tag already.
            rows = rows[~catalog.given[rows][:, [tag_id]].toarray()[:, 0]]
        chances = standing.chances(votes[rows], rows, tag_id, is_given=kind == "wrong")
        if kind == "wrong":
            order = np.argsort(chances, kind="stable")
        else:
            order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= LEAST_QUEUED)]
        yield rows[order], chances[order]


def _given(standing: Standing, tag_id: int) -> Array:
    given = np.zeros(len(standing.catalog.ids), bool)
    if tag_id < standing.n_modelled:
        given[standing.catalog.rows_given(tag_id)] = True
    given[standing.reviewed.accepted_rows(tag_id)] = True
    return given


def _better(first: Matches, second: Matches) -> Matches:
    is_tied = first.scores == second.scores
    stays = np.where(is_tied, first.opinions >= second.opinions, first.scores > second.scores)
    return Matches(*(np.where(stays, *pair) for pair in zip(first, second, strict=True)))


def _at_the_top(rows: Array, values: Array, top: int) -> Array:
    """The `top` rows with the highest values, and any that tie with the last of them."""
    if len(rows) <= top:
        return rows
    row_values = values[rows]
    # Most rows share the score of no vote, and so many ties make a partition slow.
    above = np.flatnonzero(row_values > row_values.min())
    if len(above) < top:
        return rows
    return rows[above[row_values[above] >= np.partition(row_values[above], -top)[-top]]]
