"""Descriptors by row id, across the segments that hold them."""

from collections.abc import Iterator, Sequence
from functools import lru_cache, partial

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.neighbours.metric import Prepared
from tagprop.neighbours.search import References
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.manifest import Descriptor, Segment
from tagprop.store.pieces import Piece
from tagprop.store.root import Store

MOST_BLOCK_ROWS = 512
_ROWS = "rows.parquet"


def create_segment(
    store: Store, ids: Sequence[int] | Array, contents: Sequence[str], block_size: int
) -> Segment:
    chunking = Chunking.of(len(ids), block_size, MOST_BLOCK_ROWS)
    piece = store.piece_for("segment", np.asarray(ids, np.int32), list(contents), chunking.block_rows)
    if not piece.is_whole():
        part = piece.part(0)
        part.write_table(_ROWS, pa.table({"id": pa.array(ids, pa.int32()), "content": contents}))
        part.finish()
        piece.seal(1)
    return Segment(name=piece.name, rows=chunking.rows, block_rows=chunking.block_rows)


def segment_rows(store: Store, segment: Segment) -> list[tuple[int, str]]:
    return list(zip(*store.piece(segment.name).table(_ROWS).to_pydict().values(), strict=True))


@lru_cache(maxsize=16)
def segment_ids(piece: Piece) -> Array:
    """A segment is named by its rows, so a worker may keep them from task to task."""
    return piece.table(_ROWS, ["id"])["id"].to_numpy()


class DescriptorReader:
    """Ids ascend within a segment and from one segment to the next. So must the ids that are asked for."""

    def __init__(self, store: Store, segments: Sequence[Segment], descriptors: Sequence[Descriptor]) -> None:
        self.descriptors = descriptors
        self.metrics = [descriptor.metric for descriptor in descriptors]
        self._segments = segments
        self._ids = [segment_ids(store.piece(segment.name)) for segment in segments]
        self._arrays = [
            [
                StoredArray(store.piece(segment.piece_for(descriptor.recipe)), descriptor.name)
                for segment in segments
            ]
            for descriptor in descriptors
        ]
        pieces = {array.piece for arrays in self._arrays for array in arrays}
        self._holes = {hole[0]: piece for piece in pieces for hole in piece.summary()["holes"]}

    def check_present(self, ids: Array) -> None:
        """A row without a descriptor holds zeros, which must never pass for one."""
        if self._holes and len(absent := np.intersect1d(ids, list(self._holes))):
            raise DamagedError.of(f"Row {absent[0]} of {self._holes[absent[0]].location}")

    def read(self, ids: Array, descriptor: int) -> Array:
        self.check_present(ids)
        arrays = self._arrays[descriptor]
        parts = [arrays[segment].take(rows) for segment, rows in self._locate(ids)]
        if not parts:
            return arrays[0].take(ids)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def prepare(self, ids: Array) -> list[Prepared]:
        return [metric.prepare(self.read(ids, index)) for index, metric in enumerate(self.metrics)]

    def blocks(self, ids: Array) -> Iterator[Array]:
        """The ids in groups of whole chunks, so that one pass reads each chunk once."""
        group = ids[:0]
        for segment, rows in self._locate(ids):
            chunks = rows // self._segments[segment].block_rows
            for chunk in np.split(self._ids[segment][rows], np.flatnonzero(np.diff(chunks)) + 1):
                if len(group) and len(group) + len(chunk) > MOST_BLOCK_ROWS:
                    yield group
                    group = ids[:0]
                group = np.concatenate([group, chunk])
        if len(group):
            yield group

    def references(self, ids: Array) -> Iterator[References]:
        return (References(group, partial(self.read, group)) for group in self.blocks(ids))

    def _locate(self, ids: Array) -> Iterator[tuple[int, Array]]:
        for segment, own in enumerate(self._ids):
            wanted = ids[slice(*np.searchsorted(ids, [own[0], own[-1] + 1]))].astype(own.dtype, copy=False)
            if len(wanted):
                yield segment, np.searchsorted(own, wanted)
