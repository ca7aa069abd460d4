"""JPEG: what decoding one takes, and files that lack their end."""

from collections.abc import Iterator
from typing import Any

MAGIC = b"\xff\xd8\xff"
_BASELINE_BYTES_A_PIXEL = 1.2  # It is decoded at an eighth of its size, so this bounds the time.
_FILLERS = (b"\x00", b"\xa5")


def bytes_a_pixel(image: Any) -> float:
    """A progressive file's coefficients are all held, at two bytes each and whatever the scale."""
    if not image.info.get("progressive"):
        return _BASELINE_BYTES_A_PIXEL
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * sum(samples) / max(samples)


def completions(data: bytes) -> Iterator[bytes]:
    """The file with different endings. If they give one picture, it had every pixel already.

    The decoder passes over all that is not a marker between two intervals, so each has every restart marker.
    """
    for filler in _FILLERS:
        restarts = b"".join(64 * filler + bytes([0xFF, 0xD0 + number]) for number in range(8))
        yield data.removesuffix(b"\xff") + 2 * restarts + b"\xff\xd9"
