"""Folds of the training images, in which near-duplicates stay together."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, duplicates
from tagprop.store.artifacts.neighbours import Candidates, Folds, FoldsSummary, Neighbours
from tagprop.store.snapshot import Snapshot

FOLDS = 5


def assign_folds(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Near-duplicates form a group, and a group's fold follows from the least hash among its members.

    They are found among the candidates, so without a search each image is a group of its own.
    """
    catalog = snapshot.catalog
    folds = snapshot.store.artifact_for(Folds, snapshot.manifest.candidates or catalog.rows_key)
    if not folds.is_whole():
        blocks = range(len(snapshot.blocks) if Candidates in snapshot else 0)
        links = cluster.map("evaluate-duplicates", partial(_links, snapshot), blocks)
        pairs = np.concatenate([np.empty((0, 2), int), *links])
        groups = duplicates.groups(np.searchsorted(catalog.ids, pairs), len(catalog.ids))
        least = np.full(groups.max() + 1, np.iinfo(np.int64).max)
        np.minimum.at(least, groups, (catalog.digests[:, -1] % 2**48).astype(np.int64))
        part = folds.part(0)
        folds.groups.write_whole(part, groups.astype(np.int32))
        folds.folds.write_whole(part, (least[groups] % FOLDS).astype(np.int8))
        part.finish()
        folds.seal(1, FoldsSummary(near_duplicates=int(np.count_nonzero(np.bincount(groups)[groups] > 1))))
    return snapshot.holding(folds)


def _links(snapshot: Snapshot, block: int) -> Array:
    catalog, rows = snapshot.catalog, snapshot.blocks.rows_of(block)
    rows = rows[catalog.training[rows]]
    if snapshot.manifest.search_index:  # Its lists rank by the sketch, and its neighbours by true distances.
        ids, distances = snapshot[Neighbours].of_rows(rows, duplicates.ORDINARY_RANK)
        nearest = candidates.pack(distances.mean(axis=2), ids)[:, None]
    else:
        nearest = snapshot[Candidates].keys.take(rows)
    return duplicates.links(nearest, catalog.ids[rows], len(catalog.reference_ids))


def keep_apart(snapshot: Snapshot, rows: Array, neighbourhoods: Neighbourhoods) -> Neighbourhoods:
    """Where the snapshot has folds, each row's near-duplicates leave its neighbours, and others move up."""
    if Folds not in snapshot:
        return neighbourhoods
    (ids, distances), groups = neighbourhoods, snapshot[Folds].groups.whole()
    by_id = np.full(snapshot.catalog.ids[-1] + 1, -1, groups.dtype)
    by_id[snapshot.catalog.ids] = groups
    barred = (by_id[ids] == groups[rows, None]) & (ids >= 0)
    if not barred.any():
        return neighbourhoods
    order = np.argsort(barred, axis=1, kind="stable")
    ids = np.take_along_axis(np.where(barred, -1, ids), order, axis=1)
    return Neighbourhoods(ids, np.take_along_axis(distances, order[:, :, None], axis=1))
