"""The scores that measures are taken from: of the test rows, or of the training rows, fold by fold."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import Votes, slabs

_VOTES_A_LABEL = 100
_LEAST_SHARE = 50  # A word costs a sort of all the rows, however few votes it has.
_MOST_VOTES = 3_000_000


class HeldOut:
    def __init__(self, snapshot: Snapshot) -> None:
        self.catalog = snapshot.catalog
        self.rows = np.flatnonzero(self.catalog.evaluated)
        self.votes = Votes(snapshot.store.piece(snapshot.manifest.held_out))
        self._model = snapshot.model()
        sigmoids = snapshot.summary("held_out")["fold_sigmoids"]
        self._sigmoids = None if sigmoids is None else np.array(sigmoids)
        if sigmoids is not None:
            self._folds = snapshot.array("folds", "folds").whole()

    @cached_property
    def truth(self) -> sparse.csc_array:
        """Evaluated rows × words."""
        return self.catalog.truth[self.rows].tocsc()

    def columns(self, words: Array) -> Iterator[Array]:
        """The logits of the evaluated rows, for each in turn of the given words, which ascend."""
        votes, places = self.votes.columns(words), np.cumsum(self.catalog.evaluated) - 1
        folds = 0 if self._sigmoids is None else self._folds[self.rows]
        for column, word in enumerate(words):
            entries, own = slice(*votes.indptr[column : column + 2]), np.zeros(len(self.rows))
            own[places[votes.indices[entries]]] = votes.data[entries]
            yield self._logits(own, folds, word)

    def relevant(self, word: int) -> Array:
        present = np.zeros(len(self.rows), bool)
        present[self.truth.indices[slice(*self.truth.indptr[word : word + 2])]] = True
        return present

    def tag_groups(self, words: Array) -> list[Array]:
        """Places in `words`, in groups whose votes one task can hold. Votes follow a word's frequency."""
        counts = np.diff(self.truth.indptr)[words]
        expected = np.minimum(len(self.rows), _VOTES_A_LABEL * counts) + len(self.rows) // _LEAST_SHARE
        return np.split(
            np.arange(len(words)), np.flatnonzero(np.diff(np.cumsum(expected) // _MOST_VOTES)) + 1
        )

    def block(self, index: int, among: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """The evaluated rows of one block, a few at a time, with their logits for every word."""
        span, among = self.votes.chunking.row_range(index), self.rows if among is None else among
        rows = among[slice(*np.searchsorted(among, [span.start, span.stop]))]
        votes = self.votes.block(index)
        for slab in slabs(rows, self.votes.n_tags):
            yield slab, dense.scores(votes[slab - span.start], partial(self._of_images, slab))

    def of_rows(self, rows: Array) -> Array:
        """Logits of a few evaluated rows, which ascend, for every word."""
        blocks = np.unique(rows // self.votes.chunking.block_rows)
        return np.concatenate([logits for index in blocks for _, logits in self.block(index, rows)])

    def _of_images(self, rows: Array, votes: Array, images: Array, words: Array) -> Array:
        return self._logits(votes, 0 if self._sigmoids is None else self._folds[rows[images]], words)

    def _logits(self, votes: Array, folds: Any, words: Any) -> Array:
        if self._sigmoids is None:
            return self._model.logits(votes, words)
        alpha, beta = self._sigmoids
        return alpha[folds, words] * (2 * votes.astype(np.float64) - 1) + beta[folds, words]
