"""Fingerprints, and JSON files that carry a checksum."""

import hashlib
import json
import zlib
from typing import Any

import numpy as np

from tagprop.errors import DamagedError
from tagprop.store.files.locations import Location


def fingerprint(*inputs: Any) -> str:
    """A short digest of JSON values and arrays."""
    return hashlib.sha256(json.dumps(inputs, sort_keys=True, default=_array_digest).encode()).hexdigest()[:20]


def _array_digest(array: np.ndarray) -> Any:
    return [array.shape, hashlib.sha256(np.ascontiguousarray(array).data).hexdigest()]


def encode(fields: Any, **header: Any) -> bytes:
    return json.dumps({**header, "crc32": _checksum(fields), "content": fields}).encode()


def read(location: Location) -> Any:
    try:
        return decode(location.read(), location)
    except FileNotFoundError:
        raise DamagedError.of(str(location)) from None


def read_or(location: Location, default: Any) -> Any:
    """For a record that can be done without: `default` takes the place of a missing or damaged one."""
    try:
        return read(location)
    except DamagedError:
        return default


def decode(data: bytes, location: Location) -> Any:
    try:
        record = json.loads(data)
        if record["crc32"] == _checksum(record["content"]):
            return record["content"]
    except (ValueError, KeyError, TypeError):
        pass
    raise DamagedError.of(str(location))


def _checksum(fields: Any) -> int:
    return zlib.crc32(json.dumps(fields).encode())
