"""Checks: proposals drawn with known chances, whose answers set the probabilities and show the precision."""

from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.evaluation import checks
from tagprop.evaluation.measures import TAGS_PER_IMAGE
from tagprop.heads.completeness import is_partial
from tagprop.heads.probabilities import Probabilities
from tagprop.model.odds import LEAST_CHECKS
from tagprop.query.proposals import Proposals
from tagprop.store.artifacts.catalog import Check, Reviewed

SAMPLE_IMAGES = 5000
TAGS_AN_IMAGE = 10
MOST_CHECKS = 5000
THRESHOLDS = (0.5, 0.8, 0.9)


def draw_checks(probabilities: Probabilities, reviewed: Reviewed, n_checks: int) -> list[Check]:
    """New checks, from the best undecided proposals of a fair sample of the images."""
    rows = _rows_to_check(probabilities, reviewed)
    proposals = Proposals(probabilities, TAGS_AN_IMAGE, reviewed, only_rows=rows)
    entries = [slab for band in proposals.bands for slab in proposals.entries(band)]
    if not entries:
        return []
    rows, tag_ids, scores, ranks, chances = map(np.concatenate, zip(*entries, strict=True))
    n_tags = reviewed.accepted.shape[1]
    is_asked = np.isin(
        rows * n_tags + tag_ids, [check.row * n_tags + check.tag_id for check in reviewed.waiting]
    )
    ranked = np.lexsort((-scores, -chances))
    ranked = ranked[(ranks[ranked] > 0) & ~is_asked[ranked]]
    random = np.random.default_rng([len(reviewed.checks), len(reviewed.waiting)])
    positions, drawn_by = checks.draw(len(ranked), len(np.unique(rows)), n_checks, random)
    return [
        Check(int(rows[entry]), int(tag_ids[entry]), chance, int(ranks[entry]))
        for entry, chance in zip(ranked[positions], drawn_by.tolist(), strict=True)
    ]


def _rows_to_check(probabilities: Probabilities, reviewed: Reviewed) -> Array:
    """Tagged images are asked about where their tags are incomplete, or where there are hardly any others."""
    snapshot, catalog = probabilities.head.snapshot, probabilities.head.snapshot.catalog
    usable = ~catalog.test & ~reviewed.done
    untagged = usable & ~catalog.training
    with_tagged = is_partial(snapshot) or np.count_nonzero(untagged) < LEAST_CHECKS
    return catalog.sample(usable if with_tagged else untagged, SAMPLE_IMAGES)


def checked_precision(probabilities: Probabilities, reviewed: Reviewed) -> dict[str, Any]:
    """How many proposals are right, by the answers: among the best five, and above some probabilities."""
    answered = np.array([(check.chance, check.rank, check.right) for check in reviewed.checks], float)
    (chances, ranks, right), current = answered.reshape(-1, 3).T, probabilities.of_checks(reviewed.checks)

    def among(chosen: Array) -> dict[str, Any]:
        return checks.precision(right[chosen], chances[chosen])

    return {
        "answered": len(reviewed.checks),
        "waiting": len(reviewed.waiting),
        "best_five": among(ranks <= TAGS_PER_IMAGE),
        "thresholds": [{"min_precision": least, **among(current >= least)} for least in THRESHOLDS],
    }
