"""Fingerprints, and JSON files that carry a checksum."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np

from tagprop.errors import DamagedError
from tagprop.store.locations import Place


def fingerprint(*inputs: Any) -> str:
    """A short digest of JSON values and arrays."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_array_digest).encode()).hexdigest()[:20]


def _array_digest(array: np.ndarray) -> Any:
    return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]


def encode(content: Any, **header: Any) -> bytes:
    return json.dumps({**header, "crc32": _checksum(content), "content": content}).encode()


def read(place: Place) -> Any:
    try:
        return decode(place.read(), place)
    except FileNotFoundError:
        raise DamagedError.of(str(place)) from None


def decode(data: bytes, place: Place) -> Any:
    try:
        record = json.loads(data)
        if record["crc32"] == _checksum(record["content"]):
            return record["content"]
    except (ValueError, KeyError, TypeError):
        pass
    raise DamagedError.of(str(place))


def _checksum(content: Any) -> int:
    return zlib.crc32(json.dumps(content).encode())
