"""Checks: proposals drawn with known chances, whose answers set the probabilities and show the precision."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.evaluation import checks
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.query.proposals.table import Proposals
from tagprop.scoring.calibration.probabilities import MIN_CHECKS
from tagprop.scoring.completeness import is_partial
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.rows import Check

SAMPLE_IMAGES = 5000
TAGS_AN_IMAGE = 10
MAX_CHECKS = 5000
THRESHOLDS = (0.5, 0.8, 0.9)
_LINES, _DOUBT = (0.5, 0.6, 0.7, 0.8, 0.9, 0.95), 0.15


def draw_checks(scorer: Scorer, n_checks: int) -> list[Check]:
    """New checks, from the best undecided proposals of a fair sample of the images."""
    reviewed, rows = scorer.reviewed, scorer.catalog.sample(_is_checked(scorer), SAMPLE_IMAGES)
    if not (entries := _undecided(scorer, rows)):
        return []
    rows, tag_ids, scores, ranks, chances = entries
    ranked = np.lexsort((-scores, -chances))
    random = np.random.default_rng([len(reviewed.checks), len(reviewed.waiting)])
    positions, drawn_by = checks.draw(chances[ranked], n_checks, random)
    return [
        Check(int(rows[entry]), int(tag_ids[entry]), chance, int(ranks[entry]))
        for entry, chance in zip(ranked[positions], drawn_by.tolist(), strict=True)
    ]


def above_the_line(scorer: Scorer, least: float) -> tuple[Array, Array]:
    """The rows and tag ids of the proposals that checks stand for, whose probability is `least` or more."""
    entries = _undecided(scorer, np.flatnonzero(_is_checked(scorer)), least)
    return (entries[0], entries[1]) if entries else (np.empty(0, int), np.empty(0, int))


def _undecided(scorer: Scorer, rows: Array, least: float = 0) -> list[Array]:
    """As `Proposals.entries`, less the accepted tags and the checks that wait."""
    proposals = Proposals(scorer, TAGS_AN_IMAGE, min_precision=least, only_rows=rows)
    if not (batches := list(proposals.entries())):
        return []
    columns = list(map(np.concatenate, zip(*batches, strict=True)))
    (rows, tag_ids, _, ranks, _), n_tags = columns, len(scorer.tags)
    asked = [check.row * n_tags + check.tag_id for check in scorer.reviewed.waiting]
    is_kept = (ranks > 0) & ~np.isin(rows * n_tags + tag_ids, asked)
    return [column[is_kept] for column in columns] if is_kept.any() else []


def _is_checked(scorer: Scorer) -> Array:
    """Tagged images are asked about where their tags are incomplete, or where there are hardly any others."""
    catalog = scorer.catalog
    usable = ~catalog.test & ~scorer.reviewed.done
    untagged = usable & ~catalog.training
    with_tagged = is_partial(scorer.head.snapshot) or np.count_nonzero(untagged) < MIN_CHECKS
    return usable if with_tagged else untagged


def chances_of(scorer: Scorer, drawn: Sequence[Check]) -> Array:
    rows, tag_ids = np.array([check[:2] for check in drawn], int).reshape(-1, 2).T
    return scorer.of_stored(rows, tag_ids)


def _held_out_chances(scorer: Scorer) -> Array:
    """Of the answered checks. A wrong one must not fall below the line by its own answer."""
    answered, calibration = scorer.reviewed.checks, scorer.calibration
    held_out = dict(zip(calibration.checks, expit(calibration.held_out_logits), strict=True))
    return np.array(
        [
            held_out.get(check, chance)
            for check, chance in zip(answered, chances_of(scorer, answered), strict=True)
        ]
    )


def checked_precision(scorer: Scorer) -> dict[str, Any]:
    """How many proposals are right, by the answers: among the best five, and above some probabilities."""
    reviewed = scorer.reviewed
    answered = np.array([(check.chance, check.rank, check.right) for check in reviewed.checks], float)
    (chances, ranks, right), current = answered.reshape(-1, 3).T, _held_out_chances(scorer)

    def among(chosen: Array) -> dict[str, Any]:
        return checks.precision(right[chosen], chances[chosen])

    return {
        "answered": len(reviewed.checks),
        "waiting": len(reviewed.waiting),
        "best_five": among(ranks <= TAGS_PER_IMAGE),
        "thresholds": [{"min_precision": least, **among(current >= least)} for least in THRESHOLDS],
        "line": _line([{"min_precision": least, **among(current >= least)} for least in _LINES]),
    }


def _line(rows: list[dict[str, Any]]) -> dict[str, Any] | None:
    """The lowest probability above which nine in ten are right, or failing that eight, on enough checks."""
    for tenths in (9, 8):
        for row in rows:
            if (
                row["checks"]
                and row["precision"] >= tenths / 10
                and row["interval"][0] >= tenths / 10 - _DOUBT
            ):
                low, high = row["interval"]
                statement = (
                    f"At a probability of {row['min_precision']:.0%} or more, {tenths} in 10 are right. That "
                    f"is by {row['checks']:,} checks, and the true share may be from {low:.0%} to {high:.0%}."
                )
                return row | {"statement": statement}
    return None
