"""The training rows as blocks on the workers."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from tagprop.cluster.mapping import Cluster, ClusterBlocks
from tagprop.compiled import Array
from tagprop.heads.voter import Voter
from tagprop.model import sigmoids
from tagprop.model.likelihood import Costs
from tagprop.model.parameters import Model
from tagprop.store.catalog import Catalog
from tagprop.store.snapshot import Snapshot

_BLOCKS_A_GROUP = 4


def costs_of(catalog: Catalog) -> Costs:
    return Costs.of(catalog.truth[catalog.training])


def training_blocks(
    cluster: Cluster,
    label: str,
    snapshot: Snapshot,
    load: Callable[[Array], Any],
    rows: Array,
    decided: bool = True,
) -> ClusterBlocks:
    """`load` is called on a worker with each block's share of `rows`, and then of the partly decided rows."""
    partial_rows = np.flatnonzero(np.diff(snapshot.catalog.partial_labels.indptr) * decided)
    items = [own for own in snapshot.by_block(rows) + snapshot.by_block(partial_rows) if len(own)]
    return ClusterBlocks.load(
        cluster, label, load, items, len(rows) // (_BLOCKS_A_GROUP * snapshot.manifest.most_block_rows)
    )


def refit_sigmoids(cluster: Cluster, snapshot: Snapshot, model: Model, count: int) -> Model:
    """With all else fixed, on every training image. Only their votes are held, and not their neighbours."""
    load, rows = partial(_load_voted, snapshot, model, count), np.flatnonzero(snapshot.catalog.training)
    blocks = training_blocks(cluster, "train-sigmoids", snapshot, load, rows)
    shape = (1, model.n_tags)
    fit = sigmoids.fit_sigmoids(
        blocks, np.ones(shape), np.zeros(shape), costs_of(snapshot.catalog), np.array([sigmoids.NO_FOLD])
    )
    return replace(model, alpha=fit.alpha[0], beta=fit.beta[0], converged=model.converged and fit.converged)


def _load_voted(snapshot: Snapshot, model: Model, count: int, rows: Array) -> sigmoids.Voted:
    return Voter(snapshot, model).for_sigmoids(rows, snapshot.neighbourhoods(rows, count))
