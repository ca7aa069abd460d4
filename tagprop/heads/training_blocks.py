"""The training rows as blocks on the workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tagprop.cluster.blocks import ClusterBlocks
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import Block, Neighbourhoods
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.snapshot import Snapshot

_BLOCKS_A_GROUP = 4


def load_blocks(
    cluster: Cluster,
    label: str,
    snapshot: Snapshot,
    load: Callable[[Array], Any],
    rows: Array,
    with_decided: bool = True,
) -> ClusterBlocks:
    """`load` is called on a worker with each block's share of `rows`, and then of the partly decided rows."""
    decided = np.flatnonzero(np.diff(snapshot.catalog.partial_labels.indptr) * with_decided)
    shares = [share for chosen in (rows, decided) for share in snapshot.blocks.group(chosen) if len(share)]
    least_groups = len(rows) // (_BLOCKS_A_GROUP * snapshot.manifest.most_block_rows)
    return ClusterBlocks.load(cluster, label, load, shares, least_groups)


def training_block(catalog: Catalog, rows: Array, neighbourhoods: Neighbourhoods) -> Block:
    """The rows are all complete, or all have only a few decisions."""
    complete = bool(catalog.complete[rows].all())
    known = catalog.truth if complete else catalog.partial_labels
    return Block.build(neighbourhoods, catalog.labels, known[rows], complete)
