"""The same catalog with other ids. The workers sort its partitions into new ones, through the store."""

from functools import partial
from itertools import chain, groupby
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.catalog.writing import sealed, write_partition
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.store.catalog.catalog import FILES, Catalog
from tagprop.store.artifacts.neighbours import SortedRuns
from tagprop.store.artifacts.rows import ROWS
from tagprop.store.partitions import id_ranges
from tagprop.store.pieces import Part
from tagprop.store.root import Store

ROWS_A_TASK = 262_144


class _Source(NamedTuple):
    partitions: list[str]
    new_ids: Array  # Of their rows.


class _Target(NamedTuple):
    number: int
    sources: list[int]  # Those that have any of its rows.
    first_ids: Array  # Of each of its partitions.


def renumbered(cluster: Cluster, store: Store, catalog: Catalog, new_ids: Array) -> Catalog:
    """`new_ids` has one for each row. Only the rows that move, and those near, are read."""
    ordered, names = np.sort(new_ids), catalog.summary.partitions
    before, after = id_ranges(catalog.ids), id_ranges(ordered)
    n_kept = 0
    for old, new in zip(before, after, strict=False):
        if old != new or not np.array_equal(catalog.ids[old], new_ids[old]):
            break
        n_kept += 1
    sources = [
        _Source([names[number] for number in share], new_ids[before[share[0]].start : before[share[-1]].stop])
        for share in _shares(before, n_kept)
    ]
    first_ids = [ordered[[after[number].start for number in share]] for share in _shares(after, n_kept)]
    runs = store.artifact_for(SortedRuns, catalog.name, new_ids, ROWS_A_TASK)
    deal = partial(_deal, store, np.array([ids[0] for ids in first_ids]))
    reached = cluster.fill_from("neighbours-renumber", runs, len(sources), sources.__getitem__, deal)
    targets = [
        _Target(number, [source for source, numbers in enumerate(reached) if number in numbers], ids)
        for number, ids in enumerate(first_ids)
    ]
    written = cluster.map("neighbours-catalog", partial(_gather, store, runs), targets)
    runs.remove()
    partitions = [*names[:n_kept], *chain.from_iterable(written)]
    return sealed(store, catalog.summary.model_copy(update={"partitions": partitions}))


def _shares(spans: list[slice], first: int) -> list[list[int]]:
    """The numbers of the spans from `first` on, as many at a time as a task takes."""
    by_task = groupby(range(first, len(spans)), lambda number: spans[number].start // ROWS_A_TASK)
    return [list(numbers) for _, numbers in by_task]


def _deal(store: Store, first_ids: Array, part: Part, source: _Source) -> list[int]:
    """Write what each target gets, and give the numbers of those that get any."""
    pieces = list(map(store.piece, source.partitions))
    old_ids = np.concatenate([piece.table(ROWS, ["id"])[0].to_numpy() for piece in pieces])
    for key in (FILES, ROWS):
        table = pa.concat_tables(piece.table(key) for piece in pieces).combine_chunks()
        ids = source.new_ids[np.searchsorted(old_ids, table["id"].to_numpy())]
        table = table.set_column(table.schema.get_field_index("id"), "id", pa.array(ids))
        targets = np.searchsorted(first_ids, ids, "right") - 1
        for target in (reached := np.unique(targets).tolist()):
            share = table.take(np.flatnonzero(targets == target))
            part.write_table(_key(part.number, target, key), share, use_dictionary=False)
    return reached


def _gather(store: Store, runs: SortedRuns, target: _Target) -> list[str]:
    by_key = []
    for key in (FILES, ROWS):
        table = pa.concat_tables(runs.table(_key(source, target.number, key)) for source in target.sources)
        # The copies of an image are in the order of their paths already, and stay so.
        table = table.take(np.argsort(table["id"].to_numpy(), kind="stable"))
        bounds = [*np.searchsorted(table["id"].to_numpy(), target.first_ids).tolist(), len(table)]
        by_key.append([table[span] for span in map(slice, bounds, bounds[1:])])
    return [write_partition(store, files, rows) for files, rows in zip(*by_key, strict=True)]


def _key(source: int, target: int, key: str) -> str:
    return f"{source}/{target}-{key}"
