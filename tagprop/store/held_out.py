"""The scores that measures are taken from: of the test rows, or of the training rows, fold by fold."""

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import Votes, slabs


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

    def columns(self, words: Array) -> Array:
        """Logits of the evaluated rows × the given words, which ascend."""
        return self._logits(self.votes.columns(words).toarray()[self.rows], self.rows, words)

    def block(self, index: int, among: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """The evaluated rows of one block, a few at a time, with their logits for every word."""
        span, among = self.votes.chunking.block(index), self.rows if among is None else among
        rows = among[slice(*np.searchsorted(among, [span.start, span.stop]))]
        votes, words = self.votes.block(index), np.arange(self.votes.n_words)
        for slab in slabs(rows, len(words)):
            yield slab, self._logits(votes[slab - span.start].toarray(), slab, words)

    def of_rows(self, rows: Array) -> Array:
        """Logits of a few evaluated rows, which ascend, for every word."""
        blocks = np.unique(rows // self.votes.chunking.block_rows)
        return np.concatenate([logits for index in blocks for _, logits in self.block(index, rows)])

    def _logits(self, votes: Array, rows: Array, words: Array) -> Array:
        if self._sigmoids is None:
            return self._model.logits(votes, words)
        alpha, beta = self._sigmoids[:, :, words][:, self._folds[rows]]
        return alpha * (2 * votes.astype(np.float64) - 1) + beta
