"""JPEG: the memory that decoding needs, and the repair of files that lack their end marker."""

import re
from collections.abc import Iterator
from typing import Any

MAGIC = b"\xff\xd8\xff"
_BASELINE_BYTES_PER_PIXEL = 1.2  # This bounds the time: such a file is decoded at 1/8 of its size.
_FILLERS = (b"\x00", b"\xa5")
_MARKER = re.compile(rb"\xff[^\x00\xff]")
_MARKER_BUT_RESTART = re.compile(rb"\xff[^\x00\xd0-\xd7\xff]")
_START_OF_SCAN, _RESTART_INTERVAL, _END = 0xDA, 0xDD, b"\xff\xd9"
_BETWEEN_SCANS = (0xC4, 0xCC, 0xDB, _RESTART_INTERVAL)  # The first three are tables.


def bytes_per_pixel(image: Any) -> float:
    """The memory to decode a pixel. A progressive file needs two bytes per coefficient at any scale."""
    if not image.info.get("progressive"):
        return _BASELINE_BYTES_PER_PIXEL
    samples = [across * down for _, across, down, _ in image.layer]
    return 2 * sum(samples) / max(samples)


def lacks_end_marker(data: bytes) -> bool:
    """Whether the file may be cut off. If a trailer follows the cut, the decoder silently fills in grey."""
    return not data.endswith(_END) and data.find(_END, _end_of_scans(data)) < 0


def with_dummy_endings(data: bytes) -> Iterator[bytes]:
    """Yield the file with two different made-up endings. If both decode alike, no pixel was missing.

    After a restart interval the decoder skips to the next restart marker, so an ending holds all eight.
    """
    scans = data[: _end_of_scans(data)].removesuffix(b"\xff")
    for filler in _FILLERS:
        restarts = b"".join(64 * filler + bytes([0xFF, 0xD0 + number]) for number in range(8))
        yield scans + 2 * restarts + _END


def _end_of_scans(data: bytes) -> int:
    """The offset at which the last scan stops: the next marker, which may lie in a camera's trailer."""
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
