"""JPEG: what decoding one takes, and files that lack their end."""

import re
from collections.abc import Iterator
from typing import Any

MAGIC = b"\xff\xd8\xff"
_BASELINE_BYTES_A_PIXEL = 1.2  # It is decoded at an eighth of its size, so this bounds the time.
_FILLERS = (b"\x00", b"\xa5")
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_MARKER_BUT_RESTART = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN, _RESTART_INTERVAL, _END = 0xDA, 0xDD, b"\xff\xd9"
_BETWEEN_SCANS = (0xC4, 0xCC, 0xDB, _RESTART_INTERVAL)  # The first three are tables.


def bytes_a_pixel(image: Any) -> float:
    """A progressive file's coefficients are all held, at two bytes each and whatever the scale."""
    if not image.info.get("progressive"):
        return _BASELINE_BYTES_A_PIXEL
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * sum(samples) / max(samples)


def lacks_end(data: bytes) -> bool:
    """The decoder cannot be left to notice: where a trailer follows a cut, it fills the rest with grey."""
    return not data.endswith(_END) and data.find(_END, _end_of_scans(data)) < 0


def completions(data: bytes) -> Iterator[bytes]:
    """The file with different endings. If they give one picture, it had every pixel already.

    The decoder passes over all that is not a marker between two intervals, so each has every restart marker.
    """
    picture = data[: _end_of_scans(data)].removesuffix(b"\xff")
    for filler in _FILLERS:
        restarts = b"".join(64 * filler + bytes([0xFF, 0xD0 + number]) for number in range(8))
        yield picture + 2 * restarts + _END


def _end_of_scans(data: bytes) -> int:
    """Where the last scan stops: at the first marker after it, which may lie in a maker's trailer."""
    position, end_of_scan, ends_a_scan = 2, 0, _MARKER
    while marker := _MARKER.search(data, position):
        kind, header = marker[0][1], data[marker.end() : marker.end() + 3]
        length = int.from_bytes(header[:2])
        position = marker.end() + length
        if kind == _START_OF_SCAN and length == 6 + 2 * int.from_bytes(header[2:]):
            following = ends_a_scan.search(data, position)
            position = end_of_scan = following.start() if following else len(data)
        elif marker[0] == _END or (end_of_scan and kind not in _BETWEEN_SCANS):
            break
        elif kind == _RESTART_INTERVAL:
            ends_a_scan = _MARKER_BUT_RESTART
    return end_of_scan or len(data)
