"""Reading an image file's bytes, where a failure may pass."""

import hashlib

from tagprop.store.locations import Location

OUT_OF_MEMORY = "needs more memory than its worker has"


class Unavailable(Exception):
    """A file could not be read this time, which says nothing about the next."""


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image_file(location: Location, expected_sha256: str | None = None) -> bytes:
    try:
        data = location.read()
    except OSError as error:
        raise Unavailable(f"cannot be read: {error.strerror or type(error).__name__}") from None
    if expected_sha256 is not None and sha256_of(data) != expected_sha256:
        raise Unavailable("changed during the run")
    return data
