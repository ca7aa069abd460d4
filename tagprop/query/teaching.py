"""Which images to ask about, so that a tag learns most, and how far the teaching has come."""

from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model.lesson import varied
from tagprop.query.lessons import LEAST_OF_EACH, Lesson
from tagprop.query.scorer import Scorer

MOST_QUESTIONS = 200
_CANDIDATES_A_QUESTION = 3
# Teaching may stop once so many answers have changed at most this fraction of the tag's images.
LATEST_ANSWERS, _MAX_CHANGE = 48, 0.1
_IN_DOUBT = 0.25  # The least certain fraction of the images.


def questions(scorer: Scorer, lesson: Lesson, n_questions: int, passed: Array) -> Array:
    """Positions among the lesson's rows: the least certain, which teach more than the likeliest."""
    catalog, askable = scorer.catalog, _askable(scorer, lesson, passed)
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


def progress(scorer: Scorer, lesson: Lesson, latest: Array, passed: Array) -> dict[str, Any]:
    """Whether more answers would help. `latest` has the rows of the tag's latest answers."""
    subject, askable = lesson.subject, _askable(scorer, lesson, passed)
    n_accepted, n_rejected = len(subject.accepted), len(subject.rejected)
    has_examples = subject.tag_id is not None and any(
        len(rows) for member in scorer.members(subject.tag_id) for rows in scorer.rows_given(member)
    )
    reads_name = bool(np.ptp(lesson.prior))
    # With neither a name nor an example the questions are random, and rejections say little.
    can_find = has_examples or reads_name
    is_settled = not len(askable) or (can_find and _changed_little(scorer, lesson, latest, askable))

    if not len(askable):
        statement = "No image is left to ask about."
    elif not is_settled and not reads_name and n_accepted + subject.n_examples < LEAST_OF_EACH:
        statement = (
            "These descriptors read no names, so it needs examples. Find a few, and give them this tag."
        )
    elif not is_settled:
        statement = "More answers still help."
    elif not has_examples:
        statement = "No photo seems to show it. You can stop. If you know of one, give it this tag."
    elif (lesson.logits[askable] >= 0).any():
        statement = "More answers now change little. You can stop."
    else:
        statement = "All its photos seem to be found. You can stop."
    return {"accepted": n_accepted, "rejected": n_rejected, "settled": is_settled, "statement": statement}


def _changed_little(scorer: Scorer, lesson: Lesson, latest: Array, askable: Array) -> bool:
    """Whether the lesson would give the tag to nearly the same images without its latest answers.

    For a rare or absent tag, that means that those answers found no new image and removed none.
    """
    subject = lesson.subject
    if len(latest) < LATEST_ANSWERS or subject.tag_id is None:
        return False
    odds_before = lesson.odds_without(latest)
    answered = np.flatnonzero(np.isin(lesson.rows, latest))
    # Answers on images that were never in doubt change nothing either, however much is left to learn.
    if np.median(np.abs(odds_before[answered])) > np.quantile(np.abs(odds_before[askable]), _IN_DOUBT):
        return False

    is_accepted = np.isin(lesson.rows[answered], scorer.reviewed.accepted_rows(subject.tag_id))
    is_surprise = is_accepted != (odds_before[answered] > 0)
    if subject.n_examples:
        # The lesson starts from the run's model, which cannot forget the acceptances that it has learnt.
        is_surprise |= np.isin(lesson.rows[answered], scorer.catalog.reviewed.accepted_rows(subject.tag_id))
    is_likely = lesson.odds[askable] > 0
    n_changed = np.count_nonzero(is_surprise) + np.count_nonzero(is_likely != (odds_before[askable] > 0))
    return bool(n_changed <= _MAX_CHANGE * (len(subject.accepted) + np.count_nonzero(is_likely)))


def _askable(scorer: Scorer, lesson: Lesson, passed: Array) -> Array:
    """Positions among the lesson's rows, of the images that a question may be about."""
    is_test, is_passed = scorer.catalog.test[lesson.rows], np.isin(lesson.rows, passed)
    return np.flatnonzero(_is_open(scorer, lesson) & ~is_test & ~is_passed)


def _is_open(scorer: Scorer, lesson: Lesson) -> Array:
    """Whether nothing is known of the tag on each of the lesson's rows."""
    is_open, tag_id = np.ones(len(scorer.catalog.ids), bool), lesson.subject.tag_id
    if tag_id is not None:
        is_open[scorer.reviewed.decided_rows(tag_id)] = False
        for member in scorer.members(tag_id):
            if member < scorer.n_modelled:
                is_open[scorer.catalog.rows_given(member)] = False
    return is_open[lesson.rows]
