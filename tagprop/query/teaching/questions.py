"""Which images to ask about, so that a tag learns most, and how far the teaching has come."""

from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model.tag_classifier import varied
from tagprop.scoring.answers.classifiers import MIN_OF_EACH, TagClassifier
from tagprop.scoring.scorer import Scorer

MAX_QUESTIONS = 200
_CANDIDATES_A_QUESTION = 3
# Teaching may stop once so many answers have changed at most this fraction of the tag's images.
LATEST_ANSWERS, _MAX_CHANGE = 48, 0.1
_IN_DOUBT = 0.25  # The least certain fraction of the images.


def questions(scorer: Scorer, classifier: TagClassifier, n_questions: int, passed: Array) -> Array:
    """Positions among the lesson's rows: the least certain, which teach more than the likeliest."""
    catalog, askable = scorer.catalog, _askable(scorer, classifier, passed)
    logits, shuffled = classifier.fitted_logits[askable], catalog.hash_prefixes[classifier.rows[askable]]
    order = np.lexsort((shuffled, np.abs(logits)))
    if classifier.subject.n_examples + len(classifier.subject.accepted) < MIN_OF_EACH:
        # A rare tag would get nothing but rejections, so until it has examples every other is a best find.
        both = np.stack([np.lexsort((shuffled, -logits)), order], axis=1).ravel()
        order = both[np.sort(np.unique(both, return_index=True)[1])]
    ranked = askable[order[: _CANDIDATES_A_QUESTION * n_questions]]
    if not len(ranked):
        return ranked
    vectors = classifier.space.vectors(classifier.rows[ranked])
    return ranked[varied(classifier.space.between(vectors, vectors), n_questions)]


def best_finds(scorer: Scorer, classifier: TagClassifier, n_finds: int) -> Array:
    """Positions among the lesson's rows, of the likeliest images that nothing has been said about."""
    undecided = np.flatnonzero(_is_open(scorer, classifier))
    return undecided[np.argsort(-classifier.fitted_logits[undecided], kind="stable")[:n_finds]]


def progress(scorer: Scorer, classifier: TagClassifier, latest: Array, passed: Array) -> dict[str, Any]:
    """Whether more answers would help. `latest` has the rows of the tag's latest answers."""
    subject, askable = classifier.subject, _askable(scorer, classifier, passed)
    n_accepted, n_rejected = len(subject.accepted), len(subject.rejected)
    has_examples = subject.tag_id is not None and any(
        len(rows) for member in scorer.members(subject.tag_id) for rows in scorer.rows_given(member)
    )
    reads_name = bool(np.ptp(classifier.prior))
    # With neither a name nor an example the questions are random, and rejections say little.
    can_find = has_examples or reads_name
    is_settled = not len(askable) or (can_find and _changed_little(scorer, classifier, latest, askable))

    if not len(askable):
        statement = "No image is left to ask about."
    elif not is_settled and not reads_name and n_accepted + subject.n_examples < MIN_OF_EACH:
        statement = (
            "These descriptors read no names, so it needs examples. Find a few, and give them this tag."
        )
    elif not is_settled:
        statement = "More answers still help."
    elif not has_examples:
        statement = "No photo seems to show it. You can stop. If you know of one, give it this tag."
    elif (classifier.logits[askable] >= 0).any():
        statement = "More answers now change little. You can stop."
    else:
        statement = "All its photos seem to be found. You can stop."
    return {"accepted": n_accepted, "rejected": n_rejected, "settled": is_settled, "statement": statement}


def _changed_little(scorer: Scorer, classifier: TagClassifier, latest: Array, askable: Array) -> bool:
    """Whether the lesson would give the tag to nearly the same images without its latest answers.

    For a rare or absent tag, that means that those answers found no new image and removed none.
    """
    subject = classifier.subject
    if len(latest) < LATEST_ANSWERS or subject.tag_id is None:
        return False
    logits_before = classifier.logits_without(latest)
    answered = np.flatnonzero(np.isin(classifier.rows, latest))
    # Answers on images that were never in doubt change nothing either, however much is left to learn.
    if np.median(np.abs(logits_before[answered])) > np.quantile(np.abs(logits_before[askable]), _IN_DOUBT):
        return False

    is_accepted = np.isin(classifier.rows[answered], scorer.reviewed.accepted_rows(subject.tag_id))
    is_surprise = is_accepted != (logits_before[answered] > 0)
    if subject.n_examples:
        # The lesson starts from the run's model, which cannot forget the acceptances that it has learnt.
        is_surprise |= np.isin(
            classifier.rows[answered], scorer.catalog.reviewed.accepted_rows(subject.tag_id)
        )
    is_likely = classifier.fitted_logits[askable] > 0
    n_changed = np.count_nonzero(is_surprise) + np.count_nonzero(is_likely != (logits_before[askable] > 0))
    return bool(n_changed <= _MAX_CHANGE * (len(subject.accepted) + np.count_nonzero(is_likely)))


def _askable(scorer: Scorer, classifier: TagClassifier, passed: Array) -> Array:
    """Positions among the lesson's rows, of the images that a question may be about."""
    is_test, is_passed = scorer.catalog.test[classifier.rows], np.isin(classifier.rows, passed)
    return np.flatnonzero(_is_open(scorer, classifier) & ~is_test & ~is_passed)


def _is_open(scorer: Scorer, classifier: TagClassifier) -> Array:
    """Whether nothing is known of the tag on each of the lesson's rows."""
    is_open, tag_id = np.ones(len(scorer.catalog.ids), bool), classifier.subject.tag_id
    if tag_id is not None:
        is_open[scorer.reviewed.decided_rows(tag_id)] = False
        for member in scorer.members(tag_id):
            if member < scorer.n_modelled:
                is_open[scorer.catalog.rows_given(member)] = False
    return is_open[classifier.rows]
