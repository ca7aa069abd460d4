"""The scores that measures are taken from: of the test rows, or of the training rows, fold by fold."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.heads.folds import assign_folds, folds_of
from tagprop.heads.head import Head
from tagprop.model import dense
from tagprop.store.arrays import Chunking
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
    rows = np.flatnonzero(catalog.evaluated)
    blocks = snapshot.blocks_of(len(rows))
    inputs = (
        head.summary.digest,
        manifest.search_key(),
        manifest.folds,
        catalog.training_key,
        blocks.block_rows,
    )
    held_out = snapshot.store.artifact_for(HeldOutVotes, *inputs, catalog.ids[rows], catalog.digests[rows])
    if not held_out.is_whole():
        chunking, write = bands(blocks), partial(_write_band, head, blocks)
        cluster.fill_from("evaluate-votes", held_out, len(chunking), chunking.split(rows).__getitem__, write)
        summary = HeldOutSummary(
            rows=chunking.rows,
            block_rows=chunking.block_rows,
            n_tags=len(catalog.vocabulary),
            fold_sigmoids=head.fold_sigmoids(cluster) if Folds in snapshot else None,
            counts_every_row=False,
        )
        held_out.seal(len(chunking), summary)
    return snapshot.holding(held_out)


def _write_band(head: Head, blocks: Chunking, part: Part, rows: Array) -> None:
    votes = [head.votes(head.images_apart(block)) for block in blocks.split(rows)]
    HeldOutVotes.write_band(part, votes, bands(blocks))


class HeldOut:
    def __init__(self, head: Head) -> None:
        self._head, self._catalog = head, head.snapshot.catalog
        self.rows = np.flatnonzero(self._catalog.evaluated)
        self.votes = head.snapshot[HeldOutVotes]
        sigmoids = self.votes.summary.fold_sigmoids
        self._sigmoids = None if sigmoids is None else np.array(sigmoids)
        self._stored_rows = self.rows if self.votes.summary.counts_every_row else np.arange(len(self.rows))

    @cached_property
    def truth(self) -> sparse.csc_array:
        """Evaluated rows × tags."""
        return self._catalog.truth[self.rows].tocsc()

    def columns(self, tag_ids: Array) -> Iterator[Array]:
        """The logits of the evaluated rows, for each in turn of the given tags, whose ids ascend."""
        votes, folds = self.votes.columns(tag_ids), self._folds(self.rows)
        if self.votes.summary.counts_every_row:
            votes = votes[self.rows]
        for column, tag_id in enumerate(tag_ids):
            entries, tag_votes = slice(*votes.indptr[column : column + 2]), np.zeros(len(self.rows))
            tag_votes[votes.indices[entries]] = votes.data[entries]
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

    def band(self, number: int) -> Iterator[tuple[Array, Array]]:
        """The evaluated rows of one band, a few at a time, with their logits for every tag."""
        row_range = self.votes.bands.row_range(number)
        return self._in_slabs(
            self.rows[slice(*np.searchsorted(self._stored_rows, [row_range.start, row_range.stop]))]
        )

    def of_rows(self, rows: Array) -> Array:
        """The logits of a few evaluated rows, which ascend, for every tag."""
        return np.concatenate([logits for _, logits in self._in_slabs(rows)])

    def votes_of(self, rows: Array) -> sparse.csr_array:
        return self.votes.of_rows(self._stored_rows[np.searchsorted(self.rows, rows)])

    def _in_slabs(self, rows: Array) -> Iterator[tuple[Array, Array]]:
        votes = self.votes_of(rows)
        for slab in dense.slabs(np.arange(len(rows)), votes.shape[1]):
            yield rows[slab], dense.scores(votes[slab], partial(self._of_images, self._folds(rows[slab])))

    def _folds(self, rows: Array) -> Array:
        return np.zeros(len(rows), int) if self._sigmoids is None else folds_of(self._head.snapshot, rows)

    def _of_images(self, folds: Array, votes: Array, images: Array, tag_ids: Array) -> Array:
        return self._logits(votes, folds[images], tag_ids)

    def _logits(self, votes: Array, folds: Any, tag_ids: Any) -> Array:
        if self._sigmoids is None:
            return self._head.logits(votes, tag_ids)
        alpha, beta = self._sigmoids
        return alpha[folds, tag_ids] * (2 * votes.astype(np.float64) - 1) + beta[folds, tag_ids]
