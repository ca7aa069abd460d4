"""Ranking images by some tags. Votes are read a batch at a time, and only from the zones that can matter.

All scores here are logarithms, so a product of scores is a sum. Lists of ids ascend, unless they are ranked.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, reduce
from typing import NamedTuple, Self

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.catalog.image_sets import NO_IDS, ImageSet, is_among, union
from tagprop.compiled import Array, Ids, Mask
from tagprop.model import dense
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.search.upper_bounds import max_probabilities
from tagprop.scoring.copies import copies_with_tag
from tagprop.scoring.scorer import Scorer
from tagprop.scoring.similarity.search_end import SearchEnd
from tagprop.scoring.zones import ids_in_zones

_SCORE_OF_A_COPY = -1e-6  # Just below the score of the owner's own tags, which is 0.
_MIN_PROBABILITY = 1e-12


class BranchScores(NamedTuple):
    """How some images match one branch, each by its best tag there."""

    model_scores: Array
    scores: Array  # The same, after the owner's tags and decisions.
    tag_ids: Ids
    votes: Array


class Ranked(NamedTuple):
    """Images rank by their scores, then by their tie-breakers, and then the lower id comes first."""

    ids: Ids
    scores: Array
    tie_breakers: Array  # Usually the model's scores, which order the images that the owner has tagged.

    @classmethod
    def unscored(cls, ids: Ids) -> "Ranked":
        return Ranked(ids, np.zeros(len(ids)), np.zeros(len(ids)))

    @classmethod
    def joined(cls, rankings: Sequence[Self]) -> "Ranked":
        return Ranked(*map(np.concatenate, zip(cls.unscored(NO_IDS), *rankings, strict=True)))

    def only(self, chosen: Array) -> "Ranked":
        return Ranked(*(column[chosen] for column in self))

    def at(self, ids: Ids) -> "Ranked":
        return self.only(np.searchsorted(self.ids, ids))

    def beats_last_of(self, other: "Ranked") -> Mask:
        last_id, score, tie_breaker = (column[-1] for column in other)
        is_earlier = self.ids < last_id
        wins_tie = (self.tie_breakers > tie_breaker) | ((self.tie_breakers == tie_breaker) & is_earlier)
        return (self.scores > score) | ((self.scores == score) & wins_tie)

    def best(self, top: int) -> "Ranked":
        """Keep the best images, in order. Only those that can be among them are sorted."""
        chosen = self.only(top_with_ties(self.scores, top))
        is_last = chosen.scores == chosen.scores.min(initial=0)
        last = chosen.only(is_last)
        chosen = Ranked.joined([chosen.only(~is_last), last.only(top_with_ties(last.tie_breakers, top))])
        return chosen.only(np.lexsort((chosen.ids, -chosen.tie_breakers, -chosen.scores))[:top])


@dataclass(frozen=True)
class TagSearch:
    """A search for the images that have all of some branches, or any of them."""

    scorer: Scorer
    branches: Sequence[Branch]
    by_probability: bool  # Or else by the model's score.
    needs_all: bool = True

    @property
    def n_terms(self) -> int:
        """The number of scores that make an image's score. Of alternatives, only the best one counts."""
        return len(self.branches) if self.needs_all else min(1, len(self.branches))

    def rejected_ids(self) -> Ids:
        """List the images that the owner's rejections rule out."""
        return reduce(union if self.needs_all else _intersection, map(self._rejected_ids, self.branches))

    def given_ids(self) -> Ids:
        """List the images whose tags from the owner satisfy the search."""
        return reduce(_intersection if self.needs_all else union, map(self._given_ids, self.branches))

    def best(self, allowed: ImageSet, top: int) -> Ranked:
        """Read the zones with the highest upper bounds first, until no other zone can hold a better image."""
        votes, best = self.scorer.votes, Ranked.unscored(NO_IDS)
        bounds = Ranked(np.arange(votes.n_zones) * votes.zone_size, *reduce(np.add, self._bounds_of_terms()))
        priority, is_promising = np.empty(votes.n_zones), np.ones(votes.n_zones, bool)
        priority[np.lexsort((-bounds.tie_breakers, -bounds.scores))] = np.arange(votes.n_zones, 0, -1)
        for ids in ids_in_zones(votes, is_promising, allowed, priority):
            best = Ranked.joined([best, _product(ids, self.terms(ids))]).best(top)
            if len(best.ids) == top:
                is_promising &= bounds.beats_last_of(best)
        return best

    def reaching(self, cutoff: SearchEnd, allowed: ImageSet) -> Ranked:
        """Find the images that reach a cutoff. Zones whose upper bounds stay below it are not read."""
        is_promising, found = cutoff.is_reached([scores for scores, _ in self._bounds_of_terms()]), []
        for ids in ids_in_zones(self.scorer.votes, is_promising, allowed):
            terms = self.terms(ids)
            found.append(_product(ids, terms).only(cutoff.is_reached([term.scores for term in terms])))
        return Ranked.joined(found)

    def at(self, ids: Ids) -> Ranked:
        return Ranked.joined([_product(batch, self.terms(batch)) for batch in self.scorer.votes.batches(ids)])

    def terms(self, ids: Ids) -> list[BranchScores]:
        """Score some images on each branch, or only on their best where any branch is enough."""
        terms = [reduce(_better, self._score_tags(branch, ids)) for branch in self.branches]
        for branch, term in zip(self.branches, terms, strict=True):
            term.scores[is_among(ids, self._rejected_ids(branch))] = -np.inf
        return [reduce(_better, terms)] if terms and not self.needs_all else terms

    def _score_tags(self, branch: Branch, ids: Ids) -> Iterator[BranchScores]:
        for tag_ids in dense.batches(np.array(branch.tag_ids), len(ids)):
            for tag_id, votes in zip(tag_ids.tolist(), self.scorer.votes.of_tags(tag_ids, ids), strict=True):
                model_scores, known = self._model_scores(tag_id, ids, votes), self._known[tag_id]
                scores = model_scores.copy()
                np.maximum(scores, _SCORE_OF_A_COPY, out=scores, where=is_among(ids, known.copies))
                scores[is_among(ids, known.tagged)] = 0
                scores[is_among(ids, known.rejected)] = -np.inf
                shown_tag = np.broadcast_to(self.scorer.merged.get(tag_id, tag_id), len(ids))
                yield BranchScores(model_scores, scores, shown_tag, votes)

    def _model_scores(self, tag_id: int, ids: Ids, votes: Array) -> Array:
        is_scored = votes > 0
        if self._goes_by_votes(tag_id):
            scores = np.full(len(ids), self._score_of_votes(np.zeros(()), tag_id))
            scores[is_scored] = self._score_of_votes(votes[is_scored], tag_id)
            return scores
        if classifier := self.scorer.classifier(tag_id):
            is_scored |= is_among(ids, classifier.ids)
        scores = np.full(len(ids), np.log(_MIN_PROBABILITY))
        scores[is_scored] = log_of(self.scorer.of_pairs(votes[is_scored], ids[is_scored], tag_id))
        return scores

    def _goes_by_votes(self, tag_id: int) -> bool:
        """A classifier gives only probabilities, so the images that it leaves out must get those too."""
        return not (self.by_probability or tag_id >= self.scorer.n_modelled or self.scorer.is_taught(tag_id))

    def _score_of_votes(self, votes: Array, tag_id: int) -> Array:
        return log_sigmoid(self.scorer.head.logits(votes, tag_id))[0]

    def _rejected_ids(self, branch: Branch) -> Ids:
        """List the images on which the owner has rejected the branch's own tag, or all of its tags."""
        of_all = reduce(_intersection, (self._known[tag_id].rejected for tag_id in branch.tag_ids))
        return of_all if branch.own_id is None else union(of_all, self._known[branch.own_id].rejected)

    def _given_ids(self, branch: Branch) -> Ids:
        of_tags = (self._known[tag_id] for tag_id in branch.tag_ids)
        ids = union(*(known.tagged[~is_among(known.tagged, known.rejected)] for known in of_tags))
        return ids[~is_among(ids, self._rejected_ids(branch))]

    def _bounds_of_terms(self) -> list[Array]:
        """For each term, give upper bounds on the scores and on the model's scores: 2 × zones."""
        if len(self.scorer.votes.batch_starts) == 1:
            return [np.zeros((2, self.scorer.votes.n_zones))]
        bounds = [reduce(np.maximum, map(self._bounds_of_tag, branch.tag_ids)) for branch in self.branches]
        return bounds if self.needs_all else [reduce(np.maximum, bounds)]

    def _bounds_of_tag(self, tag_id: int) -> Array:
        votes, known = self.scorer.votes, self._known[tag_id]
        if self._goes_by_votes(tag_id):  # A sigmoid may fall as the vote rises.
            extremes = np.zeros(()), votes.max_votes(tag_id)
            model_scores = np.maximum(*(self._score_of_votes(extreme, tag_id) for extreme in extremes))
        else:
            model_scores = log_of(max_probabilities(self.scorer, tag_id))
        scores = model_scores.copy()
        np.maximum.at(scores, known.copies // votes.zone_size, _SCORE_OF_A_COPY)
        scores[known.tagged // votes.zone_size] = 0
        return np.stack([scores, model_scores])

    @cached_property
    def _known(self) -> dict[int, "_KnownImages"]:
        scorer, known = self.scorer, {}
        for tag_id in {tag_id for branch in self.branches for tag_id in branch.tag_ids}:
            # Probabilities are raised for copies already.
            copies = NO_IDS if self.by_probability else copies_with_tag(scorer.head.snapshot, tag_id)
            rejected = scorer.decisions.rejected_ids(tag_id)
            known[tag_id] = _KnownImages(scorer.ids_tagged(tag_id), rejected, copies)
        return known


class _KnownImages(NamedTuple):
    """The images whose score for one tag does not come from the model."""

    tagged: Ids
    rejected: Ids
    copies: Ids


def top_with_ties(values: Array, top: int) -> Array:
    """Give the positions of the `top` highest values, and of any that tie with the last of them.

    >>> top_with_ties(np.array([-3.0, -1.0, -2.0, -2.0]), 2).tolist()
    [1, 2, 3]
    """
    # Most images share the score of no vote, and so many ties make a partition slow.
    above = np.flatnonzero(values > values.min(initial=0))
    if len(above) < top:
        return np.arange(len(values))
    return above[values[above] >= np.partition(values[above], -top)[-top]]


def log_of(probabilities: Array) -> Array:
    return np.log(np.clip(probabilities, _MIN_PROBABILITY, np.exp(_SCORE_OF_A_COPY)))


def _product(ids: Ids, terms: Sequence[BranchScores]) -> Ranked:
    scores = reduce(np.add, (term.scores for term in terms))
    return Ranked(ids, scores, reduce(np.add, (term.model_scores for term in terms)))


def _intersection(ids: Ids, others: Ids) -> Ids:
    return ids[is_among(ids, others)]


def _better(first: BranchScores, second: BranchScores) -> BranchScores:
    is_tied = first.scores == second.scores
    is_first = np.where(is_tied, first.model_scores >= second.model_scores, first.scores > second.scores)
    return BranchScores(*(np.where(is_first, *pair) for pair in zip(first, second, strict=True)))
