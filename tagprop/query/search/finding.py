"""One search, by any mixture of tags and other criteria. With neither, it lists the images by their paths."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

from tagprop.catalog.branches import Branch
from tagprop.catalog.image_sets import NO_IDS, ImageSet, is_among, union
from tagprop.compiled import Array, Ids, Mask
from tagprop.query.search.by_text import TextSearch
from tagprop.query.search.criteria import Criteria
from tagprop.query.search.rankings import Ranked, TagSearch, top_with_ties
from tagprop.scoring.similarity.images import ImageSimilarity
from tagprop.scoring.similarity.search_end import cutoff_for
from tagprop.scoring.similarity.texts import TextMatch

# "likely" lists the images that match and "unlikely" the others, both by their probability. "probability"
# lists the two together, and "score" does so by the model's score.
Order = Literal["likely", "unlikely", "probability", "score"]

MAX_SIMILAR = 2000
_BY_DATE = "(SELECT taken FROM facts WHERE facts.id = images.id) DESC NULLS LAST, path"
_SHARPNESS = 3  # How far a distance counts, beside a tag.


class Found(NamedTuple):
    """The best images of a search, in order, and counts of all its images."""

    search: TagSearch
    ids: Ids
    scores: Array
    given: Mask  # Whether the owner's own tags satisfy the search. If it has no tags, any tag does.
    total: int
    n_given: int
    n_unlikely: int  # The images past the end, which the order "likely" leaves out.
    n_undated: int  # The images that a search by date leaves out, as they have none.
    text: TextMatch | None


@dataclass(frozen=True)
class Search:
    tags: TagSearch  # It may have no branch.
    unwanted: list[Branch]
    text: TextSearch | None
    criteria: Criteria
    similarity: ImageSimilarity

    def find(self, top: int | None, order: Order) -> Found:
        """Find the first `top` images of an order, or with None all of them."""
        allowed, n_undated = self.criteria.by_date(self._allowed())
        top, n_unlikely = top or allowed.catalog.n_images, 0
        if not (self.tags.branches or self.criteria.ranks):  # Every allowed image is a match.
            counted = allowed.only(NO_IDS) if order == "unlikely" else allowed
            best = Ranked.unscored(counted.first_by(_BY_DATE if self.criteria.newest_first else "path", top))
        elif order == "likely":
            ranked = self._matches(allowed)
            counted, best = allowed.only(ranked.ids), self._best(ranked, top)
            n_unlikely = allowed.size - len(ranked.ids)
        else:
            if order == "unlikely":
                allowed = allowed.without(self._matches(allowed).ids)
            if self.criteria.ranks:
                ranked = self._by_likeness_or_text(allowed)
                counted, best = allowed.only(ranked.ids), self._best(ranked, top)
            else:
                counted, best = allowed, self.tags.best(allowed, top)
        is_given, n_given = self._given(best.ids, counted)
        scores = np.exp(best.scores)
        counts, text = (counted.size, n_given, n_unlikely, n_undated), self.text.match if self.text else None
        return Found(self.tags, best.ids, scores, is_given, *counts, text)

    def _allowed(self) -> ImageSet:
        """Choose the images that may be listed at all, whatever their dates."""
        scorer, allowed = self.tags.scorer, self.criteria.allowed(self.similarity.snapshot)
        if self.tags.branches:
            allowed = allowed.without(self.tags.rejected_ids())
        elif self.criteria.untagged:
            allowed = allowed.where("NOT tagged").without(scorer.decisions.accepted_ids())
        if self.unwanted:  # Exactly the images that a search for any of these tags would list are left out.
            with_unwanted = TagSearch(scorer, self.unwanted, by_probability=True, needs_all=False)
            allowed = allowed.without(with_unwanted.reaching(cutoff_for(1), allowed).ids)
        return allowed

    def _given(self, best_ids: Ids, counted: ImageSet) -> tuple[Mask, int]:
        """Give `Found.given` and `Found.n_given`."""
        if self.tags.branches:
            given_ids = self.tags.given_ids()
            return is_among(best_ids, given_ids), counted.only(given_ids).size
        accepted, tagged = self.tags.scorer.decisions.accepted_ids(), counted.where("tagged")
        is_given = is_among(best_ids, union(accepted, tagged.only(np.sort(best_ids)).ids()))
        return is_given, tagged.without(accepted).size + counted.only(accepted).size

    def _matches(self, allowed: ImageSet) -> Ranked:
        """Find the matches. They score their probability, or with a similar image their likeness."""
        cutoff = cutoff_for(self.tags.n_terms + bool(self.text))
        if self.tags.branches:
            found = self.tags.reaching(cutoff, allowed)
            allowed = allowed.only(found.ids)
        if self.text:
            ids = self.text.candidates(allowed)
            found = found.at(ids) if self.tags.branches else Ranked.unscored(ids)
            of_text = self.text.scores(ids)
            found = found._replace(scores=found.scores + of_text)
            has_each_term = of_text >= np.log(cutoff.of_each)
            found = found.only(has_each_term & (found.scores >= np.log(cutoff.of_product)))
            allowed = allowed.only(found.ids)
        if self.criteria.like is not None:
            ids, distances = self._nearest(allowed)
            found = found.at(ids) if self.tags.branches else Ranked.unscored(ids)
            found = found._replace(scores=-_SHARPNESS * distances)
            found = found.only(distances <= self.similarity.max_distance_of_alike)
        return found

    def _by_likeness_or_text(self, allowed: ImageSet) -> Ranked:
        """Score the most similar images, or else the text's candidates, whether they match or not."""
        if self.criteria.like is not None:
            ids, distances = self._nearest(allowed)
            scores = -_SHARPNESS * distances
        else:
            assert self.text
            ids = self.text.candidates(allowed)
            if self.tags.branches and len(ids) < allowed.size:
                ids = union(ids, np.sort(self.tags.best(allowed, MAX_SIMILAR).ids))
            scores = np.zeros(len(ids))
        if self.text:
            scores += self.text.scores(ids, self.tags.by_probability)
        by_tags = self.tags.at(ids) if self.tags.branches else Ranked.unscored(ids)
        return by_tags._replace(scores=scores + by_tags.scores)

    def _nearest(self, allowed: ImageSet) -> tuple[Ids, Array]:
        """Find the images that are nearest to the similar image. Gives ascending ids, and their distances."""
        similarity, like = self.similarity, self.criteria.like
        assert like is not None
        vectors = similarity.vectors(np.array([like])) if isinstance(like, int) else like
        ids = (
            allowed.ids()
            if similarity.is_small
            else np.sort(similarity.nearest(vectors, MAX_SIMILAR, allowed)[0])
        )
        distances = similarity.to_stored(vectors, ids)[0] if len(ids) else np.empty(0)
        kept = np.sort(np.argsort(distances, kind="stable")[:MAX_SIMILAR])
        return ids[kept], distances[kept].astype(float)

    def _best(self, ranked: Ranked, top: int) -> Ranked:
        """Order the best images. Without tags, their paths break ties."""
        if not self.tags.branches:
            ranked = ranked.only(top_with_ties(ranked.scores, top))
            paths = self.tags.scorer.catalog.first_paths(ranked.ids)
            ranked = ranked._replace(tie_breakers=-np.argsort(np.argsort(paths)))
        return ranked.best(top)
