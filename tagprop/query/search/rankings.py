"""Images in order by some tags. The votes are read a stretch of rows at a time, so memory stays small."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, Self

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.search.upper_bounds import max_chances, rows_in
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.similarity.search_end import SearchEnd
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.votes import Votes

_OF_A_COPY = -1e-6  # The logarithm of a score that comes just after the owner's own tags.
_TINY = 1e-12


class Matches(NamedTuple):
    """How some rows match one branch, each by its best tag."""

    opinions: Array  # The logarithm of the model's score.
    scores: Array  # The same, after the owner's tags and decisions.
    tag_ids: Array
    votes: Array


class Ranked(NamedTuple):
    """Rows rank by their scores. Among equals, such as those that have every tag from the owner, by the
    opinions, and then the lower row comes first."""

    rows: Array
    scores: Array
    opinions: Array

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> "Ranked":
        return Ranked(*map(np.concatenate, zip((np.empty(0, int), [], []), *parts, strict=True)))

    def only(self, chosen: Array) -> "Ranked":
        return Ranked(*(column[chosen] for column in self))

    def at(self, rows: Array) -> "Ranked":
        """Some of the rows. Both they and all rows ascend."""
        return self.only(np.searchsorted(self.rows, rows))

    def before_last_of(self, other: "Ranked") -> Array:
        """Whether each row would come before that one."""
        row, score, opinion = (column[-1] for column in other)
        wins_a_tie = (self.opinions > opinion) | ((self.opinions == opinion) & (self.rows < row))
        return (self.scores > score) | ((self.scores == score) & wins_a_tie)

    def best(self, top: int) -> "Ranked":
        """In order."""
        chosen = self.only(at_the_top(self.scores, top))
        is_last = chosen.scores == chosen.scores.min(initial=0)
        last = chosen.only(is_last)
        chosen = Ranked.joined([chosen.only(~is_last), last.only(at_the_top(last.opinions, top))])
        return chosen.only(np.lexsort((chosen.rows, -chosen.opinions, -chosen.scores))[:top])


@dataclass(frozen=True)
class TagSearch:
    """The images that have all of some branches, or any of them. `allowed` has an entry for each row."""

    scorer: Scorer
    branches: Sequence[Branch]
    by_probability: bool
    needs_all: bool = True

    @property
    def n_terms(self) -> int:
        """How many scores a row's score is the product of. Of alternatives, only the best one counts."""
        return len(self.branches) if self.needs_all else min(1, len(self.branches))

    def rejected(self) -> Array:
        """The rows that the owner's rejections rule out."""
        return reduce(np.union1d if self.needs_all else np.intersect1d, map(self._rejected, self.branches))

    def given(self) -> Array:
        """Whether the owner's own tags satisfy the search, for each row."""
        return reduce(np.logical_and if self.needs_all else np.logical_or, map(self._given, self.branches))

    def best(self, allowed: Array, top: int) -> Ranked:
        """The stretches come by the most that any of their strips can reach, until that is too little."""
        best, strips = Ranked.joined([]), self._votes.strips
        scores, opinions = reduce(np.add, self._ceilings_of_terms())
        order = np.lexsort((-opinions, -scores))
        order = order[np.logical_or.reduceat(allowed, strips.starts)[order]]
        while len(order):
            is_next = strips.stretch_of[order] == strips.stretch_of[order[0]]
            rows, order = strips.rows_of(np.sort(order[is_next])), order[~is_next]
            best = Ranked.joined([best, self._ranked(rows[allowed[rows]])]).best(top)
            if len(best.rows) == top:
                order = order[
                    Ranked(strips.starts[order], scores[order], opinions[order]).before_last_of(best)
                ]
        return best

    def reaching(self, cutoff: SearchEnd, allowed: Array) -> Ranked:
        """The rows that reach a cutoff, ascending. Strips whose ceilings stay below it are not read."""
        is_worth_reading = cutoff.is_reached([scores for scores, _ in self._ceilings_of_terms()])
        found = []
        for rows in rows_in(self._votes, is_worth_reading, allowed):
            terms = self.terms(rows)
            found.append(_product(rows, terms).only(cutoff.is_reached([term.scores for term in terms])))
        return Ranked.joined(found)

    def at(self, rows: Array) -> Ranked:
        """The rows ascend."""
        return Ranked.joined(list(map(self._ranked, self._votes.stretches.group(rows))))

    def terms(self, rows: Array) -> list[Matches]:
        """How some rows, which ascend, match each branch, or only the best where any of them is enough."""
        matches = [self._matches(branch, rows) for branch in self.branches]
        return [reduce(_better, matches)] if matches and not self.needs_all else matches

    @property
    def _votes(self) -> Votes:
        return self.scorer.head.snapshot[Votes]

    def _ranked(self, rows: Array) -> Ranked:
        return _product(rows, self.terms(rows))

    def _matches(self, branch: Branch, rows: Array) -> Matches:
        matches = reduce(_better, self._of_tags(np.array(branch.tag_ids), rows))
        matches.scores[_among(rows, self._rejected(branch))] = -np.inf
        return matches

    def _of_tags(self, tag_ids: Array, rows: Array) -> Iterator[Matches]:
        scorer = self.scorer
        for group in dense.batches(tag_ids, max(len(rows), self._votes.bands.block_rows)):
            for tag_id, votes in zip(group.tolist(), self._votes.at(group, rows), strict=True):
                opinions = self._opinions(tag_id, rows, votes)
                scores = opinions.copy()
                copied = _among(rows, self._copies(tag_id))
                scores[copied] = np.maximum(scores[copied], _OF_A_COPY)
                for given in scorer.rows_given(tag_id):
                    scores[_among(rows, given)] = 0
                scores[_among(rows, scorer.reviewed.rejected_rows(tag_id))] = -np.inf
                named = np.broadcast_to(scorer.merged.get(tag_id, tag_id), len(rows))
                yield Matches(opinions, scores, named, votes)

    def _opinions(self, tag_id: int, rows: Array, votes: Array) -> Array:
        scorer, is_scored = self.scorer, votes > 0
        if self._goes_by_votes(tag_id):
            opinions = np.full(len(rows), self._log_score(np.zeros(()), tag_id))
            opinions[is_scored] = self._log_score(votes[is_scored], tag_id)
            return opinions
        if classifier := scorer.classifier(tag_id):
            is_scored[_among(rows, classifier.rows)] = True
        opinions, chances = (
            np.full(len(rows), np.log(_TINY)),
            scorer.of_pairs(votes[is_scored], rows[is_scored], tag_id),
        )
        opinions[is_scored] = log_of(chances)
        return opinions

    def _goes_by_votes(self, tag_id: int) -> bool:
        """A lesson has only probabilities, which must compare with those of the rows that it leaves."""
        return not (self.by_probability or tag_id >= self.scorer.n_modelled or self.scorer.is_taught(tag_id))

    def _log_score(self, votes: Array, tag_id: int) -> Array:
        return log_sigmoid(self.scorer.head.logits(votes, tag_id))[0]

    def _copies(self, tag_id: int) -> Array:
        """The copies of images that have a tag. Probabilities are raised for those already."""
        if self.by_probability or tag_id >= self.scorer.n_modelled:
            return np.empty(0, int)
        return self.scorer.copies.rows_with(tag_id)

    def _rejected(self, branch: Branch) -> Array:
        """The rows on which the owner has rejected the branch's own tag, or all of its tags. They ascend."""
        rows_of = self.scorer.reviewed.rejected_rows
        of_all = reduce(np.intersect1d, map(rows_of, branch.tag_ids))
        return of_all if branch.own_id is None else np.union1d(of_all, rows_of(branch.own_id))

    def _given(self, branch: Branch) -> Array:
        given = np.zeros(len(self.scorer.catalog.ids), bool)
        for tag_id in branch.tag_ids:
            rejected = self.scorer.reviewed.rejected_rows(tag_id)
            by_others = given[rejected]
            for rows in self.scorer.rows_given(tag_id):
                given[rows] = True
            given[rejected] = by_others
        given[self._rejected(branch)] = False
        return given

    def _ceilings_of_terms(self) -> list[Array]:
        """For each term, 2 × strips: the scores and the opinions that no row exceeds."""
        if len(self._votes.stretches) == 1:
            return [np.zeros((2, len(self._votes.strips)))]
        ceilings = [reduce(np.maximum, map(self._ceilings_of, branch.tag_ids)) for branch in self.branches]
        return ceilings if self.needs_all else [reduce(np.maximum, ceilings)]

    def _ceilings_of(self, tag_id: int) -> Array:
        if self._goes_by_votes(tag_id):  # A sigmoid may fall as the vote rises.
            ends = np.zeros(()), self._votes.ceilings[:, tag_id]
            opinions = np.maximum(*(self._log_score(votes, tag_id) for votes in ends))
        else:
            opinions = log_of(max_chances(self.scorer, tag_id))
        scores, strips = opinions.copy(), self._votes.strips
        np.maximum.at(scores, strips.of(self._copies(tag_id)), _OF_A_COPY)
        for rows in self.scorer.rows_given(tag_id):
            scores[strips.of(rows)] = 0
        return np.stack([scores, opinions])


def at_the_top(values: Array, top: int) -> Array:
    """The positions of the `top` highest values, and of any that tie with the last of them."""
    # Most rows share the score of no vote, and so many ties make a partition slow.
    above = np.flatnonzero(values > values.min(initial=0))
    if len(above) < top:
        return np.arange(len(values))
    return above[values[above] >= np.partition(values[above], -top)[-top]]


def log_of(chances: Array) -> Array:
    return np.log(np.clip(chances, _TINY, np.exp(_OF_A_COPY)))


def _product(rows: Array, terms: Sequence[Matches]) -> Ranked:
    scores = reduce(np.add, (term.scores for term in terms))
    return Ranked(rows, scores, reduce(np.add, (term.opinions for term in terms)))


def _among(rows: Array, others: Array) -> Array:
    """The positions of the rows that are among the others. Both ascend."""
    if not len(rows):
        return rows
    near = others[slice(*np.searchsorted(others, np.array([rows[0], rows[-1] + 1], others.dtype)))]
    return shared_positions(near, rows)[1]


def _better(first: Matches, second: Matches) -> Matches:
    is_tied = first.scores == second.scores
    stays = np.where(is_tied, first.opinions >= second.opinions, first.scores > second.scores)
    return Matches(*(np.where(stays, *pair) for pair in zip(first, second, strict=True)))
