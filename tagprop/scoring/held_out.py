"""The scores that measures are taken from: of the test images, or of the training images, fold by fold."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.model import dense
from tagprop.scoring.folds import assign_folds, folds_of, near_duplicates
from tagprop.scoring.head import Head
from tagprop.scoring.layer_writing import LayerWriter
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.neighbours import Folds
from tagprop.store.artifacts.votes import MIN_BATCH_IMAGES, HeldOutSummary, HeldOutVotes, Votes
from tagprop.store.catalog.catalog import Block, IdRange
from tagprop.store.snapshot import Snapshot


def score_held_out(cluster: Cluster, head: Head) -> Snapshot:
    """The head's snapshot, with votes for the evaluated images that owe nothing to those images' own tags.

    No vote of a head owes anything to its image's tags. So where the run has this model's votes, only the
    images with near-duplicates are voted on again.
    """
    snapshot, catalog = head.snapshot, head.snapshot.catalog
    snapshot = snapshot.changed(folds="") if catalog.has_test_split else assign_folds(cluster, snapshot)
    head, manifest, digest = head.on(snapshot), snapshot.manifest, head.summary.digest
    inputs = digest, manifest.search_key(), manifest.folds, catalog.training_key, head.evaluated_key
    images: Block = IdRange(catalog.evaluated)
    earlier = []
    if Votes in snapshot and snapshot[Votes].summary.model_digest == digest:
        images = near_duplicates(snapshot[Folds]).ids if Folds in snapshot else np.empty(0, np.int32)
        earlier = [layer.name for layer in snapshot[Votes].layers]
    # The name leaves out the earlier layers, so that a new untagged image has nothing measured again.
    held_out = LayerWriter.of(snapshot, HeldOutVotes, inputs, images, []).artifact
    if not held_out.is_whole():
        summary = HeldOutSummary(
            n_tags=len(catalog.vocabulary),
            fold_sigmoids=head.fold_sigmoids(cluster) if Folds in snapshot else None,
        )
        writer = LayerWriter(snapshot, held_out, images, earlier)
        writer.write(cluster, "evaluate-votes", partial(_write_shard, head, writer.blocks), summary)
    return snapshot.holding(held_out)


def _write_shard(head: Head, blocks: Chunking, output: TaskOutput, ids: Ids, _: Chunking) -> None:
    HeldOutVotes.write_shard(
        output, ids, [head.votes(head.images_apart(block)) for block in blocks.split(ids)]
    )


class HeldOut:
    """The held-out logits of the evaluated images. All ids that it takes ascend."""

    def __init__(self, head: Head) -> None:
        self._head, self._catalog = head, head.snapshot.catalog
        self.votes = head.snapshot[HeldOutVotes]
        sigmoids = self.votes.summary.fold_sigmoids
        self._sigmoids = None if sigmoids is None else np.array(sigmoids)

    def id_ranges(self) -> list[IdRange]:
        """The evaluated images, as many at a time as are read together for a few tags."""
        return self._catalog.id_ranges(self._catalog.evaluated, MIN_BATCH_IMAGES)

    def of_tags(self, tag_ids: Ids, ids: Ids) -> Iterator[Array]:
        """The logits of some images, for each of some tags in turn."""
        folds = self._folds(ids)
        for batch in dense.batches(tag_ids, len(ids)):
            for tag_id, votes in zip(batch, self.votes.of_tags(batch, ids), strict=True):
                yield self._logits(folds, votes, slice(None), tag_id)

    def in_batches(self, ids: Ids) -> Iterator[tuple[Ids, Array]]:
        """Some images, a few at a time, with their logits as images × all tags."""
        for batch, votes in self.votes.in_dense_batches(ids, self.votes.summary.n_tags):
            yield batch, dense.scores(votes, partial(self._logits, self._folds(batch)))

    def _folds(self, ids: Ids) -> Array:
        """All are 0 where the logits do not depend on them."""
        if self._sigmoids is None:
            return np.zeros(len(ids), np.int8)
        return folds_of(self._head.snapshot, self._catalog.at(ids))

    def _logits(self, folds: Array, votes: Array, images: Any, tag_ids: Any) -> Array:
        """`images` index `folds`, and broadcast with `votes` and `tag_ids`."""
        if self._sigmoids is None:
            return self._head.logits(votes, tag_ids)
        alpha, beta = self._sigmoids[:, folds[images], tag_ids]
        return alpha * (2 * votes.astype(np.float64) - 1) + beta
