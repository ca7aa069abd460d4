"""Finding the pairs of near-duplicates among all images of a version, tagged or not.

A run calls `find_pairs` with its cluster and stores the result. A night looks only at its new images.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.changes import added_ids
from tagprop.compiled import Array, Mask
from tagprop.features.miniatures import confirmed_copies
from tagprop.neighbours import candidates, duplicates, search
from tagprop.neighbours.duplicates import FOR_COPIES, FOR_GROUPS
from tagprop.scoring.neighbour_search import NeighbourSearch, Pool, Queries
from tagprop.store.artifacts.neighbours import DuplicatePairs, ImagePairs
from tagprop.store.catalog.catalog import Block, Catalog, IdRange
from tagprop.store.manifest import are_embeddings
from tagprop.store.snapshot import Snapshot

MAX_BURST_SECONDS, MAX_BURST_DISTANCE = 3, 0.6
_N_PROBES = 4  # A near-duplicate lies in an image's own cell of the index, or just across a border.
_MAX_QUICK_BINS = 100
_PAIRS_A_TASK = 128

MapTasks = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]  # As `Cluster.map`.


def find_pairs(map_tasks: MapTasks, snapshot: Snapshot, base: Snapshot | None = None) -> ImagePairs:
    """Find the pairs of all images, or add those of the new images to the pairs that `base` has stored."""
    catalog = snapshot.catalog
    blocks = snapshot.split(added_ids(base.catalog, catalog)) if base else snapshot.id_ranges("all")
    by_block = map_tasks("neighbours-duplicates", partial(_near_pairs, snapshot), blocks)
    near, suspected = (_union(*(pairs[kind] for pairs in by_block)) for kind in range(2))
    consecutive = snapshot.split(_consecutive(catalog, base.catalog if base else None))
    frames = _union(*map_tasks("neighbours-bursts", partial(_frames_among, snapshot), consecutive))

    known = base[DuplicatePairs].pairs() if base else ImagePairs(_union(), _union(), _union())
    if not (len(suspected) or len(frames)):
        return known
    known = still_true(catalog, known)
    frames = _union(known.frames, frames)
    suspected = suspected[~_are_in_one_burst(catalog, suspected, frames)]
    batches = _in_whole_groups(known.copies, suspected) if snapshot.manifest.settings["images"] else []
    copies = map_tasks("neighbours-copies", partial(confirmed_copies, snapshot), batches)
    return ImagePairs(_union(known.copies, *copies), frames, _union(known.near, near))


def still_true(catalog: Catalog, pairs: ImagePairs) -> ImagePairs:
    """Drop the pairs of deleted images, and the frames whose dates have been changed since."""
    ids = np.unique(np.vstack(pairs))
    deleted = ids[~catalog.has(ids)]
    copies, frames, near = (of_kind[~np.isin(of_kind, deleted).any(axis=1)] for of_kind in pairs)
    return ImagePairs(copies, frames[_seconds_apart(catalog, frames) <= MAX_BURST_SECONDS], near)


def _near_pairs(snapshot: Snapshot, block: Block) -> tuple[Array, Array]:
    """Find the pairs that are near by their distances alone, and the wider set whose pixels are compared.

    Each image's neighbours are shortlisted cheaply, and the shortlist is judged by the true distances.
    """
    catalog, descriptors = snapshot.catalog, snapshot.manifest.descriptors
    ids, searching = catalog.ids_in(block), NeighbourSearch(snapshot)
    everything, depth = Pool(partial(catalog.id_batches, IdRange()), catalog.has), duplicates.ORDINARY_RANK
    if snapshot.manifest.search_index:
        keys = searching.through_index(Queries(searching.reader, ids), everything, depth, n_probes=_N_PROBES)
        is_suspected = duplicates.are_near(candidates.distances_of(keys[:, 0]), FOR_COPIES).any(axis=1)
        ids, keys = ids[is_suspected], keys[is_suspected]
    else:  # To compare all pairs of images by long histograms would take as long as to describe them.
        quick = [one for one in descriptors if not one.histogram or one.length <= _MAX_QUICK_BINS]
        quickly = NeighbourSearch(snapshot.changed(descriptors=quick or descriptors))
        keys = quickly.exactly(Queries(quickly.reader, ids), everything, depth)
    if not len(ids):
        return _union(), _union()
    shortlist = search.select(keys, "in-turn", depth)
    distances = searching.measure(Queries(searching.reader, ids), shortlist).mean(axis=2)
    keys = np.sort(candidates.pack(distances, shortlist))
    links = partial(duplicates.links, keys, ids, catalog.n_images, embeddings=are_embeddings(descriptors))
    return links(FOR_GROUPS), links(FOR_COPIES)


def _consecutive(catalog: Catalog, earlier: Catalog | None) -> Array:
    """Pair each image with the next one taken, if that followed at once. The first ids ascend.

    With an `earlier` catalog, only the moments at which an image has come or gone are looked at.
    """
    timed = "SELECT id, epoch(try_strptime(taken, '%Y-%m-%dT%H:%M:%S'))::BIGINT AS second FROM facts"
    condition, tables = "second IS NOT NULL", {}
    if earlier:
        before = timed.replace("FROM ", "FROM earlier_")
        changed = f"({timed} EXCEPT {before}) UNION ({before} EXCEPT {timed})"
        tables["moments"] = catalog.tables.without(earlier.tables).sql(
            f"""SELECT DISTINCT second + shift FROM ({changed}),
                generate_series(-{MAX_BURST_SECONDS}, {MAX_BURST_SECONDS}) AS shifts(shift)
                WHERE second IS NOT NULL""",
            earlier=earlier.tables.without(catalog.tables),
        )
        if not len(tables["moments"]):
            return _union()
        condition = "second IN (FROM moments)"
    query = f"""
        SELECT id, lead(id) OVER by_time FROM ({timed}) WHERE {condition}
        WINDOW by_time AS (ORDER BY second, id)
        QUALIFY lead(second) OVER by_time - second <= {MAX_BURST_SECONDS} ORDER BY id"""
    return np.column_stack([column.to_numpy() for column in catalog.tables.sql(query, **tables).columns])


def _frames_among(snapshot: Snapshot, consecutive: Array) -> Array:
    searching = NeighbourSearch(snapshot)
    distances = searching.measure(Queries(searching.reader, consecutive[:, 0]), consecutive[:, 1:])
    return consecutive[distances[:, 0].mean(axis=1) <= MAX_BURST_DISTANCE]


def _are_in_one_burst(catalog: Catalog, pairs: Array, frames: Array) -> Mask:
    """Frames of a burst with different dates are no copies of each other, however still the scene was."""
    bursts = duplicates.groups(frames, pairs)
    return (bursts[:, 0] == bursts[:, 1]) & (_seconds_apart(catalog, pairs) > 0)


def _seconds_apart(catalog: Catalog, pairs: Array) -> Array:
    """NaN where either image has no time of day."""
    texts = pa.array([taken for [taken] in catalog.values("facts", "taken", pairs.ravel())], pa.string())
    times = pc.strptime(texts, "%Y-%m-%dT%H:%M:%S", "s", error_is_null=True).to_numpy(False)
    return np.abs(times[::2] - times[1::2]) / np.timedelta64(1, "s")


def _in_whole_groups(copies: Array, suspected: Array) -> list[Array]:
    """Batch the suspected pairs so that no connected group is split. A group's known copies lead it."""
    pairs = np.vstack([copies, suspected])
    groups = duplicates.groups(pairs, pairs[:, 0])
    order = np.argsort(groups, kind="stable")
    order = order[np.isin(groups[order], groups[len(copies) :])]
    group_starts = np.searchsorted(groups[order], groups[order[::_PAIRS_A_TASK]])
    return np.split(pairs[order], np.unique(group_starts))[1:]


def _union(*pairs: Array) -> Array:
    """Join arrays of pairs × 2 into one that has each pair once, with the smaller id first."""
    joined = np.vstack([np.empty((0, 2), np.int32), *pairs]).astype(np.int32)
    return np.unique(np.sort(joined, axis=1), axis=0)
