"""Which images to ask about, so that a tag learns most, and how far the teaching has come."""

from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model.lesson import varied
from tagprop.query.lessons import LEAST_OF_EACH, Lesson
from tagprop.query.scorer import Scorer

MOST_QUESTIONS = 200
_CANDIDATES_A_QUESTION = 3
_LEAST_TO_SETTLE, _LEFT_OUT, _SETTLED_OVERLAP, _LEAST_COMPARED = 36, 4, 0.85, 24


def questions(scorer: Scorer, lesson: Lesson, n_questions: int, passed: Array) -> Array:
    """Positions among the lesson's rows: the least certain, which teach more than the likeliest."""
    catalog = scorer.catalog
    askable = np.flatnonzero(
        _is_open(scorer, lesson) & ~catalog.test[lesson.rows] & ~np.isin(lesson.rows, passed)
    )
    odds, shuffled = lesson.odds[askable], catalog.hash_prefixes[lesson.rows[askable]]
    order = np.lexsort((shuffled, np.abs(odds)))
    if lesson.subject.n_examples + len(lesson.subject.accepted) < LEAST_OF_EACH:
        # A rare tag would get nothing but rejections, so until it has examples every other is a best find.
        both = np.stack([np.lexsort((shuffled, -odds)), order], axis=1).ravel()
        order = both[np.sort(np.unique(both, return_index=True)[1])]
    ranked = askable[order[: _CANDIDATES_A_QUESTION * n_questions]]
    if not len(ranked):
        return ranked
    vectors = lesson.space.vectors(lesson.rows[ranked])
    return ranked[varied(lesson.space.between(vectors, vectors), n_questions)]


def best_finds(scorer: Scorer, lesson: Lesson, n_finds: int) -> Array:
    """Positions among the lesson's rows, of the likeliest images that nothing has been said about."""
    undecided = np.flatnonzero(_is_open(scorer, lesson))
    return undecided[np.argsort(-lesson.odds[undecided], kind="stable")[:n_finds]]


def progress(scorer: Scorer, lesson: Lesson) -> dict[str, Any]:
    """More answers no longer help once the best finds hardly depend on any quarter of them."""
    subject, is_open = lesson.subject, _is_open(scorer, lesson)
    n_accepted, n_rejected = len(subject.accepted), len(subject.rejected)
    is_settled = False
    if n_accepted + n_rejected >= _LEAST_TO_SETTLE and not lesson.is_guess and is_open.any():
        answered = lesson.fitted_on[: n_accepted + n_rejected]
        fewer = lesson.odds_without(answered[scorer.catalog.hash_prefixes[answered] % _LEFT_OUT == 0])
        n_best = max(np.count_nonzero(lesson.odds[is_open] > 0), _LEAST_COMPARED)
        best, other = (np.argsort(-odds[is_open], kind="stable")[:n_best] for odds in (lesson.odds, fewer))
        is_settled = bool(np.isin(best, other).mean() >= _SETTLED_OVERLAP)
    if is_settled:
        statement = "More answers now change little. You can stop."
    elif n_accepted + subject.n_examples < LEAST_OF_EACH and not np.ptp(lesson.prior):
        statement = (
            "These descriptors read no names, so it needs examples. Find a few, and give them this tag."
        )
    else:
        statement = "More answers still help."
    return {"accepted": n_accepted, "rejected": n_rejected, "settled": is_settled, "statement": statement}


def _is_open(scorer: Scorer, lesson: Lesson) -> Array:
    """Whether nothing is known of the tag on each of the lesson's rows."""
    is_open, tag_id = np.ones(len(scorer.catalog.ids), bool), lesson.subject.tag_id
    if tag_id is not None:
        is_open[scorer.reviewed.decided_rows(tag_id)] = False
        for member in scorer.members(tag_id):
            if member < scorer.n_modelled:
                is_open[scorer.catalog.rows_given(member)] = False
    return is_open[lesson.rows]
