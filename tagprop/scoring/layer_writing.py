"""Writing a layer: the results of the images that have changed, on top of an earlier version's."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Generic, Self, TypeVar

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Ids
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.layers import Layer, LayerSummary, first_to_merge, has_many_dead, ids_in
from tagprop.store.artifacts.votes import VoteTable, shard_size
from tagprop.store.catalog.catalog import Block, IdRange
from tagprop.store.catalog.schema import Flag
from tagprop.store.snapshot import Snapshot

Kind = TypeVar("Kind", bound=Layer[Any])
# Writes one shard, given the task's output, the shard's ids and the chunking of the layer's arrays.
WriteShard = Callable[[TaskOutput, Ids, Chunking], Any]


@dataclass(frozen=True)
class LayerWriter(Generic[Kind]):
    snapshot: Snapshot
    artifact: Kind
    images: Block  # Those that the layer holds itself.
    earlier: list[str] = field(default_factory=list)

    @classmethod
    def of(
        cls, snapshot: Snapshot, kind: type[Kind], inputs: Sequence[object], images: Block, earlier: list[str]
    ) -> Self:
        """`inputs` must tell apart any two sets of images that the same IdRange may stand for."""
        # A run with other blocks must not finish an artifact that was begun in these.
        block_rows = snapshot.blocks_of(_count(snapshot, images)).block_rows
        artifact = snapshot.store.artifact_for(kind, *inputs, images, earlier, block_rows)
        return cls(snapshot, artifact, images, earlier)

    @classmethod
    def plan(
        cls,
        snapshot: Snapshot,
        kind: type[Kind],
        inputs: Callable[[], Sequence[object]],
        flag: Flag,
        base: Kind | None,
        changed: Ids | None,
    ) -> Self:
        """A layer for the images with a flag, of which all but the `changed` are as `base` has them.

        Images that have not changed are written again only to merge small layers, or to drop dead results.
        """
        if base is not None and changed is not None:
            layers, catalog = base.layers, snapshot.catalog
            sizes = [*(layer.summary.n_images for layer in layers), len(changed)]
            if not has_many_dead(catalog.count(flag), sum(sizes)):
                if not len(changed):
                    return cls(snapshot, base, changed)
                if n_kept := min(first_to_merge(sizes), len(layers)):
                    ids = np.union1d(changed, ids_in(layers[n_kept:])).astype(np.int32)
                    kept = [layer.name for layer in layers[:n_kept]]
                    return cls.of(snapshot, kind, inputs(), ids[catalog.has(ids, flag)], kept)
        return cls.of(snapshot, kind, inputs(), IdRange(flag), [])

    @property
    def blocks(self) -> Chunking:
        return self.snapshot.blocks_of(_count(self.snapshot, self.images))

    def write(self, cluster: Cluster, label: str, write: WriteShard, summary: LayerSummary) -> list[Any]:
        """Have each shard written and seal the layer, unless it is whole. Gives the tasks' results."""
        if self.artifact.is_whole():
            return []
        blocks = self.blocks
        shards = Chunking(blocks.rows, shard_size(blocks)) if isinstance(self.artifact, VoteTable) else blocks
        of_shards: Sequence[Block]
        if isinstance(self.images, IdRange):
            of_shards = self.snapshot.catalog.id_ranges(self.images.flag, shards.block_rows)
        else:
            of_shards = shards.split(self.images)
        task = partial(_write_shard, self.snapshot, self.artifact, shards, write)
        results = cluster.fill_from(label, self.artifact, of_shards, task)
        first_ids = [images.first if isinstance(images, IdRange) else int(images[0]) for images in of_shards]
        layout = {"earlier": self.earlier, "n_images": shards.rows, "first_ids": first_ids}
        self.artifact.seal(len(shards), summary.model_copy(update=layout))
        return results


def _count(snapshot: Snapshot, images: Block) -> int:
    return snapshot.catalog.count(images.flag) if isinstance(images, IdRange) else len(images)


def _write_shard(
    snapshot: Snapshot,
    layer: Layer[Any],
    shards: Chunking,
    write: WriteShard,
    output: TaskOutput,
    images: Block,
) -> Any:
    ids = snapshot.catalog.ids_in(images).astype(np.int32)
    layer.ids.write_chunk(output, ids, shards)
    return write(output, ids, shards)
