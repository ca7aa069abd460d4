"""Accepting in bulk: each tag's proposals above a line, and whether the owner's answers vouch for them.

The line is measured over all tags together, so one tag can be mostly wrong above it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.query.answers import Answers
from tagprop.query.pictures import Pictures
from tagprop.query.proposals.cutoff import require_share
from tagprop.query.review.deciding import Choice
from tagprop.query.status.summary import tag_figures
from tagprop.query.teaching import checks
from tagprop.scoring.calibration.probabilities import MIN_CHECKS
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.votes import Votes

MAX_ACCEPTED = 200_000
SAMPLE_SIZE = 6
# An answer is near the line from this fraction of the line's probability up.
_NEAR = 0.75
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


class _Pairs(NamedTuple):
    """Pairs of a row and a tag, with the run's vote and today's probability of each."""

    rows: Array
    tag_ids: Array
    votes: Array
    probabilities: Array

    @classmethod
    def of(cls, scorer: Scorer, rows: Array, tag_ids: Array) -> "_Pairs":
        votes = scorer.head.snapshot[Votes].of_pairs(rows, tag_ids)
        return cls(rows, tag_ids, votes, scorer.of_pairs(votes, rows, tag_ids))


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
    if is_guess and n_answers < _MAX_ANSWERS_NEEDED:
        return "Its probabilities are still guesses. Teach it some more, or answer more checks."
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
    if scorer.calibration.basis() == "guess" and len(scorer.reviewed.checks) < MIN_CHECKS:
        raise InputError("The probabilities are guesses. First answer some of `tagprop checks`.")
    # A tag that was merged since the owner saw it is refused, as its name now stands for other proposals.
    chosen = {answers.tag_id(answers.deciding.same_tag_now(tag)) for tag in only or ()}
    unwanted = set(map(answers.tag_id, without))

    assert scorer.label_table
    proposed = _Pairs.of(scorer, *checks.above_the_line(scorer, line))
    answered_rows, answered_tag_ids, is_right = scorer.label_table.seen_answers()
    answered = _Pairs.of(scorer, answered_rows, answered_tag_ids)
    measured, tags = _measured_tag_ids(scorer), []
    for tag_id in np.unique(proposed.tag_ids).tolist():
        entries = np.flatnonzero(proposed.tag_ids == tag_id)
        entries = entries[np.argsort(-proposed.probabilities[entries], kind="stable")]
        # A rejection lowers its own image's probability, but not the vote that the run gave it.
        is_near = (answered.tag_ids == tag_id) & (
            (answered.probabilities >= _NEAR * line) | (answered.votes > np.median(proposed.votes[entries]))
        )
        if is_guess := scorer.basis(tag_id) == "guess":
            # The examples that the owner picked to start a tag say nothing of its proposals.
            unchecked_rows, _ = scorer.label_table.answers(tag_id)
            is_near &= ~(is_right & np.isin(answered.rows, unchecked_rows))
        counts = int(np.count_nonzero(is_near)), int(np.count_nonzero(is_near & is_right))
        if only is None and tag_id not in unwanted:
            reason = reason_to_leave_out(len(entries), *counts, tag_id in measured, is_guess)
        else:
            reason = None if tag_id in chosen - unwanted else "You did not choose it."
        rows, probabilities = proposed.rows[entries], proposed.probabilities[entries]
        tags.append(TagAboveLine(scorer.tags[tag_id], rows, probabilities, *counts, reason))
    return sorted(tags, key=lambda tag: -len(tag.rows))


def _measured_tag_ids(scorer: Scorer) -> set[int]:
    """The tags that the run found to do well on the owner's tagged images."""
    trusted = {row["tag"] for row in tag_figures(scorer.head.snapshot) if row["trust"] in ("good", "fair")}
    return {tag_id for tag_id, tag in enumerate(scorer.catalog.vocabulary) if tag in trusted}
