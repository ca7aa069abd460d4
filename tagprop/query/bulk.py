"""Accepting in bulk: each tag's proposals above a line, and whether the owner's answers vouch for them.

The line is measured over all tags together, so one tag can be mostly wrong above it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.query import checks
from tagprop.query.answers import Answers
from tagprop.query.cutoff import require_share
from tagprop.query.deciding import Choice
from tagprop.query.pictures import Pictures
from tagprop.query.scorer import Scorer
from tagprop.query.status import tag_figures
from tagprop.store.artifacts.votes import Votes

MAX_ACCEPTED = 200_000
SAMPLE_SIZE = 6
# An answer is near the line from this fraction of the line's probability up.
_NEAR = 0.5
_MIN_FRACTION_RIGHT = 2 / 3
_PROPOSALS_PER_ANSWER, _MAX_ANSWERS_NEEDED = 10, 3


@dataclass(frozen=True)
class TagAboveLine:
    """One tag's undecided proposals above the line, likeliest first, and its answers near or above it."""

    tag: str
    rows: Array
    probabilities: Array
    n_answers: int
    n_right: int
    left_out: str | None  # The reason, or None for a tag that is accepted.

    def preview(self, pictures: Pictures) -> dict[str, Any]:
        """The sample is spread evenly from the likeliest proposal to the least likely."""
        positions = np.unique(np.linspace(0, len(self.rows) - 1, SAMPLE_SIZE).round().astype(int))
        sample = zip(pictures.named(self.rows[positions]), self.probabilities[positions], strict=True)
        return {
            "tag": self.tag,
            "count": len(self.rows),
            "answers": self.n_answers,
            "right": self.n_right,
            "left_out": self.left_out,
            "sample": [picture | {"probability": float(probability)} for picture, probability in sample],
        }


def preview_above(
    answers: Answers, line: float, only: Sequence[str] | None = None, without: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """What `accept_above` would do: a count, a sample and any reason to leave it out, for each tag."""
    return [tag.preview(answers.pictures) for tag in _tags_above(answers, line, only, without)]


def accept_above(
    answers: Answers,
    line: float,
    only: Sequence[str] | None = None,
    without: Sequence[str] = (),
    step: str = "",
) -> tuple[list[Decision], list[dict[str, Any]]]:
    """Accept, unseen and as one step, the undecided proposals whose probability is `line` or more.

    The tags that the owner's answers do not vouch for are left out, unless `only` chooses the tags. Gives
    the log's new entries, and the preview as it was before them.
    """
    with answers.review.log.lock:
        tags = _tags_above(answers, line, only, without)
        accepted = [tag for tag in tags if not tag.left_out]
        if (n_accepted := sum(len(tag.rows) for tag in accepted)) > MAX_ACCEPTED:
            raise InputError(
                f"That is {n_accepted:,} tags, past the limit of {MAX_ACCEPTED:,} for one step. "
                "Choose a higher probability or fewer tags, or export with --min-precision."
            )
        choices = [Choice(row, "accept", tag.tag) for tag in accepted for row in tag.rows.tolist()]
        recorded = answers.deciding.decide(choices, step, bulk=True)
    return recorded, [tag.preview(answers.pictures) for tag in tags]


def reason_to_leave_out(
    n_proposals: int, n_answers: int, n_right: int, is_measured: bool, is_guess: bool
) -> str | None:
    """`is_measured` says that the tag does well on the owner's tagged images, which then vouch for it."""
    if n_right < _MIN_FRACTION_RIGHT * n_answers:
        return f"You rejected it on {n_answers - n_right:,} of {n_answers:,} near or above the line."
    if is_guess:
        return "Its probabilities are still guesses."
    n_needed = 0 if is_measured else min(n_proposals // _PROPOSALS_PER_ANSWER, _MAX_ANSWERS_NEEDED)
    if n_answers < n_needed:
        return f"Too few answers vouch for it: {n_answers} near or above the line, and it needs {n_needed}."
    return None


def _tags_above(
    answers: Answers, line: float, only: Sequence[str] | None, without: Sequence[str]
) -> list[TagAboveLine]:
    """The tags that have proposals with a probability of `line` or more, those with the most first."""
    require_share(line)
    scorer = answers.now()
    if scorer.calibration.basis() == "guess":
        raise InputError("The probabilities are guesses. First answer some of `tagprop checks`.")
    # A tag that was merged since the owner saw it is refused, as its name now stands for other proposals.
    chosen = {answers.tag_id(answers.deciding.same_tag_now(tag)) for tag in only or ()}
    unwanted = set(map(answers.tag_id, without))

    rows, tag_ids, probabilities = checks.above_the_line(scorer, line)
    n_answers, n_right = _count_answers_near(scorer, line)
    measured, tags = _measured_tag_ids(scorer), []
    for tag_id in np.unique(tag_ids).tolist():
        entries = np.flatnonzero(tag_ids == tag_id)
        entries = entries[np.argsort(-probabilities[entries], kind="stable")]
        counts = int(n_answers[tag_id]), int(n_right[tag_id])
        if only is None and tag_id not in unwanted:
            is_guess = scorer.basis(tag_id) == "guess"
            reason = reason_to_leave_out(len(entries), *counts, tag_id in measured, is_guess)
        else:
            reason = None if tag_id in chosen - unwanted else "You did not choose it."
        tags.append(TagAboveLine(scorer.tags[tag_id], rows[entries], probabilities[entries], *counts, reason))
    return sorted(tags, key=lambda tag: -len(tag.rows))


def _count_answers_near(scorer: Scorer, line: float) -> tuple[Array, Array]:
    """For each tag, its answers near or above the line, and how many of those are acceptances."""
    assert scorer.tally
    rows, tag_ids, is_right = scorer.tally.seen_answers()
    votes = scorer.head.snapshot[Votes].of_pairs(rows, tag_ids)
    is_near = scorer.of_pairs(votes, rows, tag_ids) >= _NEAR * line
    n_tags = len(scorer.tags)
    return (
        np.bincount(tag_ids[is_near], minlength=n_tags),
        np.bincount(tag_ids[is_near & is_right], minlength=n_tags),
    )


def _measured_tag_ids(scorer: Scorer) -> set[int]:
    """The tags that the run found to do well on the owner's tagged images."""
    trusted = {row["tag"] for row in tag_figures(scorer.head.snapshot) if row["trust"] in ("good", "fair")}
    return {tag_id for tag_id, tag in enumerate(scorer.catalog.vocabulary) if tag in trusted}
