"""The Zarr arrays of an artifact, chunked by rows only.

Zarr encodes in memory here, and the artifact moves the bytes. Chunks are read with their two codecs alone:
Zarr would take a missing chunk for zeros, and spends longer on a small chunk than the codecs do.

An array of objects is *ragged*: each of its rows is bytes, of any length.
"""

import json
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeVar

import google_crc32c
import numpy as np
import pyarrow.parquet as pq
from numcodecs import VLenBytes, blosc

from tagprop.compiled import Array, Ids
from tagprop.errors import DamagedError
from tagprop.store.artifact_folder import ArtifactFolder, TaskOutput

Values = TypeVar("Values", Array, list[Any])
_METADATA = "zarr.json"
_MAX_BLOCKS_WANTED = 8
_RAGGED, _USUAL_RAGGED_BYTES = "variable_length_bytes", 16_384

# That data type is an extension of Zarr 3, of which Zarr warns with each array.
warnings.filterwarnings("ignore", r"The data type \(VariableLengthBytes")


@dataclass(frozen=True)
class Chunking:
    rows: int
    block_rows: int

    @classmethod
    def of(cls, rows: int, block_size: int, most: int) -> "Chunking":
        """Blocks of `block_size` rows if that is set, or else enough for all workers, of up to `most`."""
        blocks = max(_MAX_BLOCKS_WANTED, -(-rows // most))
        return cls(rows, block_size or max(32, -(-rows // (blocks + blocks % 2))))

    def __len__(self) -> int:
        return -(-self.rows // self.block_rows)

    def row_range(self, number: int) -> slice:
        return slice(number * self.block_rows, min((number + 1) * self.block_rows, self.rows))

    def rows_of(self, number: int) -> Array:
        row_range = self.row_range(number)
        return np.arange(row_range.start, row_range.stop)

    def split(self, values: Array) -> list[Array]:
        """Any values, as many at a time as a block has rows."""
        return in_batches(values, self.block_rows)


def in_batches(values: Values, size: int) -> list[Values]:
    """Consecutive values of an array or a list, `size` at a time. No values give no batch."""
    return [values[first : first + size] for first in range(0, len(values), size)]


def shared_positions(ids: Ids, among: Ids) -> tuple[Array, Array]:
    """For the ids that are also in `among`: their positions in `ids`, and their positions in `among`.

    `among` ascends and has no id twice. It may be far longer than `ids`.
    """
    if not len(among):
        return np.empty(0, int), np.empty(0, int)
    if int(among[-1]) - int(among[0]) == len(among) - 1:  # Consecutive ids are usual, and need no search.
        found = np.flatnonzero((ids >= among[0]) & (ids <= among[-1]))
        return found, (ids[found] - among[0]).astype(int)
    positions = np.searchsorted(among, ids.astype(among.dtype, copy=False))
    found = np.flatnonzero(among[np.minimum(positions, len(among) - 1)] == ids)
    return found, positions[found]


class Footer(NamedTuple):
    """The metadata of a Parquet file that is sorted by a column of ids."""

    metadata: pq.FileMetaData
    spans: Array  # Row groups × 2: the least id, and one more than the greatest.


def footer_of(metadata: pq.FileMetaData, column: str) -> Footer:
    position = [metadata.schema.column(leaf).path for leaf in range(metadata.num_columns)].index(column)
    groups = map(metadata.row_group, range(metadata.num_row_groups))
    statistics = [group.column(position).statistics for group in groups]
    spans = [(span.min, span.max + 1) if span else (0, 0) for span in statistics]
    return Footer(metadata, np.array(spans, np.int32).reshape(-1, 2))


def ragged(rows: Iterable[bytes]) -> Array:
    return np.fromiter(rows, object)


def ranges(starts: Array, lengths: Array) -> Array:
    """`arange(start, start + length)` for each start and length, in one array."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass
class StoredArray:
    artifact: ArtifactFolder
    name: str

    def write_chunk(
        self, output: TaskOutput, values: Array, chunking: Chunking, number: int | None = None
    ) -> None:
        """Write one chunk, by default the task's own. Each task writes the metadata, as any may be first."""
        self._write(output, values, chunking, chunking.row_range(output.number if number is None else number))

    def write_whole(self, output: TaskOutput, values: Array, chunk_rows: int = 0) -> None:
        self._write(
            output, values, Chunking(len(values), chunk_rows or max(len(values), 1)), slice(0, len(values))
        )

    def _write(self, output: TaskOutput, values: Array, chunking: Chunking, rows: slice) -> None:
        import zarr  # Slow to load, and the commands that only read do without it.
        from zarr.codecs import BloscCodec, Crc32cCodec

        encoded: dict[str, Any] = {}
        array = zarr.create_array(
            encoded,
            shape=(chunking.rows, *values.shape[1:]),
            chunks=(chunking.block_rows, *values.shape[1:]),
            dtype=_RAGGED if values.dtype.hasobject else values.dtype,
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        array[rows] = values
        for key, buffer in encoded.items():
            output.write(f"{self.name}/{key}", buffer.to_bytes(), vouch=key != _METADATA or rows.start == 0)

    @cached_property
    def _layout(self) -> tuple[Chunking, tuple[int, ...], np.dtype]:
        try:
            metadata = json.loads(self.artifact.read(f"{self.name}/{_METADATA}"))
            rows, *row_shape = metadata["shape"]
            chunking = Chunking(rows, metadata["chunk_grid"]["configuration"]["chunk_shape"][0])
            data_type = metadata["data_type"]
            return chunking, tuple(row_shape), np.dtype(object if data_type == _RAGGED else data_type)
        except (ValueError, KeyError, TypeError):
            raise DamagedError.of(str(self.artifact.location / self.name / _METADATA)) from None

    @property
    def chunking(self) -> Chunking:
        return self._layout[0]

    @property
    def row_bytes(self) -> int:
        """The memory that a row takes. For a ragged array, that is a guess."""
        row = self.empty(1)
        return _USUAL_RAGGED_BYTES if row.dtype.hasobject else row.nbytes

    def empty(self, n_rows: int) -> Array:
        _, row_shape, dtype = self._layout
        return np.empty((n_rows, *row_shape), dtype)

    def chunk(self, number: int) -> Array:
        chunking, row_shape, dtype = self._layout
        key = f"{self.name}/c.{number}" + ".0" * len(row_shape)
        data = np.frombuffer(self.artifact.read(key), np.uint8)
        packed, checksum = data[:-4], int.from_bytes(data[-4:].tobytes(), "little")
        values = np.empty((chunking.block_rows, *row_shape), dtype)
        # Blosc's header gives the size of the whole in its second word.
        has_its_size = dtype.hasobject or int.from_bytes(packed[4:8].tobytes(), "little") == values.nbytes
        if google_crc32c.value(packed) != checksum or not has_its_size:
            raise DamagedError.of(str(self.artifact.location / key))
        if dtype.hasobject:
            VLenBytes().decode(blosc.decompress(packed), values)
        else:
            blosc.decompress(packed, values)
        return values[: chunking.rows - number * chunking.block_rows]

    def take(self, rows: Array) -> Array:
        """The given rows, which ascend. Only their chunks are read."""
        chunks, within = np.divmod(rows, self.chunking.block_rows)
        numbers, starts = np.unique(chunks, return_index=True)
        taken = self.empty(len(rows))
        for number, start, stop in zip(numbers, starts, [*starts[1:], len(rows)], strict=False):
            chunk = self.chunk(int(number))
            if len(rows) == len(chunk) == stop - start:
                return chunk
            np.take(chunk, within[start:stop], axis=0, out=taken[start:stop], mode="clip")
        return taken

    def whole(self) -> Array:
        return self.take(np.arange(self.chunking.rows))
