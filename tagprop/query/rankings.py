"""Images in order: for a search, and for the review of one tag."""

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.heads.head import Head
from tagprop.model.likelihood import log_sigmoid
from tagprop.store.artifacts.catalog import Reviewed
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.


class Found(NamedTuple):
    """The best rows for some tags. `given` marks the owner's own tags. It and `votes` are rows × tags."""

    tag_ids: Array
    rows: Array
    scores: Array
    given: Array
    votes: Array


class Rankings:
    def __init__(self, head: Head) -> None:
        self._head, self._catalog, self._votes = head, head.snapshot.catalog, head.snapshot[Votes]

    def search(self, tag_ids: Array, reviewed: Reviewed, top: int, untagged: bool) -> Found:
        votes, n_rows = self._votes.columns(tag_ids), len(self._catalog.ids)
        chances, scores, given = np.zeros(n_rows), np.zeros(n_rows), []
        for column, tag_id in enumerate(tag_ids):
            entries = slice(*votes.indptr[column : column + 2])
            log_scores = np.full(n_rows, log_sigmoid(self._head.logits(np.zeros(()), tag_id))[0])
            log_scores[votes.indices[entries]] = log_sigmoid(self._head.logits(votes.data[entries], tag_id))[
                0
            ]
            chances += log_scores
            given.append(self._given(tag_id, reviewed))
            log_scores[given[-1]] = 0
            log_scores[reviewed.rejected[:, [tag_id]].tocoo().row] = -np.inf
            scores += log_scores
        if untagged:
            scores[self._catalog.training] = -np.inf
        rows = _at_the_top(np.flatnonzero(np.isfinite(scores)), scores, top)
        # Among equals, such as the images that have every tag from the owner, the model's opinion decides.
        tied = scores[rows] == scores[rows].min(initial=0)
        rows = np.concatenate([rows[~tied], _at_the_top(rows[tied], chances, top)])
        rows = rows[np.lexsort((-chances[rows], -scores[rows]))[:top]]
        are_given = np.stack([is_given[rows] for is_given in given], axis=1)
        return Found(tag_ids, rows, np.exp(scores[rows]), are_given, votes[rows].toarray())

    def probabilities(self, votes: Array, rows: Array, tag_ids: Array | int) -> Array:
        return self._head.probability(self._remoteness)(votes, rows, tag_ids)

    def queue(self, tag_id: int, queue: Queue, reviewed: Reviewed) -> tuple[Array, Array]:
        """The undecided rows, most urgent first, and their probabilities."""
        catalog, votes = self._catalog, self._votes.columns([tag_id]).toarray()[:, 0]
        given = self._given(tag_id, reviewed)
        waiting = {
            "proposals": ~catalog.training & ~reviewed.done & (votes > 0),
            "missing": catalog.training & ~given & (votes > 0),
            "wrong": given,
        }[queue]
        waiting[(reviewed.accepted + reviewed.rejected)[:, [tag_id]].tocoo().row] = False
        rows = np.flatnonzero(waiting)
        if queue == "proposals":  # A test image may have the tag already.
            rows = rows[~catalog.given[rows][:, [tag_id]].toarray()[:, 0]]
        chances = self.probabilities(votes[rows], rows, tag_id)
        if queue == "wrong":
            order = np.argsort(chances, kind="stable")
        else:
            order = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances >= LEAST_QUEUED)]
        return rows[order], chances[order]

    def _given(self, tag_id: int, reviewed: Reviewed) -> Array:
        given = np.zeros(len(self._catalog.ids), bool)
        given[self._labels.indices[slice(*self._labels.indptr[tag_id : tag_id + 2])]] = True
        given[reviewed.accepted[:, [tag_id]].tocoo().row] = True
        return given

    @cached_property
    def _remoteness(self) -> Array:
        return self._votes.remoteness.whole()

    @cached_property
    def _labels(self) -> sparse.csc_array:
        return self._catalog.given_in_training.tocsc()


def _at_the_top(rows: Array, values: Array, top: int) -> Array:
    """The `top` rows with the highest values, and any that tie with the last of them."""
    row_values = values[rows]
    return rows if len(rows) <= top else rows[row_values >= np.partition(row_values, -top)[-top]]
