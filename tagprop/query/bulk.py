"""Accepting in bulk: each tag's proposals above a line, and whether the owner's answers vouch for them.

The line is measured over all tags together, so one tag can be mostly wrong above it.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tagprop.catalog.decisions.entries import Decision
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.query.answers import Answers
from tagprop.query.images import ImageLookup
from tagprop.query.proposals.cutoff import require_fraction
from tagprop.query.review.deciding import Choice
from tagprop.query.status.summary import tag_figures
from tagprop.query.teaching import checks
from tagprop.scoring.calibration.probabilities import MIN_CHECKS
from tagprop.scoring.scorer import Scorer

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
    ids: Ids
    probabilities: Array
    n_answers: int
    n_right: int
    left_out: str | None  # The reason, or None for a tag that is accepted.

    def preview(self, images: ImageLookup) -> dict[str, Any]:
        """The sample is spread evenly from the likeliest proposal to the least likely."""
        positions = np.unique(np.linspace(0, len(self.ids) - 1, SAMPLE_SIZE).round().astype(int))
        sample = zip(images.named(self.ids[positions]), self.probabilities[positions], strict=True)
        return {
            "tag": self.tag,
            "count": len(self.ids),
            "answers": self.n_answers,
            "right": self.n_right,
            "left_out": self.left_out,
            "sample": [image | {"probability": float(probability)} for image, probability in sample],
        }


def preview_above(
    answers: Answers, line: float, only: Sequence[str] | None = None, without: Sequence[str] = ()
) -> list[dict[str, Any]]:
    """What `accept_above` would do: a count, a sample and any reason to leave it out, for each tag."""
    return [tag.preview(answers.images) for tag in _tags_above(answers, line, only, without)]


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
        if (n_accepted := sum(len(tag.ids) for tag in accepted)) > MAX_ACCEPTED:
            raise InputError(
                f"That is {n_accepted:,} tags, past the limit of {MAX_ACCEPTED:,} for one step. "
                "Choose a higher probability or fewer tags, or export with --min-precision."
            )
        choices = [Choice(image_id, "accept", tag.tag) for tag in accepted for image_id in tag.ids.tolist()]
        recorded = answers.deciding.decide(choices, step, bulk=True)
    return recorded, [tag.preview(answers.images) for tag in tags]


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
    require_fraction(line)
    scorer = answers.now()
    if scorer.calibration.basis() == "guess" and len(scorer.answered_checks) < MIN_CHECKS:
        raise InputError("The probabilities are guesses. First answer some of `tagprop checks`.")
    # A tag that was merged since the owner saw it is refused, as its name now stands for other proposals.
    chosen = {answers.tag_id(answers.deciding.same_tag_now(tag)) for tag in only or ()}
    unwanted = set(map(answers.tag_id, without))

    proposed = checks.above_the_line(scorer, line)
    proposed = proposed.only(np.argsort(-proposed.probabilities, kind="stable"))
    proposed_votes = scorer.votes.of_pairs(proposed.ids, proposed.tag_ids)
    answered = scorer.decisions.labels[scorer.decisions.labels["is_seen"]]
    answered_votes = scorer.votes.of_pairs(answered["id"], answered["tag_id"])
    is_probable = scorer.of_pairs(answered_votes, answered["id"], answered["tag_id"]) >= _NEAR * line
    measured, tags = _measured_tag_ids(scorer), []
    for tag_id in np.unique(proposed.tag_ids).tolist():
        of_tag = proposed.only(is_its := proposed.tag_ids == tag_id)
        # A rejection lowers its own image's probability, but not the vote that the run gave it.
        is_near = is_probable | (answered_votes > np.median(proposed_votes[is_its]))
        near = answered[is_near & (answered["tag_id"] == tag_id)]
        if is_guess := scorer.basis(tag_id) == "guess":
            # The examples that the owner picked to start a tag say nothing of its proposals.
            near = near[~(near["is_accepted"] & near["teaches"])]
        counts = len(near), int(near["is_accepted"].sum())
        if only is None and tag_id not in unwanted:
            reason = reason_to_leave_out(len(of_tag.ids), *counts, tag_id in measured, is_guess)
        else:
            reason = None if tag_id in chosen - unwanted else "You did not choose it."
        tags.append(TagAboveLine(scorer.tags[tag_id], of_tag.ids, of_tag.probabilities, *counts, reason))
    return sorted(tags, key=lambda tag: -len(tag.ids))


def _measured_tag_ids(scorer: Scorer) -> set[int]:
    """The tags that the run found to do well on the owner's tagged images."""
    trusted = {tag["tag"] for tag in tag_figures(scorer.head.snapshot) if tag["trust"] in ("good", "fair")}
    return {tag_id for tag_id, tag in enumerate(scorer.catalog.vocabulary) if tag in trusted}
