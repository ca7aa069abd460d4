"""A search by text finds what the text describes, and the images whose captions or names have its words."""

from dataclasses import dataclass

import numpy as np

from tagprop.catalog.image_sets import NO_IDS, ImageSet, is_among, union
from tagprop.compiled import Array, Ids
from tagprop.errors import InputError
from tagprop.model.likelihood import log_sigmoid
from tagprop.query.search.by_facts import ids_with_words
from tagprop.query.search.rankings import log_of
from tagprop.scoring.similarity.texts import TextMatch, TextMatcher

MAX_TEXT_LETTERS = 1000
_EVEN_MATCH = 2  # The evidence at which a text's score is 0.5.
_SLOPE = 2  # How far a poor match counts, beside a tag.
# An image that has the words lacks only this fraction of what it lacked of 1. No other image reaches that.
_DOUBT = 0.001


@dataclass(frozen=True)
class TextSearch:
    """All ids ascend. Scores are logarithms."""

    match: TextMatch | None  # None where the descriptors read no text.
    with_words: Ids

    @classmethod
    def of(cls, matcher: TextMatcher, text: str) -> "TextSearch":
        if len(text) > MAX_TEXT_LETTERS:
            raise InputError(f"The text is past the limit of {MAX_TEXT_LETTERS:,} characters.")
        with_words = ids_with_words(matcher.snapshot.catalog, text)
        # With no such image and no encoder, the matcher's error says what is missing.
        return cls(matcher.match(text) if matcher.can_be_read or not len(with_words) else None, with_words)

    def candidates(self, among: ImageSet) -> Ids:
        described = self.match.candidates(among) if self.match else NO_IDS
        return union(described, among.only(self.with_words).ids())

    def scores(self, ids: Ids, by_probability: bool = True) -> Array:
        if not self.match:
            scores = log_of(np.zeros(len(ids)))
        elif by_probability:
            scores = log_of(self.match.probabilities(ids))
        else:
            scores = log_sigmoid(_SLOPE * (self.match.evidence(ids).astype(float) - _EVEN_MATCH))[0]
        if not len(self.with_words):
            return scores
        return np.where(
            is_among(ids, self.with_words),
            np.log1p(_DOUBT * np.expm1(scores)),
            scores + np.log1p(-2 * _DOUBT),
        )
