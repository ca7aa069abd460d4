"""Images in order: for a search, and for the review of one tag."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.likelihood import log_sigmoid
from tagprop.store.catalog import Reviewed
from tagprop.store.snapshot import Snapshot

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.


class Found(NamedTuple):
    """`given` says which of the words are the owner's own. It and `votes` are rows × words."""

    rows: Array
    scores: Array
    given: Array
    votes: Array


class Rankings:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot, self._catalog = snapshot, snapshot.catalog
        self._model, self._votes = snapshot.model(), snapshot.votes()

    def search(self, words: Array, reviewed: Reviewed, top: int, untagged: bool) -> Found:
        votes, n_rows = self._votes.columns(words), len(self._catalog.ids)
        chances, scores, given = np.zeros(n_rows), np.zeros(n_rows), []
        for column, word in enumerate(words):
            entries = slice(*votes.indptr[column : column + 2])
            own = np.full(n_rows, log_sigmoid(self._model.logits(np.zeros(()), word))[0])
            own[votes.indices[entries]] = log_sigmoid(self._model.logits(votes.data[entries], word))[0]
            chances += own
            given.append(self._given(word, reviewed))
            own[given[-1]] = 0
            own[reviewed.rejected[:, [word]].tocoo().row] = -np.inf
            scores += own
        if untagged:
            scores[self._catalog.training] = -np.inf
        rows = _at_the_top(np.flatnonzero(np.isfinite(scores)), scores, top)
        # Among equals, such as the images that have every tag from the owner, the model's opinion decides.
        tied = scores[rows] == scores[rows].min(initial=0)
        rows = np.concatenate([rows[~tied], _at_the_top(rows[tied], chances, top)])
        rows = rows[np.lexsort((-chances[rows], -scores[rows]))[:top]]
        are_given = np.stack([own[rows] for own in given], axis=1)
        return Found(rows, np.exp(scores[rows]), are_given, votes[rows].toarray())

    def probabilities(self, votes: Array, rows: Array, words: Array | int) -> Array:
        return self._snapshot.probability(self._votes.all_remoteness)(votes, rows, words)

    def queue(self, word: int, queue: Queue, reviewed: Reviewed) -> tuple[Array, Array]:
        """The undecided rows, most urgent first, and their probabilities."""
        catalog, votes = self._catalog, self._votes.columns([word]).toarray()[:, 0]
        given = self._given(word, reviewed)
        waiting = {
            "proposals": ~catalog.training & ~reviewed.done & (votes > 0),
            "missing": catalog.training & ~given & (votes > 0),
            "wrong": given,
        }[queue]
        waiting[(reviewed.accepted + reviewed.rejected)[:, [word]].tocoo().row] = False
        rows = np.flatnonzero(waiting)
        if queue == "proposals":  # A test image may have the tag already.
            rows = rows[~catalog.given[rows][:, [word]].toarray()[:, 0]]
        chances = self.probabilities(votes[rows], rows, word)
        if queue == "wrong":
            order = np.argsort(chances, kind="stable")
        else:
            order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= LEAST_QUEUED)]
        return rows[order], chances[order]

    def _given(self, word: int, reviewed: Reviewed) -> Array:
        given = np.zeros(len(self._catalog.ids), bool)
        given[self._labels.indices[slice(*self._labels.indptr[word : word + 2])]] = True
        given[reviewed.accepted[:, [word]].tocoo().row] = True
        return given

    @cached_property
    def _labels(self) -> sparse.csc_array:
        return self._catalog.given_in_training.tocsc()


def _at_the_top(rows: Array, values: Array, top: int) -> Array:
    """The `top` rows with the highest values, and any that tie with the last of them."""
    own = values[rows]
    return rows if len(rows) <= top else rows[own >= np.partition(own, -top)[-top]]
