"""One search, by any mixture of tags and other criteria. With neither, it lists the images by their paths."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.rankings import Ranked, TagSearch, at_the_top, log_of
from tagprop.scoring.similarity.search_end import cutoff_for
from tagprop.scoring.similarity.space import Space
from tagprop.scoring.similarity.texts import TextMatch
from tagprop.store.catalog.catalog import Catalog

# "likely" lists the images that match and "unlikely" the others, both by their probability. "probability"
# lists the two together, and "score" does so by the model's score.
Order = Literal["likely", "unlikely", "probability", "score"]

MAX_SIMILAR = 2000
_EVEN_MATCH = 2  # The evidence at which a text's score is 0.5.
_TEXT_SLOPE, _SHARPNESS = 2, 3  # How far a poor match and a distance count, beside a tag.


class Found(NamedTuple):
    """The best rows."""

    search: TagSearch
    rows: Array
    scores: Array
    given: Array  # Whether the owner's own tags satisfy the search, or where it has no tag, the row has any.
    total: int
    n_given: int
    n_unlikely: int  # The images past the end, which the order "likely" leaves out.
    n_undated: int  # The images that a search by date leaves out, as they have none.


@dataclass(frozen=True)
class Search:
    """`allowed` is always a mask of the rows, and the scores of a `Ranked` are logarithms."""

    tags: TagSearch  # It may have no branch.
    unwanted: list[Branch]
    text: TextMatch | None
    criteria: Criteria
    space: Space

    def find(self, top: int | None, order: Order) -> Found:
        """A `top` of None is all the rows of that order."""
        allowed, given, n_undated = self._filtered()
        top, n_unlikely = top or len(allowed), 0
        if not (self.tags.branches or self.criteria.ranks):
            allowed &= order != "unlikely"  # Every image that the filters allow is a match.
            rows = np.flatnonzero(allowed)
            ranked = Ranked(rows, np.zeros(len(rows)), -self._catalog.path_ranks[rows])
        elif order == "likely":
            ranked = self._matches(allowed)
            rows, n_unlikely = ranked.rows, int(np.count_nonzero(allowed)) - len(ranked.rows)
        else:
            if order == "unlikely":
                allowed[self._matches(allowed).rows] = False
            ranked = self._ranked(allowed) if self.criteria.ranks else self.tags.best(allowed, top)
            rows = ranked.rows if self.criteria.ranks else np.flatnonzero(allowed)
        if self.criteria.ranks and not self.tags.branches:
            ranked = self._with_ties_by_path(ranked, top)
        best = ranked.best(top)
        counts = len(rows), int(np.count_nonzero(given[rows])), n_unlikely, n_undated
        return Found(self.tags, best.rows, np.exp(best.scores), given[best.rows], *counts)

    def _filtered(self) -> tuple[Array, Array, int]:
        """The rows that may be listed at all, `Found.given` for every row, and `Found.n_undated`."""
        scorer, criteria = self.tags.scorer, self.criteria
        allowed = criteria.allowed(self.space.snapshot)
        if self.tags.branches:
            given, allowed[self.tags.rejected()] = self.tags.given(), False
        else:
            given = self._catalog.tagged | (np.diff(scorer.reviewed.accepted.indptr) > 0)
            allowed &= ~given if criteria.untagged else True
        if self.unwanted:  # Exactly the images that a search for any of these tags would list are left out.
            with_unwanted = TagSearch(scorer, self.unwanted, by_probability=True, needs_all=False)
            allowed[with_unwanted.reaching(cutoff_for(1), allowed).rows] = False
        in_period, undated = criteria.by_date(self._catalog)
        return allowed & in_period, given, int(np.count_nonzero(allowed & undated))

    def _matches(self, allowed: Array) -> Ranked:
        """The rows that match. They score their probability, or with a similar image, their likeness."""
        cutoff = cutoff_for(self.tags.n_terms + bool(self.text))
        if self.tags.branches:
            found = self.tags.reaching(cutoff, allowed)
        else:
            rows = np.flatnonzero(allowed)
            found = Ranked(rows, np.zeros(len(rows)), np.zeros(len(rows)))
        if self.text:
            found = found.at(self.text.candidates(self._mask(found.rows)))
            of_text = log_of(self.text.probabilities(found.rows))
            found = found._replace(scores=found.scores + of_text)
            found = found.only(
                (of_text >= np.log(cutoff.of_each)) & (found.scores >= np.log(cutoff.of_product))
            )
        if self.criteria.like is not None:
            rows, distances = self._nearest(self._mask(found.rows))
            found = found.at(rows)._replace(scores=-_SHARPNESS * distances)
            found = found.only(distances <= self.space.max_distance_of_alike)
        return found

    def _ranked(self, allowed: Array) -> Ranked:
        """The most similar rows, or else those that are worth comparing with the text, matches or not."""
        if self.criteria.like is not None:
            rows, distances = self._nearest(allowed)
            scores = -_SHARPNESS * distances
        else:
            assert self.text
            rows = self.text.candidates(allowed)
            if self.tags.branches and len(rows) < np.count_nonzero(allowed):
                rows = np.union1d(rows, self.tags.best(allowed, MAX_SIMILAR).rows)
            scores = np.zeros(len(rows))
        if self.text and self.tags.by_probability:
            scores += log_of(self.text.probabilities(rows))
        elif self.text:
            scores += log_sigmoid(_TEXT_SLOPE * (self.text.at(rows).astype(float) - _EVEN_MATCH))[0]
        if not self.tags.branches:
            return Ranked(rows, scores, np.zeros(len(rows)))
        by_tags = self.tags.at(rows)
        return by_tags._replace(scores=scores + by_tags.scores)

    def _nearest(self, allowed: Array) -> tuple[Array, Array]:
        """The rows that are nearest to the similar image, ascending, and their distances."""
        space, like = self.space, self.criteria.like
        assert like is not None
        vectors = space.vectors(np.array([like])) if isinstance(like, int) else like
        rows = np.sort(space.nearest(vectors, MAX_SIMILAR, allowed)[0]) if allowed.any() else np.empty(0, int)
        distances = space.between(vectors, space.vectors(rows))[0] if len(rows) else np.empty(0)
        return rows, distances.astype(float)

    def _with_ties_by_path(self, ranked: Ranked, top: int) -> Ranked:
        best = ranked.only(at_the_top(ranked.scores, top))
        return best._replace(opinions=-np.argsort(np.argsort(self._catalog.first_paths(best.rows))))

    def _mask(self, rows: Array) -> Array:
        mask = np.zeros(len(self._catalog.ids), bool)
        mask[rows] = True
        return mask

    @property
    def _catalog(self) -> Catalog:
        return self.tags.scorer.catalog
