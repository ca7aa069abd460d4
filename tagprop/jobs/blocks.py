"""The training rows as blocks on the workers."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.cluster import Cluster, ClusterBlocks
from tagprop.model.likelihood import Costs
from tagprop.store.catalog import Catalog
from tagprop.store.snapshot import Snapshot


def costs_of(catalog: Catalog) -> Costs:
    return Costs.of(catalog.truth[catalog.training])


def training_blocks(
    cluster: Cluster, label: str, snapshot: Snapshot, load: Callable[[Array], Any]
) -> ClusterBlocks:
    """`load` is called on a worker with the training rows of each block."""
    return ClusterBlocks.load(
        cluster, label, load, snapshot.by_block(np.flatnonzero(snapshot.catalog.training))
    )
