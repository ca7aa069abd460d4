"""Images in order: for a search, and for the review of one tag."""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from tagprop.catalog.branches import Branch
from tagprop.compiled import Array
from tagprop.heads.head import Head
from tagprop.heads.probabilities import Probabilities
from tagprop.model import dense
from tagprop.model.likelihood import log_sigmoid
from tagprop.store.artifacts.catalog import Reviewed
from tagprop.store.artifacts.votes import Votes

Queue = Literal["proposals", "missing", "wrong"]
LEAST_QUEUED = 0.02  # The probability below which an absent tag is not worth a look.
_OF_A_COPY = -1e-6  # The logarithm of a score that comes just after the owner's own tags.
_SPARSITY = 10  # A branch's tags are read in groups, as if one row in this many had a vote for each.


class Found(NamedTuple):
    """The best rows for some branches. The last three arrays are rows × branches."""

    rows: Array
    scores: Array
    given: Array  # Whether the owner gave a tag of the branch.
    tag_ids: Array  # The branch's best tag.
    votes: Array  # For that tag.


class _Matches(NamedTuple):
    """How each row of the catalog matches one branch, by its best tag."""

    opinions: Array  # The logarithm of the model's score.
    scores: Array  # The same, after the owner's tags and decisions.
    given: Array
    tag_ids: Array
    votes: Array


class Rankings:
    def __init__(self, head: Head) -> None:
        self._head, self._catalog, self._votes = head, head.snapshot.catalog, head.snapshot[Votes]

    def search(
        self,
        branches: Sequence[Branch],
        probabilities: Probabilities,
        reviewed: Reviewed,
        top: int,
        untagged: bool,
    ) -> Found:
        matches = [self._of_branch(branch, probabilities, reviewed) for branch in branches]
        opinions, scores = (reduce(np.add, columns) for columns in list(zip(*matches, strict=True))[:2])
        if untagged:
            scores[self._catalog.training] = -np.inf
        rows = _at_the_top(np.flatnonzero(np.isfinite(scores)), scores, top)
        # Among equals, such as the images that have every tag from the owner, the model's opinion decides.
        tied = scores[rows] == scores[rows].min(initial=0)
        rows = np.concatenate([rows[~tied], _at_the_top(rows[tied], opinions, top)])
        rows = rows[np.lexsort((-opinions[rows], -scores[rows]))[:top]]
        by_branch = [(match.given[rows], match.tag_ids[rows], match.votes[rows]) for match in matches]
        return Found(
            rows,
            np.exp(scores[rows]),
            *(np.stack(columns, axis=1) for columns in zip(*by_branch, strict=True)),
        )

    def _of_branch(self, branch: Branch, probabilities: Probabilities, reviewed: Reviewed) -> _Matches:
        best = reduce(_better, self._of_tags(np.array(branch.tag_ids), probabilities, reviewed))
        if branch.own_id is not None:
            best.scores[reviewed.rejected[:, [branch.own_id]].tocoo().row] = -np.inf
        return best

    def _of_tags(
        self, tag_ids: Array, probabilities: Probabilities, reviewed: Reviewed
    ) -> Iterator[_Matches]:
        n_rows, copies = len(self._catalog.ids), np.flatnonzero(probabilities.originals >= 0)
        for group in dense.slabs(tag_ids, n_rows // _SPARSITY):
            stored = self._votes.columns(group)
            for column, tag_id in enumerate(group):
                entries = slice(*stored.indptr[column : column + 2])
                voted, votes = stored.indices[entries], np.zeros(n_rows, np.float32)
                votes[voted] = stored.data[entries]
                opinions = np.full(n_rows, log_sigmoid(self._head.logits(np.zeros(()), tag_id))[0])
                opinions[voted] = log_sigmoid(self._head.logits(stored.data[entries], tag_id))[0]
                scores, given = opinions.copy(), self._given(tag_id, reviewed)
                if len(copies):
                    copied = copies[probabilities.are_copied(probabilities.originals[copies], tag_id)]
                    scores[copied] = np.maximum(scores[copied], _OF_A_COPY)
                scores[given] = 0
                scores[reviewed.rejected[:, [tag_id]].tocoo().row] = -np.inf
                yield _Matches(opinions, scores, given, np.broadcast_to(tag_id, n_rows), votes)

    def queue(
        self, tag_id: int, queue: Queue, probabilities: Probabilities, reviewed: Reviewed
    ) -> tuple[Array, Array]:
        """The undecided rows, most urgent first, and their probabilities."""
        catalog, votes = self._catalog, self._votes.columns([tag_id]).toarray()[:, 0]
        given = self._given(tag_id, reviewed)
        waiting = {
            "proposals": ~catalog.training & ~reviewed.done & (votes > 0),
            "missing": catalog.training & ~given & ~reviewed.done & (votes > 0),
            "wrong": given,
        }[queue]
        waiting[(reviewed.accepted + reviewed.rejected)[:, [tag_id]].tocoo().row] = False
        rows = np.flatnonzero(waiting)
        if queue == "proposals":  # A test image may have the tag already.
            rows = rows[~catalog.given[rows][:, [tag_id]].toarray()[:, 0]]
        chances = probabilities.of_pairs(votes[rows], rows, tag_id, is_given=queue == "wrong")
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
    def _labels(self) -> sparse.csc_array:
        return self._catalog.given_in_training.tocsc()


def _better(first: _Matches, second: _Matches) -> _Matches:
    is_tied = first.scores == second.scores
    stays = np.where(is_tied, first.opinions >= second.opinions, first.scores > second.scores)
    return _Matches(*(np.where(stays, *pair) for pair in zip(first, second, strict=True)))


def _at_the_top(rows: Array, values: Array, top: int) -> Array:
    """The `top` rows with the highest values, and any that tie with the last of them."""
    row_values = values[rows]
    return rows if len(rows) <= top else rows[row_values >= np.partition(row_values, -top)[-top]]
