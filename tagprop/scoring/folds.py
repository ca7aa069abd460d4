"""Folds of the training images, in which near-duplicates stay together."""

from functools import partial
from typing import NamedTuple

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids, Mask
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import candidates, duplicates
from tagprop.scoring.neighbour_search import neighbourhoods_of
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.neighbours import Candidates, Folds, FoldsSummary
from tagprop.store.cache import cached_read
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.catalog.images import CatalogImages
from tagprop.store.snapshot import Snapshot

FOLDS = 5


class NearDuplicates(NamedTuple):
    """The training images that have near-duplicates."""

    ids: Ids  # They ascend.
    groups: Array
    folds: Array


def assign_folds(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    """Near-duplicates form a group, and a group's fold follows from the least hash among its members.

    They are found among the candidates, so without a search each image is a group of its own.
    """
    catalog, is_searched = snapshot.catalog, Candidates in snapshot
    search_key = is_searched and snapshot.manifest.search_key()
    folds = snapshot.store.artifact_for(Folds, search_key, catalog.training_images_key)
    if not folds.is_whole():
        blocks = snapshot.id_ranges("training") if is_searched else []
        links = cluster.map("evaluate-duplicates", partial(_links, snapshot), blocks)
        pairs = np.concatenate([np.empty((0, 2), np.int32), *links])
        ids = np.unique(pairs)
        groups = duplicates.groups(pairs, ids)
        least_hashes = np.full(len(ids), np.iinfo(np.int64).max)
        np.minimum.at(least_hashes, groups, catalog.at(ids).fold_hashes)
        output = folds.output(0)
        if len(ids):
            folds.ids.write_whole(output, ids.astype(np.int32))
            folds.groups.write_whole(output, groups.astype(np.int32))
            folds.folds.write_whole(output, (least_hashes[groups] % FOLDS).astype(np.int8))
        output.finish()
        folds.seal(1, FoldsSummary(near_duplicates=len(ids)))
    return snapshot.holding(folds)


def folds_of(snapshot: Snapshot, images: CatalogImages) -> Array:
    """The fold of each image."""
    grouped, folds = near_duplicates(snapshot[Folds]), images.fold_hashes % FOLDS
    found, positions = shared_positions(images.ids, grouped.ids)
    folds[found] = grouped.folds[positions]
    return folds.astype(np.int8)


@cached_read
def near_duplicates(stored: Folds) -> NearDuplicates:
    if not stored.summary.near_duplicates:
        return NearDuplicates(*np.empty((3, 0), np.int32))
    return NearDuplicates(stored.ids.whole(), stored.groups.whole(), stored.folds.whole())


def _links(snapshot: Snapshot, block: IdRange) -> Array:
    ids = snapshot.catalog.ids_in(block)
    if snapshot.manifest.neighbour_index:  # Its candidates have only the sketches' distances.
        neighbour_ids, distances = neighbourhoods_of(snapshot, ids, duplicates.ORDINARY_RANK)
        nearest = candidates.pack(distances.mean(axis=2), neighbour_ids)
    else:
        nearest = snapshot[Candidates].take("keys", ids)[:, -1]
    return duplicates.links(nearest, ids, snapshot.catalog.n_training, duplicates.FOR_GROUPS)


def keep_apart(snapshot: Snapshot, ids: Ids, neighbourhoods: Neighbourhoods) -> Neighbourhoods:
    """Where the snapshot has folds, each image's near-duplicates leave its neighbours, and others move up."""
    if Folds not in snapshot:
        return neighbourhoods
    groups = near_duplicate_groups(snapshot, ids)
    is_grouped, barred = groups >= 0, np.zeros(neighbourhoods.ids.shape, bool)
    of_neighbours = near_duplicate_groups(snapshot, neighbourhoods.ids[is_grouped])
    barred[is_grouped] = of_neighbours == groups[is_grouped, None]
    return without_neighbours(neighbourhoods, barred)


def near_duplicate_groups(snapshot: Snapshot, ids: Ids) -> Array:
    """The group of each id, in any shape, or −1 for an image that has no near-duplicate."""
    grouped, groups = near_duplicates(snapshot[Folds]), np.full(ids.shape, -1)
    found, positions = shared_positions(ids.ravel(), grouped.ids)
    groups.flat[found] = grouped.groups[positions]
    return groups


def without_neighbours(neighbourhoods: Neighbourhoods, barred: Mask) -> Neighbourhoods:
    """The barred neighbours, as images × K, leave empty places at the end."""
    if not barred.any():
        return neighbourhoods
    (ids, distances), order = neighbourhoods, np.argsort(barred, axis=1, kind="stable")
    ids = np.take_along_axis(np.where(barred, -1, ids), order, axis=1)
    return Neighbourhoods(ids, np.take_along_axis(distances, order[:, :, None], axis=1))
