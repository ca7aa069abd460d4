"""The training rows as blocks, for an optimiser that passes over them many times."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import Block, Blocks, LocalBlocks, Neighbourhoods
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

Result = TypeVar("Result")
OnStep = Callable[[float], None]

_BLOCKS_A_GROUP = 4
_FEW_ROWS = 256  # A pass over these takes a small part of the time of a round trip to the workers.
_USUAL_STEPS = 40


def optimise(
    cluster: Cluster,
    label: str,
    snapshot: Snapshot,
    load: Callable[[Array], Any],
    rows: Array,
    optimiser: Callable[[Blocks, OnStep], Result],
    with_decided: bool = True,
) -> Result:
    """Run an optimiser here, on blocks that stay on the workers. With few rows, it all is one task.

    `load` is called on a worker with each block's share of `rows`, and then of the partly decided rows.
    """
    from tagprop.cluster.blocks import ClusterBlocks  # It loads Dask, which readers do without.

    decided = np.flatnonzero(np.diff(snapshot.catalog.partial_labels.indptr) * with_decided)
    shares = [share for chosen in (rows, decided) for share in snapshot.blocks.group(chosen) if len(share)]
    if len(rows) + len(decided) <= min(_FEW_ROWS, snapshot.manifest.settings["block_size"] or _FEW_ROWS):
        return cluster.map(label, partial(_optimise_alone, load, optimiser), [shares])[0]
    n_steps = 0

    def on_step(likelihood: float) -> None:
        nonlocal n_steps
        n_steps += 1
        cluster.observer.progress(label, n_steps, max(_USUAL_STEPS, n_steps + 5))

    min_groups = len(rows) // (_BLOCKS_A_GROUP * snapshot.manifest.max_block_rows)
    result = optimiser(ClusterBlocks.load(cluster, label, load, shares, min_groups), on_step)
    if n_steps:
        cluster.observer.progress(label, n_steps, n_steps)
    return result


def _optimise_alone(
    load: Callable[[Array], Any], optimiser: Callable[[Blocks, OnStep], Result], shares: list[Array]
) -> Result:
    return optimiser(LocalBlocks([load(share) for share in shares]), lambda likelihood: None)


def training_block(catalog: Catalog, rows: Array, neighbourhoods: Neighbourhoods) -> Block:
    """The rows are all complete, or all have only a few decisions."""
    block = catalog.at(rows)
    complete = bool(block.complete.all())
    known = block.truth if complete else block.partial_labels
    return Block.build(*with_own_labels(catalog, neighbourhoods), known, complete)


def with_own_labels(
    catalog: Catalog, neighbourhoods: Neighbourhoods
) -> tuple[Neighbourhoods, sparse.csr_array]:
    """The neighbours as rows of a matrix that has only their tags, and that matrix."""
    positions, labels = catalog.labels_of(neighbourhoods.ids)
    return neighbourhoods._replace(ids=positions), labels
