"""Descriptors by id, across the segments that hold them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Ids, Vectors
from tagprop.errors import DamagedError
from tagprop.neighbours.metric import Prepared
from tagprop.neighbours.search import References
from tagprop.store.arrays import Chunking, StoredArray
from tagprop.store.artifacts.descriptors import SEGMENT_SCHEMA, Descriptors, SegmentRows
from tagprop.store.cache import cached_read
from tagprop.store.manifest import Descriptor, Manifest, Segment
from tagprop.store.records import fingerprint
from tagprop.store.root import Store

MAX_CHUNK_ROWS = 512

Which = int | str  # The position of a descriptor, or the name of a kind of item.


def create_segment(store: Store, rows: Callable[[], Iterable[pa.Table]], block_size: int) -> Segment:
    """`rows` gives the ids and hashes, a batch at a time. It is called to name the segment, and once more."""
    keys, n_rows = [], 0
    for ids, sha256s in (table.columns for table in rows()):
        digits = sha256s.cast(pa.binary(64)).combine_chunks().buffers()[1]
        keys.append(fingerprint(ids.to_numpy(), np.frombuffer(digits, np.uint8)))
        n_rows += len(ids)
    chunking = Chunking.of(n_rows, block_size, MAX_CHUNK_ROWS)
    stored = store.artifact_for(SegmentRows, keys, chunking.block_rows)
    if not stored.is_whole():
        stored.write(pa.table(table.columns, schema=SEGMENT_SCHEMA) for table in rows())
    return Segment(name=stored.name, rows=chunking.rows, block_rows=chunking.block_rows)


def segment_rows(store: Store, segment: Segment) -> SegmentRows:
    return store.open(SegmentRows, segment.name)


def segment_vectors(store: Store, segment: Segment, config_hash: str) -> Descriptors:
    return store.open(Descriptors, segment.artifact_name(config_hash))


class SegmentIds:
    """Between a segment's ids and its rows. Ids are consecutive but for gaps, so only the gaps are kept."""

    def __init__(self, batches: Iterable[Array]) -> None:
        first_ids, first_rows, n_before = [], [], 0
        for ids in batches:
            starts = np.flatnonzero(np.diff(ids, prepend=ids[0] - 2) != 1)
            first_ids.append(ids[starts])
            first_rows.append(n_before + starts)
            n_before += len(ids)
        self._first_ids, self._first_rows = np.concatenate(first_ids), np.concatenate(first_rows)
        self.first, self.last = self.at(np.array([0, n_before - 1])).tolist()

    def at(self, rows: Array) -> Array:
        runs = np.searchsorted(self._first_rows, rows, "right") - 1
        return (self._first_ids[runs] + rows - self._first_rows[runs]).astype(np.int32)

    def rows_of(self, ids: Array) -> Array:
        """The segment must have them all."""
        runs = np.searchsorted(self._first_ids, ids.astype(np.int32, copy=False), "right") - 1
        return self._first_rows[runs] + ids - self._first_ids[runs]


@cached_read
def segment_ids(store: Store, segment: Segment) -> SegmentIds:
    return SegmentIds(table["id"].to_numpy() for table in segment_rows(store, segment).batches(["id"]))


def unchecked_descriptors(manifest: Manifest) -> list[Descriptor]:
    """One descriptor of each encoder whose stored rows have not been looked through for blank ones."""
    by_config = {
        descriptor.config_hash: descriptor
        for descriptor in manifest.descriptors
        if descriptor.encoder and descriptor.config_hash not in manifest.blank_ids
    }
    return list(by_config.values())


def blank_ids(store: Store, segment: Segment, descriptor: Descriptor, chunk: int) -> list[int]:
    """The ids of one chunk's rows that hold only zeros. Its holes are among them."""
    vectors = segment_vectors(store, segment, descriptor.config_hash).array(descriptor.name).chunk(chunk)
    return segment_ids(store, segment).at(segment.chunking.rows_of(chunk))[~vectors.any(axis=1)].tolist()


class DescriptorReader:
    """Ids ascend within a segment and from one segment to the next. So must the ids that are asked for."""

    def __init__(
        self,
        store: Store,
        segments: Sequence[Segment],
        descriptors: Sequence[Descriptor],
        items: Sequence[Descriptor] = (),
    ) -> None:
        self.descriptors, self._store, self._items = descriptors, store, items
        self.metrics = [descriptor.metric for descriptor in descriptors]
        self._segments, self._key = segments, (store, tuple(segments), tuple(descriptors), tuple(items))
        self._ids = [segment_ids(store, segment) for segment in segments]
        by_config = {
            config_hash: [segment_vectors(store, segment, config_hash) for segment in segments]
            for config_hash in {descriptor.config_hash for descriptor in descriptors}
        }
        self._arrays = [
            [vectors.array(descriptor.name) for vectors in by_config[descriptor.config_hash]]
            for descriptor in descriptors
        ]
        self._holes = {
            hole.id: vectors
            for artifacts in by_config.values()
            for vectors in artifacts
            for hole in vectors.summary.holes
        }

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        """Readers of the same vectors are equal, so that one can be a key in a cache."""
        return isinstance(other, DescriptorReader) and self._key == other._key

    def check_present(self, ids: Array) -> None:
        """A row without a descriptor holds zeros, which must never pass for one."""
        if self._holes and len(absent := np.intersect1d(ids, list(self._holes))):
            raise DamagedError.of(f"Row {absent[0]} of {self._holes[absent[0]].location}")

    def read(self, ids: Ids, which: Which) -> Vectors:
        self.check_present(ids)
        arrays = self._item_arrays[which] if isinstance(which, str) else self._arrays[which]
        parts = [arrays[segment].take(rows) for segment, rows in self._locate(ids)]
        if not parts:
            return arrays[0].take(ids)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def read_all(self, ids: Ids) -> list[Vectors]:
        """Some images' vectors, for each descriptor."""
        return [self.read(ids, position) for position in range(len(self.descriptors))]

    def prepare(self, ids: Array) -> list[Prepared]:
        return [metric.prepare(self.read(ids, position)) for position, metric in enumerate(self.metrics)]

    def in_chunks(self, ids: Array) -> Iterator[Array]:
        """The ids in groups of whole chunks, so that one pass reads each chunk once."""
        group = ids[:0]
        for segment, rows in self._locate(ids):
            chunks = rows // self._segments[segment].block_rows
            for chunk in np.split(self._ids[segment].at(rows), np.flatnonzero(np.diff(chunks)) + 1):
                if len(group) and len(group) + len(chunk) > MAX_CHUNK_ROWS:
                    yield group
                    group = ids[:0]
                group = np.concatenate([group, chunk])
        if len(group):
            yield group

    def references(self, ids: Array) -> Iterator[References]:
        return (References(group, partial(self.read, group)) for group in self.in_chunks(ids))

    @cached_property
    def _item_arrays(self) -> dict[str, list[StoredArray]]:
        return {
            kind.name: [
                segment_vectors(self._store, segment, kind.config_hash).array(kind.name)
                for segment in self._segments
            ]
            for kind in self._items
        }

    def _locate(self, ids: Array) -> Iterator[tuple[int, Array]]:
        for segment, held in enumerate(self._ids):
            wanted = ids[slice(*np.searchsorted(ids, [held.first, held.last + 1]))]
            if len(wanted):
                yield segment, held.rows_of(wanted)
