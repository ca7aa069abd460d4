"""The Zarr arrays of a piece, chunked by rows only.

Zarr encodes and decodes in memory here, and the piece moves the bytes. Left to itself, Zarr would read a
missing chunk as zeros.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import zarr
from zarr.codecs import BloscCodec, Crc32cCodec
from zarr.core.buffer.cpu import Buffer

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

    def block(self, index: int) -> slice:
        return slice(index * self.block_rows, min((index + 1) * self.block_rows, self.rows))


def write_block(part: Part, name: str, values: Array, chunking: Chunking) -> None:
    """Write the part's own chunk of an array. Each part writes the same metadata, as any may be first."""
    _write(part, name, values, chunking, part.index)


def write_whole(part: Part, name: str, values: Array) -> None:
    _write(part, name, values, Chunking(len(values), max(len(values), 1)), 0)


def _write(part: Part, name: str, values: Array, chunking: Chunking, index: int) -> None:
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
    array[chunking.block(index)] = values
    for key, content in encoded.items():
        part.write(f"{name}/{key}", content.to_bytes(), vouch=key != _METADATA or index == 0)


@dataclass
class StoredArray:
    piece: Piece
    name: str

    @cached_property
    def _fetched(self) -> dict[str, Any]:
        return {_METADATA: Buffer.from_bytes(self.piece.read(f"{self.name}/{_METADATA}"))}

    @cached_property
    def array(self) -> Any:
        fetched = self._fetched
        try:
            return zarr.open_array(fetched, mode="r", zarr_format=3)
        except (ValueError, KeyError, TypeError):
            raise DamagedError.of(str(self.piece.place / self.name / _METADATA)) from None

    @property
    def chunking(self) -> Chunking:
        return Chunking(self.array.shape[0], self.array.chunks[0])

    def block(self, index: int) -> Array:
        key = self.array.metadata.encode_chunk_key((index,) + (0,) * (self.array.ndim - 1))
        self._fetched[key] = Buffer.from_bytes(self.piece.read(f"{self.name}/{key}"))
        try:
            return self.array[self.chunking.block(index)]
        except (ValueError, RuntimeError):
            raise DamagedError.of(str(self.piece.place / self.name / key)) from None
        finally:
            del self._fetched[key]

    def take(self, rows: Array) -> Array:
        """The given rows, which ascend. Only their chunks are read."""
        blocks, within = np.divmod(rows, self.chunking.block_rows)
        parts = []
        for index in np.unique(blocks):
            block, wanted = self.block(int(index)), within[blocks == index]
            parts.append(block if len(wanted) == len(block) else block[wanted])
        if not parts:
            return np.empty((0, *self.array.shape[1:]), self.array.dtype)
        return parts[0] if len(parts) == 1 else np.concatenate(parts)

    def whole(self) -> Array:
        return self.take(np.arange(self.array.shape[0]))
