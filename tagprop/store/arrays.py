"""The Zarr arrays of a piece, chunked by rows only.

Zarr encodes in memory here, and the piece moves the bytes. Chunks are read with their two codecs alone: Zarr
would take a missing chunk for zeros, and spends longer on a small chunk than the codecs do.
"""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import google_crc32c
import numpy as np
from numcodecs import blosc

from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.store.pieces import Part, Piece

_METADATA = "zarr.json"
_MAX_BLOCKS_WANTED = 8


@dataclass(frozen=True)
class Chunking:
    rows: int
    block_rows: int

    @classmethod
    def of(cls, rows: int, block_size: int, most: int) -> "Chunking":
        """`block_size` rows a block where set. Else enough blocks to share out, each of at most `most`."""
        blocks = max(_MAX_BLOCKS_WANTED, -(-rows // most))
        return cls(rows, block_size or max(32, -(-rows // (blocks + blocks % 2))))

    def __len__(self) -> int:
        return -(-self.rows // self.block_rows)

    def row_range(self, number: int) -> slice:
        return slice(number * self.block_rows, min((number + 1) * self.block_rows, self.rows))

    def rows_of(self, number: int) -> Array:
        row_range = self.row_range(number)
        return np.arange(row_range.start, row_range.stop)

    def within(self, row_range: slice) -> Iterator[Array]:
        """The rows of a range, a block at a time."""
        start, stop, _ = row_range.indices(self.rows)
        for first in range(start - start % self.block_rows, stop, self.block_rows):
            yield np.arange(max(first, start), min(first + self.block_rows, stop))

    def split(self, rows: Array) -> list[Array]:
        """Any rows, as many at a time as a block has."""
        return np.split(rows, range(self.block_rows, len(rows), self.block_rows))

    def group(self, rows: Array) -> list[Array]:
        """Rows that ascend, split where a block ends. No rows give one empty group."""
        return np.split(rows, np.flatnonzero(np.diff(rows // self.block_rows)) + 1)


def shared_positions(ids: Array, among: Array) -> tuple[Array, Array]:
    """Where the ids that are also `among` stand in each. `among` ascends, and may be far longer."""
    positions = np.searchsorted(among, ids.astype(among.dtype, copy=False))
    if not len(among):
        return positions[:0], positions[:0]
    found = np.flatnonzero(among[np.minimum(positions, len(among) - 1)] == ids)
    return found, positions[found]


def ranges(starts: Array, lengths: Array) -> Array:
    """So many numbers from each start on, in one array."""
    return np.repeat(starts - (np.cumsum(lengths) - lengths), lengths) + np.arange(lengths.sum())


@dataclass
class StoredArray:
    piece: Piece
    name: str

    def write_chunk(self, part: Part, values: Array, chunking: Chunking) -> None:
        """Write the chunk that has the part's number. Each part writes the metadata, as any may be first."""
        self._write(part, values, chunking, chunking.row_range(part.number))

    def write_whole(self, part: Part, values: Array, chunk_rows: int = 0) -> None:
        self._write(
            part, values, Chunking(len(values), chunk_rows or max(len(values), 1)), slice(0, len(values))
        )

    def _write(self, part: Part, values: Array, chunking: Chunking, rows: slice) -> None:
        import zarr  # Slow to load, and the commands that only read do without it.
        from zarr.codecs import BloscCodec, Crc32cCodec

        encoded: dict[str, Any] = {}
        array = zarr.create_array(
            encoded,
            shape=(chunking.rows, *values.shape[1:]),
            chunks=(chunking.block_rows, *values.shape[1:]),
            dtype=values.dtype,
            compressors=[BloscCodec(cname="lz4", clevel=5, shuffle="shuffle"), Crc32cCodec()],
            chunk_key_encoding={"name": "default", "separator": "."},
            config={"write_empty_chunks": True},
        )
        array[rows] = values
        for key, buffer in encoded.items():
            part.write(f"{self.name}/{key}", buffer.to_bytes(), vouch=key != _METADATA or rows.start == 0)

    @cached_property
    def _layout(self) -> tuple[Chunking, tuple[int, ...], np.dtype]:
        try:
            metadata = json.loads(self.piece.read(f"{self.name}/{_METADATA}"))
            rows, *row_shape = metadata["shape"]
            chunking = Chunking(rows, metadata["chunk_grid"]["configuration"]["chunk_shape"][0])
            return chunking, tuple(row_shape), np.dtype(metadata["data_type"])
        except (ValueError, KeyError, TypeError):
            raise DamagedError.of(str(self.piece.location / self.name / _METADATA)) from None

    @property
    def chunking(self) -> Chunking:
        return self._layout[0]

    @property
    def row_shape(self) -> tuple[int, ...]:
        return self._layout[1]

    @property
    def row_bytes(self) -> int:
        return math.prod(self.row_shape) * self._layout[2].itemsize

    def chunk(self, number: int) -> Array:
        chunking, row_shape, dtype = self._layout
        key = f"{self.name}/c.{number}" + ".0" * len(row_shape)
        data = np.frombuffer(self.piece.read(key), np.uint8)
        packed, checksum = data[:-4], int.from_bytes(data[-4:].tobytes(), "little")
        values = np.empty((chunking.block_rows, *row_shape), dtype)
        # Blosc's header gives the size of the whole in its second word.
        if (
            google_crc32c.value(packed) != checksum
            or int.from_bytes(packed[4:8].tobytes(), "little") != values.nbytes
        ):
            raise DamagedError.of(str(self.piece.location / key))
        blosc.decompress(packed, values)
        return values[: chunking.rows - number * chunking.block_rows]

    def take(self, rows: Array) -> Array:
        """The given rows, which ascend. Only their chunks are read."""
        chunking, row_shape, dtype = self._layout
        chunks, within = np.divmod(rows, chunking.block_rows)
        numbers, starts = np.unique(chunks, return_index=True)
        taken = np.empty((len(rows), *row_shape), dtype)
        for number, start, stop in zip(numbers, starts, [*starts[1:], len(rows)], strict=False):
            chunk = self.chunk(int(number))
            if len(rows) == len(chunk) == stop - start:
                return chunk
            np.take(chunk, within[start:stop], axis=0, out=taken[start:stop], mode="clip")
        return taken

    def whole(self) -> Array:
        return self.take(np.arange(self.chunking.rows))
