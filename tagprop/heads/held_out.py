"""The scores that measures are taken from: of the test rows, or of the training rows, fold by fold."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.heads.folds import assign_folds
from tagprop.heads.head import Head
from tagprop.model import dense
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import HeldOutSummary, HeldOutVotes, bands
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

_VOTES_A_LABEL = 100
_LEAST_SHARE = 50  # A tag costs a sort of all the rows, however few votes it has.
_MOST_VOTES = 3_000_000


def score_held_out(cluster: Cluster, head: Head) -> Snapshot:
    """The head's snapshot, with votes for the evaluated rows that owe nothing to those rows' own tags."""
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    snapshot = snapshot.changed(folds="") if catalog.has_test_split else assign_folds(cluster, snapshot)
    head, manifest = type(head)(snapshot), snapshot.manifest
    inputs = (head.summary.digest, snapshot.images_key, manifest.folds)
    held_out = snapshot.store.artifact_for(HeldOutVotes, inputs, catalog.training_key, catalog.evaluated)
    if not held_out.is_whole():
        chunking = bands(snapshot.blocks)
        cluster.fill("evaluate-votes", held_out, len(chunking), partial(_write_band, head))
        summary = HeldOutSummary(
            rows=chunking.rows,
            block_rows=chunking.block_rows,
            n_tags=len(catalog.vocabulary),
            fold_sigmoids=head.fold_sigmoids(cluster) if Folds in snapshot else None,
        )
        held_out.seal(len(chunking), summary)
    return snapshot.holding(held_out)


def _write_band(head: Head, part: Part) -> None:
    blocks = head.snapshot.blocks
    rows = bands(blocks).rows_of(part.number)
    rows = rows[head.snapshot.catalog.evaluated[rows]]
    HeldOutVotes.write_band(
        part, [head.votes(head.images_apart(block)) for block in blocks.group(rows)], rows
    )


class HeldOut:
    def __init__(self, head: Head) -> None:
        self._head, self._catalog = head, head.snapshot.catalog
        self.rows = np.flatnonzero(self._catalog.evaluated)
        self.votes = head.snapshot[HeldOutVotes]
        sigmoids = self.votes.summary.fold_sigmoids
        self._sigmoids = None if sigmoids is None else np.array(sigmoids)
        if sigmoids is not None:
            self._folds = head.snapshot[Folds].folds.whole()

    @cached_property
    def truth(self) -> sparse.csc_array:
        """Evaluated rows × tags."""
        return self._catalog.truth[self.rows].tocsc()

    def columns(self, tag_ids: Array) -> Iterator[Array]:
        """The logits of the evaluated rows, for each in turn of the given tags, whose ids ascend."""
        votes, positions = self.votes.columns(tag_ids), np.cumsum(self._catalog.evaluated) - 1
        folds = 0 if self._sigmoids is None else self._folds[self.rows]
        for column, tag_id in enumerate(tag_ids):
            entries, tag_votes = slice(*votes.indptr[column : column + 2]), np.zeros(len(self.rows))
            tag_votes[positions[votes.indices[entries]]] = votes.data[entries]
            yield self._logits(tag_votes, folds, tag_id)

    def relevant(self, tag_id: int) -> Array:
        present = np.zeros(len(self.rows), bool)
        present[self.truth.indices[slice(*self.truth.indptr[tag_id : tag_id + 2])]] = True
        return present

    def tag_groups(self, tag_ids: Array) -> list[Array]:
        """Positions in `tag_ids`, in groups whose votes one task can hold. Votes follow a tag's frequency."""
        n_labels = np.diff(self.truth.indptr)[tag_ids]
        n_rows, n_tags = self.truth.shape
        regardless = n_rows * self._head.votes_an_image(n_tags) // n_tags
        expected = np.minimum(n_rows, regardless + _VOTES_A_LABEL * n_labels) + n_rows // _LEAST_SHARE
        return np.split(
            np.arange(len(tag_ids)), np.flatnonzero(np.diff(np.cumsum(expected) // _MOST_VOTES)) + 1
        )

    def band(self, number: int, among: Array | None = None) -> Iterator[tuple[Array, Array]]:
        """The evaluated rows of one band, a few at a time, with their logits for every tag."""
        row_range, among = self.votes.bands.row_range(number), self.rows if among is None else among
        rows = among[slice(*np.searchsorted(among, [row_range.start, row_range.stop]))]
        votes = self.votes.band(number)
        for slab in dense.slabs(rows, votes.shape[1]):
            yield slab, dense.scores(votes[slab - row_range.start], partial(self._of_images, slab))

    def of_rows(self, rows: Array) -> Array:
        """The logits of a few evaluated rows, which ascend, for every tag."""
        numbers = np.unique(rows // self.votes.bands.block_rows)
        return np.concatenate([logits for number in numbers for _, logits in self.band(number, rows)])

    def _of_images(self, rows: Array, votes: Array, images: Array, tag_ids: Array) -> Array:
        return self._logits(votes, 0 if self._sigmoids is None else self._folds[rows[images]], tag_ids)

    def _logits(self, votes: Array, folds: Any, tag_ids: Any) -> Array:
        if self._sigmoids is None:
            return self._head.logits(votes, tag_ids)
        alpha, beta = self._sigmoids
        return alpha[folds, tag_ids] * (2 * votes.astype(np.float64) - 1) + beta[folds, tag_ids]
