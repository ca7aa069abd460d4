"""A version's descriptors and neighbourhoods as Dask arrays. A row is an image, in the order of the ids."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tagprop.compiled import Array, Ids
from tagprop.errors import InputError, unknown
from tagprop.scoring.neighbour_search import neighbourhoods_of
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.segments import SegmentIds
from tagprop.store.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array


def lazy_descriptor(snapshot: Snapshot, name: str) -> "dask.array.Array":
    names = [descriptor.name for descriptor in snapshot.manifest.descriptors]
    if name not in names:
        raise unknown("descriptor", name, names)
    blocks = list(snapshot.descriptors().in_chunks(snapshot.catalog.ids_in(IdRange())))
    return _lazy(partial(_read_descriptor, snapshot, names.index(name)), blocks)


def lazy_neighbourhoods(snapshot: Snapshot) -> tuple["dask.array.Array", "dask.array.Array"]:
    if not snapshot.manifest.neighbour_plan:
        raise InputError(
            "None were searched for: this store has no tagged image, or its variant uses no neighbours."
        )
    ids = snapshot.catalog.ids_in(IdRange())
    rows = _lazy(partial(_read_neighbour_rows, snapshot, SegmentIds([ids])), snapshot.split(ids))
    return rows, _lazy(partial(_read_distances, snapshot), snapshot.split(ids))


def _read_descriptor(snapshot: Snapshot, position: int, ids: Ids) -> Array:
    return snapshot.descriptors().read(ids, position)


def _read_neighbour_rows(snapshot: Snapshot, all_ids: SegmentIds, ids: Ids) -> Array:
    neighbour_ids = neighbourhoods_of(snapshot, ids).ids
    return np.where(neighbour_ids < 0, -1, all_ids.rows_of(neighbour_ids)).astype(np.int32)


def _read_distances(snapshot: Snapshot, ids: Ids) -> Array:
    return neighbourhoods_of(snapshot, ids).distances


def _lazy(read: Callable[[Ids], Array], blocks: list[Ids]) -> "dask.array.Array":
    import dask.array

    ids = dask.array.from_array(np.concatenate(blocks), chunks=(tuple(map(len, blocks)),))
    empty = read(blocks[0][:0])
    chunks = (*ids.chunks, *((size,) for size in empty.shape[1:]))
    return ids.map_blocks(read, chunks=chunks, new_axis=list(range(1, empty.ndim)), meta=empty)
