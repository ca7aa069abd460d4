"""The Zarr arrays of a piece, chunked by rows only.

Zarr encodes in memory here, and the piece moves the bytes. Chunks are read with their two codecs alone: Zarr
would take a missing chunk for zeros, and spends longer on a small chunk than the codecs do.
"""

import json
import math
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
_MOST_BLOCKS_WANTED = 8


@dataclass(frozen=True)
class Chunking:
    rows: int
    block_rows: int

    @classmethod
    def of(cls, rows: int, block_size: int, most: int) -> "Chunking":
        """`block_size` rows a block where set. Else enough blocks to share out, each of at most `most`."""
        blocks = max(_MOST_BLOCKS_WANTED, -(-rows // most))
        return cls(rows, block_size or max(32, -(-rows // (blocks + blocks % 2))))

    def __len__(self) -> int:
        return -(-self.rows // self.block_rows)

    def row_range(self, index: int) -> slice:
        return slice(index * self.block_rows, min((index + 1) * self.block_rows, self.rows))

    def rows_of(self, index: int) -> Array:
        return np.arange(self.row_range(index).start, self.row_range(index).stop)

    def group(self, rows: Array) -> list[Array]:
        """Rows that ascend, split where a block ends. No rows give one empty group."""
        return np.split(rows, np.flatnonzero(np.diff(rows // self.block_rows)) + 1)


def write_block(part: Part, name: str, values: Array, chunking: Chunking) -> None:
    """Write the part's own chunk of an array. Each part writes the same metadata, as any may be first."""
    _write(part, name, values, chunking, chunking.row_range(part.number))


def write_whole(part: Part, name: str, values: Array, block_rows: int = 0) -> None:
    _write(
        part, name, values, Chunking(len(values), block_rows or max(len(values), 1)), slice(0, len(values))
    )


def _write(part: Part, name: str, values: Array, chunking: Chunking, rows: slice) -> None:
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
    for key, content in encoded.items():
        part.write(f"{name}/{key}", content.to_bytes(), vouch=key != _METADATA or rows.start == 0)


@dataclass
class StoredArray:
    piece: Piece
    name: str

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

    def block(self, index: int) -> Array:
        chunking, row_shape, dtype = self._layout
        key = f"{self.name}/c.{index}" + ".0" * len(row_shape)
        content = np.frombuffer(self.piece.read(key), np.uint8)
        packed, checksum = content[:-4], int.from_bytes(content[-4:].tobytes(), "little")
        values = np.empty((chunking.block_rows, *row_shape), dtype)
        # Blosc's header gives the size of the whole in its second word.
        if (
            google_crc32c.value(packed) != checksum
            or int.from_bytes(packed[4:8].tobytes(), "little") != values.nbytes
        ):
            raise DamagedError.of(str(self.piece.location / key))
        blosc.decompress(packed, values)
        return values[: chunking.rows - index * chunking.block_rows]

    def take(self, rows: Array) -> Array:
        """The given rows, which ascend. Only their chunks are read."""
        chunking, row_shape, dtype = self._layout
        blocks, within = np.divmod(rows, chunking.block_rows)
        indices, starts = np.unique(blocks, return_index=True)
        taken = np.empty((len(rows), *row_shape), dtype)
        for index, start, stop in zip(indices, starts, [*starts[1:], len(rows)], strict=False):
            block = self.block(int(index))
            if len(rows) == len(block) == stop - start:
                return block
            np.take(block, within[start:stop], axis=0, out=taken[start:stop], mode="clip")
        return taken

    def whole(self) -> Array:
        return self.take(np.arange(self.chunking.rows))
