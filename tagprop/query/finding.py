"""One search, by any mixture of tags and other criteria. With neither, it lists the images by their paths."""

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Literal, NamedTuple

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.query import rankings
from tagprop.query.criteria import Criteria
from tagprop.query.standing import Standing

# By the model's score, by the probability that all tags are right, or the same but only the likely images.
Order = Literal["score", "probability", "likely"]


class Found(NamedTuple):
    """The best rows. `matches` has one entry for each branch, and is of all rows."""

    standing: Standing
    rows: Array
    scores: Array
    given: Array  # Whether it has every tag from the owner, or where none is asked for, any.
    matches: list[rankings.Matches]
    total: int
    n_given: int
    n_unlikely: int  # Those past the end, which `likely` leaves out.


def find(
    standing: Standing,
    branches: Sequence[Branch],
    criteria: Criteria,
    log_scores: Callable[[Array], Array],
    top: int,
    order: Order,
) -> Found:
    """`log_scores` gives the criteria's, from the rows that are allowed."""
    catalog, allowed = standing.catalog, criteria.allowed(standing.head.snapshot)
    matches = [rankings.matches(standing, branch, order != "score") for branch in branches]
    n_unlikely = 0
    if matches:
        opinions, scores = (reduce(np.add, columns) for columns in list(zip(*matches, strict=True))[:2])
        given = reduce(np.logical_and, (match.given for match in matches))
        allowed &= np.isfinite(scores)
        if order == "likely":
            is_likely = scores >= np.log(rankings.least_likely(np.exp(scores[allowed & ~given])))
            n_unlikely = int(np.count_nonzero(allowed & ~is_likely))
            allowed &= is_likely
    else:
        opinions, scores = -catalog.path_ranks, np.zeros(len(allowed))
        given = catalog.tagged | (np.diff(standing.reviewed.accepted.indptr) > 0)
        allowed &= ~(given & criteria.untagged)
    if criteria.ranks:
        # Among the likely images, a tag only filters, so that there is one thing that they are sorted by.
        scores = log_scores(allowed) + (0 if order == "likely" else scores)
    else:
        scores = np.where(allowed, scores, -np.inf)
    rows, is_found = rankings.best_rows(scores, opinions, top), np.isfinite(scores)
    total, n_given = int(np.count_nonzero(is_found)), int(np.count_nonzero(is_found & given))
    return Found(standing, rows, np.exp(scores[rows]), given[rows], matches, total, n_given, n_unlikely)
