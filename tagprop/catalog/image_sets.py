"""Sets of a catalog's images, which may be as large as the collection, and so are never listed whole.

SQL answers for one block of ids at a time, and the bounded cache of reads keeps the answers.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pyarrow as pa
from scipy import sparse

from tagprop.compiled import Array, Ids, Mask
from tagprop.store.arrays import shared_positions
from tagprop.store.cache import cached_read
from tagprop.store.catalog.catalog import MAX_ID, Catalog, IdRange

BLOCK_IDS = 65_536
NO_IDS = np.empty(0, np.int32)


def is_among(ids: Ids, others: Ids) -> Mask:
    """Test whether each id is among `others`, which ascend."""
    is_found = np.zeros(len(ids), bool)
    is_found[shared_positions(ids, others)[0]] = True
    return is_found


def union(*id_lists: Ids) -> Ids:
    """Merge lists of ascending ids. This is many times quicker than `np.union1d`.

    >>> union(np.array([2, 7]), np.array([1, 7])).tolist()
    [1, 2, 7]
    """
    ids = np.sort(np.concatenate([NO_IDS, *id_lists]), kind="stable")
    return ids[np.diff(ids, prepend=np.int32(-1)) > 0]


class _Condition(NamedTuple):
    sql: str  # About one row of `images`.
    parameters: tuple[tuple[str, Any], ...] = ()


@dataclass(frozen=True)
class ImageSet:
    """The images that meet some conditions: at first, all. Ids ascend, unless a method says otherwise."""

    catalog: Catalog
    conditions: tuple[_Condition, ...] = ()
    excluded: Ids = field(default_factory=NO_IDS.copy)
    listed: Ids | None = None  # If given, no other image is in the set.

    def where(self, sql: str, **parameters: Any) -> Self:
        return replace(self, conditions=(*self.conditions, _Condition(sql, tuple(parameters.items()))))

    def in_folder(self, folder: str) -> Self:
        """Keep the images that have a file in a folder or below it. An empty name keeps all."""
        if not folder:
            return self
        # "0" is the character after "/".
        bounds = {"first": os.fsencode(f"{folder}/"), "stop": os.fsencode(f"{folder}0")}
        return self.where("id IN (SELECT id FROM files WHERE path >= $first AND path < $stop)", **bounds)

    def without(self, ids: Ids) -> Self:
        return replace(self, excluded=union(self.excluded, ids))

    def only(self, ids: Ids) -> Self:
        return replace(self, listed=ids[self.contains(ids)], conditions=(), excluded=NO_IDS)

    def contains(self, ids: Ids) -> Mask:
        """Test some ids, which may be of deleted images."""
        is_member = ~is_among(ids, self.excluded)
        if self.listed is not None:
            is_member &= is_among(ids, self.listed)
        blocks = ids // BLOCK_IDS
        starts = np.flatnonzero(np.diff(blocks, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(ids)], strict=False):
            is_member[start:stop] &= self._meets_conditions(int(blocks[start]))[ids[start:stop] % BLOCK_IDS]
        return is_member

    @cached_property
    def size(self) -> int:
        if self.listed is not None:
            return int(np.count_nonzero(self.contains(self.listed)))
        n_meeting = sum(np.count_nonzero(self._meets_conditions(block)) for block in _blocks(self.catalog))
        return int(n_meeting - np.count_nonzero(replace(self, excluded=NO_IDS).contains(self.excluded)))

    def batches(self) -> Iterator[Ids]:
        if self.listed is not None:
            yield self.listed[self.contains(self.listed)]
            return
        for block in _blocks(self.catalog):
            ids = (block * BLOCK_IDS + np.flatnonzero(self._meets_conditions(block))).astype(np.int32)
            yield ids[~is_among(ids, self.excluded)]

    def ids(self) -> Ids:
        """List the whole set, which the caller knows to be small."""
        return np.concatenate([NO_IDS, *self.batches()])

    def first_by(self, order: str, n_images: int) -> Ids:
        """List the first images in an order in SQL, such as that of a column of `images`."""
        terms = [condition.sql for condition in self.conditions] + ["id NOT IN (FROM left_out)"]
        values = {name: value for condition in self.conditions for name, value in condition.parameters}
        values["left_out"] = pa.table({"id": self.excluded})
        if self.listed is not None:
            terms.append("id IN (FROM listed)")
            values["listed"] = pa.table({"id": self.listed})
        limit = min(n_images, self.catalog.n_images)
        query = f"SELECT id FROM images WHERE {' AND '.join(terms)} ORDER BY {order}, id LIMIT {limit}"
        return self.catalog.tables.sql(query, **values)["id"].to_numpy()

    def _meets_conditions(self, block: int) -> Mask:
        conditions = self.conditions or [None]
        return np.logical_and.reduce([_block_mask(self.catalog, block, each) for each in conditions])


def ids_given(catalog: Catalog, tag_id: int, test: bool = False) -> Ids:
    """List the images that have a tag from the owner's table or files: the test images, or the others."""
    if tag_id >= len(catalog.vocabulary) or (test and not catalog.totals.n_test):
        return NO_IDS
    by_block = (_given_by_tag(catalog, block, test) for block in _blocks(catalog))
    return np.concatenate([NO_IDS, *(ids[starts[tag_id] : starts[tag_id + 1]] for starts, ids in by_block)])


def _blocks(catalog: Catalog) -> list[int]:
    """The blocks of ids that may have an image. A large first run leaves as many ids unused as it uses."""
    spans = catalog.partition_ranges().values()
    return sorted(
        {block for span in spans for block in range(span.first // BLOCK_IDS, -(-span.stop // BLOCK_IDS))}
    )


def _select_in_block(catalog: Catalog, block: int, query: str, **parameters: Any) -> pa.Table:
    """Run a query on the partitions of one block. `{in_block}` in it stands for the block's ids."""
    first, stop = block * BLOCK_IDS, (block + 1) * BLOCK_IDS
    partitions = [
        each for each in catalog.summary.partitions if each.first_id < stop and each.stop_id > first
    ]
    query = query.replace("{in_block}", f"id >= {first} AND id < {stop}")
    return replace(catalog.tables, partitions=partitions).sql(query, **parameters)


@cached_read
def _block_mask(catalog: Catalog, block: int, condition: _Condition | None) -> Mask:
    if condition:
        query = "SELECT id FROM images WHERE {in_block} AND " + condition.sql
        ids = _select_in_block(catalog, block, query, **dict(condition.parameters))["id"].to_numpy()
    else:  # This caches the column of ids, which most queries go on to read.
        ids = catalog.ids_in(IdRange("all", block * BLOCK_IDS, (block + 1) * BLOCK_IDS))
    is_member = np.zeros(BLOCK_IDS, bool)
    is_member[ids % BLOCK_IDS] = True
    return is_member


@cached_read
def _given_by_tag(catalog: Catalog, block: int, test: bool) -> tuple[Array, Ids]:
    """Sort a block's given labels by tag. Gives where each tag starts, and the images' ids."""
    labels = _select_in_block(catalog, block, "SELECT tag_id, id FROM labels WHERE {in_block} AND given")
    tag_ids, ids = (column.to_numpy() for column in labels.columns)
    if catalog.totals.n_test:
        is_wanted = _block_mask(catalog, block, _Condition("test"))[ids % BLOCK_IDS] == test
        tag_ids, ids = tag_ids[is_wanted], ids[is_wanted]
    by_tag = sparse.csr_array((np.ones(len(ids), bool), (tag_ids, ids)), (len(catalog.vocabulary), MAX_ID))
    return by_tag.indptr, by_tag.indices
