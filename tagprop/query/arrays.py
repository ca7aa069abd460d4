"""A version's descriptors and neighbourhoods as Dask arrays, which are read when computed."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError, unknown
from tagprop.store.artifacts.neighbours import Neighbours
from tagprop.store.snapshot import Snapshot

if TYPE_CHECKING:
    import dask.array


def lazy_descriptor(snapshot: Snapshot, name: str) -> "dask.array.Array":
    names = [descriptor.name for descriptor in snapshot.manifest.descriptors]
    if name not in names:
        raise unknown("descriptor", name, names)
    blocks = list(snapshot.descriptors().in_chunks(snapshot.catalog.ids))
    return _lazy(partial(_read_descriptor, snapshot, names.index(name)), blocks)


def lazy_neighbourhoods(snapshot: Snapshot) -> tuple["dask.array.Array", "dask.array.Array"]:
    if Neighbours not in snapshot:
        raise InputError(
            "None were searched for: this store has no tagged image, or its variant uses no neighbours."
        )
    chunking = snapshot[Neighbours].chunking
    blocks = [chunking.rows_of(number) for number in range(len(chunking))]
    return _lazy(partial(_read_neighbour_rows, snapshot), blocks), _lazy(
        partial(_read_distances, snapshot), blocks
    )


def _read_descriptor(snapshot: Snapshot, position: int, ids: Array) -> Array:
    return snapshot.descriptors().read(ids, position)


def _read_neighbour_rows(snapshot: Snapshot, rows: Array) -> Array:
    ids = snapshot[Neighbours].ids.take(rows)
    listed, positions = np.unique(ids[ids >= 0], return_inverse=True)
    ids[ids >= 0] = snapshot.catalog.find(listed)[1][positions]
    return ids


def _read_distances(snapshot: Snapshot, rows: Array) -> Array:
    return snapshot[Neighbours].distances.take(rows)


def _lazy(read: Callable[[Array], Array], blocks: list[Array]) -> "dask.array.Array":
    import dask.array

    keys = dask.array.from_array(np.concatenate(blocks), chunks=(tuple(map(len, blocks)),))
    empty = read(blocks[0][:0])
    tail = [(size,) for size in empty.shape[1:]]
    return keys.map_blocks(
        read, chunks=(*keys.chunks, *tail), new_axis=list(range(1, empty.ndim)), meta=empty
    )
