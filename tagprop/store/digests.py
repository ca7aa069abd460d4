"""SHA-256s in bulk: as text in tables, and as four numbers each in memory."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array

_LETTERS, _ROWS_A_PASS = 64, 65_536


def digests_of(column: pa.ChunkedArray) -> Array:
    """Rows × 4."""
    digests = np.empty((len(column), 4), np.uint64)
    for first in range(0, len(column), _ROWS_A_PASS):
        texts = column.slice(first, _ROWS_A_PASS).cast(pa.binary(_LETTERS)).combine_chunks()
        letters = texts.buffers()[1].slice(_LETTERS * texts.offset, _LETTERS * len(texts)).to_pybytes()
        digests[first : first + len(texts)] = np.frombuffer(bytes.fromhex(letters.decode()), ">u8").reshape(
            -1, 4
        )
    return digests


def prefixes_of(sha256s: Sequence[str]) -> Array:
    """The first of each one's four numbers."""
    return np.array([int(sha256[:16], 16) for sha256 in sha256s], np.uint64)


def as_text(digests: Array) -> pa.Array:
    letters = pa.py_buffer(digests.astype(">u8").tobytes().hex().encode())
    return pa.Array.from_buffers(pa.binary(_LETTERS), len(digests), [None, letters]).cast(pa.string())
