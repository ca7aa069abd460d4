"""Checks: proposals that are drawn at random, whose answers set the probabilities and show the precision."""

from collections.abc import Iterable, Sequence
from itertools import chain
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.catalog.image_sets import ImageSet
from tagprop.compiled import Array, Ids, Mask
from tagprop.evaluation import checks
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.query.proposals.table import Entries, Proposals
from tagprop.scoring.calibration.events import events_of
from tagprop.scoring.calibration.probabilities import MIN_CHECKS
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.scorer import Scorer
from tagprop.store.catalog.catalog import Check

SAMPLE_IMAGES = 5000
TAGS_AN_IMAGE = 10
MAX_CHECKS = 5000
THRESHOLDS = (0.5, 0.8, 0.9)
_LINES = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95)
_MAX_DOUBT = 0.15  # How far the interval of a line's precision may reach below what is promised.


def draw_checks(scorer: Scorer, n_checks: int) -> list[Check]:
    """Draw new checks from the best undecided proposals of a fair sample of the images."""
    sample = np.sort(_checked_images(scorer).first_by("hash_prefix", SAMPLE_IMAGES))
    entries = _undecided(scorer, [sample])
    if not len(entries.ids):
        return []
    entries = entries.only(np.lexsort((-entries.scores, -entries.probabilities)))
    random = np.random.default_rng([len(scorer.answered_checks), len(scorer.waiting_checks)])
    events = events_of(scorer.head.snapshot, entries.ids)
    positions, inclusion_probabilities = checks.draw(entries.probabilities, n_checks, random, events)
    drawn = entries.only(positions)
    columns = drawn.ids, drawn.tag_ids, inclusion_probabilities, drawn.ranks
    return list(map(Check, *(column.tolist() for column in columns)))


def above_the_line(scorer: Scorer, min_probability: float) -> Entries:
    """List the proposals that the checks stand for, from a probability up."""
    return _undecided(scorer, _checked_images(scorer).batches(), min_probability)


def _undecided(scorer: Scorer, id_batches: Iterable[Ids], min_probability: float = 0) -> Entries:
    """List some images' best proposals, without the accepted tags and the checks that wait."""
    proposals = Proposals(scorer, TAGS_AN_IMAGE, include_tagged=True, min_precision=min_probability)
    entries = Entries.joined(chain.from_iterable(map(proposals.entries, id_batches)))
    n_tags = len(scorer.tags)
    asked = [check.image_id * n_tags + check.tag_id for check in scorer.waiting_checks]
    is_asked = np.isin(entries.ids.astype(np.int64) * n_tags + entries.tag_ids, asked)
    return entries.only((entries.ranks > 0) & ~is_asked)


def _checked_images(scorer: Scorer) -> ImageSet:
    """Tagged images are asked about where their tags are incomplete, or where there are hardly any others."""
    usable = ImageSet(scorer.catalog).where("NOT test").without(scorer.decisions.done_ids)
    untagged = usable.where("NOT training")
    return usable if is_partial(scorer.head.snapshot) or untagged.size < MIN_CHECKS else untagged


def probabilities_of(scorer: Scorer, drawn: Sequence[Check]) -> Array:
    ids, tag_ids = np.array([check[:2] for check in drawn], np.int32).reshape(-1, 2).T
    return scorer.of_stored(ids, tag_ids)


def _held_out_probabilities(scorer: Scorer) -> Array:
    """Score each answered check without its own answer, or a wrong one would fall below the line."""
    answered, calibration = scorer.answered_checks, scorer.calibration
    held_out = dict(zip(calibration.checks, expit(calibration.held_out_logits), strict=True))
    return np.array(list(map(held_out.get, answered, probabilities_of(scorer, answered))))


def checked_precision(scorer: Scorer) -> dict[str, Any]:
    """Estimate how many proposals are right: among the best five, and above some probabilities."""
    answered = [(check.inclusion_probability, check.rank, check.right) for check in scorer.answered_checks]
    inclusion_probabilities, ranks, is_right = np.array(answered, float).reshape(-1, 3).T
    probabilities = _held_out_probabilities(scorer)

    def among(is_chosen: Mask) -> dict[str, Any]:
        return checks.precision(is_right[is_chosen], inclusion_probabilities[is_chosen])

    def above_each(lines: Sequence[float]) -> list[dict[str, Any]]:
        return [{"min_precision": line, **among(probabilities >= line)} for line in lines]

    return {
        "answered": len(answered),
        "waiting": len(scorer.waiting_checks),
        "best_five": among(ranks <= TAGS_PER_IMAGE),
        "thresholds": above_each(THRESHOLDS),
        "line": _lowest_safe_line(above_each(_LINES)),
    }


def _lowest_safe_line(lines: list[dict[str, Any]]) -> dict[str, Any] | None:
    """Find the lowest probability above which nine in ten are right, or else eight, on enough checks."""
    for tenths in (9, 8):
        for line in (line for line in lines if line["checks"]):
            low, high = line["interval"]
            if line["precision"] >= tenths / 10 and low >= tenths / 10 - _MAX_DOUBT:
                statement = (
                    f"At a probability of {line['min_precision']:.0%} or more, {tenths} in 10 are right. "
                    f"That is by {line['checks']:,} checks, and the true share may be from "
                    f"{low:.0%} to {high:.0%}."
                )
                return line | {"statement": statement}
    return None
