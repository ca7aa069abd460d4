"""Which images to ask about, so that a tag learns most, and how far the teaching has come.

Images are given as positions in the classifier's `ids`. `passed` has the ids that are not to be asked about.
"""

from typing import Any

import numpy as np

from tagprop.catalog.image_sets import ids_given, is_among, union
from tagprop.compiled import Array, Ids
from tagprop.evaluation.events import in_turns
from tagprop.model.tag_classifier import diverse_choice
from tagprop.scoring.answers.classifiers import MIN_OF_EACH, TagClassifier
from tagprop.scoring.calibration.events import events_of
from tagprop.scoring.scorer import Scorer

MAX_QUESTIONS = 200
_CANDIDATES_A_QUESTION, _RANKED_A_QUESTION = 3, 10
_MIN_EVENTS = 3  # The questions come from at least so many, where the least certain images do.
# Teaching may stop once so many answers have changed at most this fraction of the tag's images.
LATEST_ANSWERS, _MAX_CHANGE = 48, 0.1
_IN_DOUBT = 0.25  # The least certain fraction of the images.


def questions(scorer: Scorer, classifier: TagClassifier, n_questions: int, passed: Ids) -> Array:
    """Choose the least certain images, which teach more than the likeliest."""
    askable = _askable(scorer, classifier, passed)
    logits = classifier.fitted_logits[askable]
    shuffled = scorer.catalog.at(classifier.ids[askable]).hash_prefixes
    order = np.lexsort((shuffled, np.abs(logits)))
    if classifier.answers.n_examples + len(classifier.answers.accepted) < MIN_OF_EACH:
        # A rare tag would get nothing but rejections, so until it has examples every other is a best find.
        in_turn = np.stack([np.lexsort((shuffled, -logits)), order], axis=1).ravel()
        order = in_turn[np.sort(np.unique(in_turn, return_index=True)[1])]
    ranked = askable[order[: _RANKED_A_QUESTION * n_questions]]
    events = events_of(scorer.head.snapshot, classifier.ids[ranked])
    ranked = ranked[in_turns(events, -(-n_questions // _MIN_EVENTS))][: _CANDIDATES_A_QUESTION * n_questions]
    if not len(ranked):
        return ranked
    vectors = classifier.similarity.vectors(classifier.ids[ranked])
    return ranked[diverse_choice(classifier.similarity.between(vectors, vectors), n_questions)]


def best_finds(scorer: Scorer, classifier: TagClassifier, n_finds: int) -> Array:
    """Choose the likeliest images that nothing has been said about."""
    undecided = _undecided(scorer, classifier)
    return undecided[np.argsort(-classifier.fitted_logits[undecided], kind="stable")[:n_finds]]


def progress(scorer: Scorer, classifier: TagClassifier, latest: Ids, passed: Ids) -> dict[str, Any]:
    """Say whether more answers would help. `latest` has the images of the tag's latest answers."""
    answers, askable = classifier.answers, _askable(scorer, classifier, passed)
    n_accepted, n_rejected = len(answers.accepted), len(answers.rejected)
    tag_ids = [] if answers.tag_id is None else scorer.with_merged(answers.tag_id)
    has_examples = any(len(scorer.ids_tagged(tag_id)) for tag_id in tag_ids)
    reads_name = bool(np.ptp(classifier.prior_logits))
    # With neither a name nor an example the questions are random, and rejections say little.
    can_find = has_examples or reads_name
    is_settled = not len(askable) or (can_find and _changed_little(scorer, classifier, latest, askable))

    if not len(askable):
        statement = "No image is left to ask about."
    elif not is_settled and not reads_name and n_accepted + answers.n_examples < MIN_OF_EACH:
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


def _changed_little(scorer: Scorer, classifier: TagClassifier, latest: Ids, askable: Array) -> bool:
    """Whether the classifier would give the tag to nearly the same images without its latest answers.

    For a rare or absent tag, that means that those answers found no new image and removed none.
    """
    answers = classifier.answers
    if len(latest) < LATEST_ANSWERS or answers.tag_id is None:
        return False
    logits_before = classifier.logits_without(latest)
    answered = np.flatnonzero(np.isin(classifier.ids, latest))
    # Answers on images that were never in doubt change nothing either, however much is left to learn.
    if np.median(np.abs(logits_before[answered])) > np.quantile(np.abs(logits_before[askable]), _IN_DOUBT):
        return False

    is_accepted = is_among(classifier.ids[answered], scorer.decisions.accepted_ids(answers.tag_id))
    is_surprise = is_accepted != (logits_before[answered] > 0)
    if answers.n_examples:
        # The prior is the run's model, which cannot forget the acceptances that it has learnt.
        learnt = scorer.catalog.at(classifier.ids[answered]).reviewed.accepted
        is_surprise |= learnt[:, [answers.tag_id]].toarray()[:, 0]
    is_likely = classifier.fitted_logits[askable] > 0
    n_changed = np.count_nonzero(is_surprise) + np.count_nonzero(is_likely != (logits_before[askable] > 0))
    return bool(n_changed <= _MAX_CHANGE * (len(answers.accepted) + np.count_nonzero(is_likely)))


def _askable(scorer: Scorer, classifier: TagClassifier, passed: Ids) -> Array:
    undecided = _undecided(scorer, classifier)
    ids = classifier.ids[undecided]
    is_test = scorer.catalog.at(ids).test if scorer.catalog.totals.n_test else False
    return undecided[~(np.isin(ids, passed) | is_test)]


def _undecided(scorer: Scorer, classifier: TagClassifier) -> Array:
    """Find the images on which the tag is neither given nor decided."""
    if (tag_id := classifier.answers.tag_id) is None:
        return np.arange(len(classifier.ids))
    given = (ids_given(scorer.catalog, member) for member in scorer.with_merged(tag_id))
    return np.flatnonzero(~is_among(classifier.ids, union(scorer.decisions.of_tag(tag_id)["id"], *given)))
