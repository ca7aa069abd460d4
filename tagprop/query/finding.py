"""One search, by any mixture of tags and other criteria. With neither, it lists the images by their paths."""

from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.query.criteria import Criteria
from tagprop.query.rankings import Ranked, TagSearch, at_the_top
from tagprop.query.scorer import Scorer
from tagprop.store.artifacts.catalog import Catalog

# By the model's score, by the probability that all tags are right, or the same but only the likely images.
Order = Literal["score", "probability", "likely"]
# From the rows that are allowed, and a way to get the best by the tags, to some rows and their log-scores.
Rank = Callable[[Array, Callable[[int], Array]], tuple[Array, Array]]


class Found(NamedTuple):
    """The best rows."""

    search: TagSearch
    rows: Array
    scores: Array
    given: Array  # Whether it has every tag from the owner, or where none is asked for, any.
    total: int
    n_given: int
    n_unlikely: int  # Those past the end, which `likely` leaves out.
    n_undated: int  # Those that a search by date leaves out, as they have none.


def find(
    scorer: Scorer, branches: Sequence[Branch], criteria: Criteria, rank: Rank, top: int, order: Order
) -> Found:
    """`rank` is the criteria's."""
    catalog, allowed = scorer.catalog, criteria.allowed(scorer.head.snapshot)
    search, likely, n_unlikely = TagSearch(scorer, branches, order != "score"), None, 0
    if branches:
        given, allowed[search.rejected()] = search.given(), False
    else:
        given = catalog.tagged | (np.diff(scorer.reviewed.accepted.indptr) > 0)
        allowed &= ~given if criteria.untagged else True
    in_period, undated = criteria.by_date(catalog)
    n_undated = int(np.count_nonzero(allowed & undated))
    allowed &= in_period
    if branches and order == "likely":
        likely = search.likely(allowed, given)
        n_unlikely = int(np.count_nonzero(allowed)) - len(likely.rows)
        allowed[:], allowed[likely.rows] = False, True
    if criteria.ranks:
        # Among the likely images, a tag only filters, so that there is one thing that they are sorted by.
        tags_count = bool(branches) and likely is None
        rows, scores = rank(
            allowed, lambda n: search.best(allowed, n).rows if tags_count else np.empty(0, int)
        )
        if branches:
            by_tags = search.at(rows)
            ranked = by_tags._replace(scores=scores + by_tags.scores if tags_count else scores)
        else:
            ranked = _with_ties_by_path(catalog, rows, scores, top)
        total, n_given = len(rows), np.count_nonzero(given[rows])
    else:
        if branches:
            ranked = search.best(allowed, top) if likely is None else likely
        else:
            rows = np.flatnonzero(allowed)
            ranked = Ranked(rows, np.zeros(len(rows)), -catalog.path_ranks[rows])
        total, n_given = int(np.count_nonzero(allowed)), np.count_nonzero(allowed & given)
    best = ranked.best(top)
    counts = total, int(n_given), n_unlikely, n_undated
    return Found(search, best.rows, np.exp(best.scores), given[best.rows], *counts)


def _with_ties_by_path(catalog: Catalog, rows: Array, scores: Array, top: int) -> Ranked:
    best = at_the_top(scores, top)
    return Ranked(rows[best], scores[best], -np.argsort(np.argsort(catalog.first_paths(rows[best]))))
