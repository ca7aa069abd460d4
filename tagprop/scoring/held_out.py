"""The scores that measures are taken from: of the test rows, or of the training rows, fold by fold."""

from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.scoring.folds import assign_folds, folds_of
from tagprop.scoring.head import Head
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import HeldOutSummary, HeldOutVotes, bands
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot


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
    """A row's *place* is where the held-out votes have it. The driver finds those for the tasks."""

    def __init__(self, head: Head) -> None:
        self._head, self._catalog = head, head.snapshot.catalog
        self.votes = head.snapshot[HeldOutVotes]
        sigmoids = self.votes.summary.fold_sigmoids
        self._sigmoids = None if sigmoids is None else np.array(sigmoids)

    @cached_property
    def rows(self) -> Array:
        return np.flatnonzero(self._catalog.evaluated).astype(np.int32)

    def places_of(self, rows: Array) -> Array:
        if self.votes.summary.counts_every_row:
            return rows
        return np.searchsorted(self.rows, rows.astype(np.int32)).astype(np.int32)

    @cached_property
    def truth(self) -> sparse.csc_array:
        """Evaluated rows × tags."""
        return self._catalog.truth[self.rows].tocsc()

    def columns(self, tag_ids: Array) -> Iterator[Array]:
        """The logits of the evaluated rows, for each in turn of the given tags, whose ids ascend."""
        folds = self.folds(self.rows)
        for tag_id, votes in zip(tag_ids, self.votes.at(tag_ids, self.places_of(self.rows)), strict=True):
            yield self.logits(votes, folds, tag_id)

    def relevant(self, tag_id: int) -> Array:
        present = np.zeros(len(self.rows), bool)
        present[self.truth.indices[slice(*self.truth.indptr[tag_id : tag_id + 2])]] = True
        return present

    def votes_of(self, rows: Array) -> sparse.csr_array:
        return self.votes.of_rows(self.places_of(rows))

    def in_batches(self, rows: Array, places: Array) -> Iterator[tuple[Array, Array]]:
        """Some evaluated rows, which ascend, a few at a time, with their logits for every tag."""
        votes = self.votes.of_rows(places)
        for batch in dense.batches(np.arange(len(rows)), votes.shape[1]):
            yield rows[batch], dense.scores(votes[batch], partial(self._of_images, self.folds(rows[batch])))

    def folds(self, rows: Array) -> Array:
        """All are 0 where the logits do not depend on them."""
        if self._sigmoids is None:
            return np.zeros(len(rows), np.int8)
        return folds_of(self._head.snapshot, self._catalog.at(rows))

    def logits(self, votes: Array, folds: Any, tag_ids: Any) -> Array:
        if self._sigmoids is None:
            return self._head.logits(votes, tag_ids)
        alpha, beta = self._sigmoids
        return alpha[folds, tag_ids] * (2 * votes.astype(np.float64) - 1) + beta[folds, tag_ids]

    def _of_images(self, folds: Array, votes: Array, images: Array, tag_ids: Array) -> Array:
        return self.logits(votes, folds[images], tag_ids)
