"""Folds of the training images, in which near-duplicates stay together."""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, duplicates
from tagprop.store.arrays import shared_positions
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.artifacts.neighbours import Candidates, Folds, FoldsSummary, Neighbours
from tagprop.store.artifacts.rows import Rows
from tagprop.store.snapshot import Snapshot

FOLDS = 5


class _Twins(NamedTuple):
    ids: Array  # They ascend.
    groups: Array
    folds: Array


def assign_folds(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Near-duplicates form a group, and a group's fold follows from the least hash among its members.

    They are found among the candidates, so without a search each image is a group of its own.
    """
    catalog, is_searched = snapshot.catalog, Candidates in snapshot
    ids, rows = catalog.reference_ids, np.flatnonzero(catalog.training)
    folds = snapshot.store.artifact_for(
        Folds, is_searched and snapshot.manifest.search_key(), ids, catalog.digests[rows]
    )
    if not folds.is_whole():
        blocks = snapshot.blocks.group(rows) if is_searched else []
        links = cluster.map("evaluate-duplicates", partial(_links, snapshot), blocks)
        pairs = np.concatenate([np.empty((0, 2), int), *links])
        twin_ids, positions = np.unique(pairs, return_inverse=True)
        groups = duplicates.groups(positions.reshape(pairs.shape), len(twin_ids))
        least = np.full(len(twin_ids), np.iinfo(np.int64).max)
        np.minimum.at(least, groups, _lots(catalog)[np.searchsorted(catalog.ids, twin_ids)])
        part = folds.part(0)
        if len(twin_ids):
            folds.ids.write_whole(part, twin_ids.astype(np.int32))
            folds.groups.write_whole(part, groups.astype(np.int32))
            folds.folds.write_whole(part, (least[groups] % FOLDS).astype(np.int8))
        part.finish()
        folds.seal(1, FoldsSummary(near_duplicates=len(twin_ids), lists_every_row=False))
    return snapshot.holding(folds)


def folds_of(snapshot: Snapshot, rows: Rows) -> Array:
    twins, folds = _twins(snapshot[Folds], snapshot.catalog), _lots(rows) % FOLDS
    found, positions = shared_positions(rows.ids, twins.ids)
    folds[found] = twins.folds[positions]
    return folds.astype(np.int8)


def _lots(rows: Rows) -> Array:
    return (rows.hash_suffixes % 2**48).astype(np.int64)


@lru_cache(maxsize=2)
def _twins(stored: Folds, catalog: Catalog) -> _Twins:
    """Pieces never change, so a process may keep this from task to task."""
    if stored.summary.lists_every_row:
        return _Twins(catalog.ids, stored.groups.whole(), stored.folds.whole())
    if not stored.summary.near_duplicates:
        return _Twins(*np.empty((3, 0), np.int32))
    return _Twins(stored.ids.whole(), stored.groups.whole(), stored.folds.whole())


def _links(snapshot: Snapshot, rows: Array) -> Array:
    catalog = snapshot.catalog
    if snapshot.manifest.search_index:  # Its lists rank by the sketch, and its neighbours by true distances.
        ids, distances = snapshot[Neighbours].of_rows(rows, duplicates.ORDINARY_RANK)
        nearest = candidates.pack(distances.mean(axis=2), ids)[:, None]
    else:
        nearest = snapshot[Candidates].keys.take(rows)
    return duplicates.links(nearest, catalog.at(rows).ids, catalog.n_references)


def keep_apart(snapshot: Snapshot, rows: Array, neighbourhoods: Neighbourhoods) -> Neighbourhoods:
    """Where the snapshot has folds, each row's near-duplicates leave its neighbours, and others move up."""
    if Folds not in snapshot:
        return neighbourhoods
    groups = near_duplicate_groups(snapshot, snapshot.catalog.at(rows).ids)
    is_grouped, barred = groups >= 0, np.zeros(neighbourhoods.ids.shape, bool)
    of_neighbours = near_duplicate_groups(snapshot, neighbourhoods.ids[is_grouped])
    barred[is_grouped] = of_neighbours == groups[is_grouped, None]
    return without_neighbours(neighbourhoods, barred)


def near_duplicate_groups(snapshot: Snapshot, ids: Array) -> Array:
    """The group of each id, in any shape, or −1 for an image that has no near-duplicate."""
    twins, groups = _twins(snapshot[Folds], snapshot.catalog), np.full(ids.shape, -1)
    found, positions = shared_positions(ids.ravel(), twins.ids)
    groups.flat[found] = twins.groups[positions]
    return groups


def without_neighbours(neighbourhoods: Neighbourhoods, barred: Array) -> Neighbourhoods:
    """The barred neighbours, as images × K, leave empty places at the end."""
    if not barred.any():
        return neighbourhoods
    (ids, distances), order = neighbourhoods, np.argsort(barred, axis=1, kind="stable")
    ids = np.take_along_axis(np.where(barred, -1, ids), order, axis=1)
    return Neighbourhoods(ids, np.take_along_axis(distances, order[:, :, None], axis=1))
