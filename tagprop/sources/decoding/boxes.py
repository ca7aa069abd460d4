"""The ISO media container of JPEG XL, Canon's CR3 and MP4, which is a sequence of typed "boxes"."""

import io
import struct
from collections.abc import Iterator
from typing import IO

_MAX_BOXES = 1000


def boxes_in(file: IO[bytes], start: int = 0, end: int | None = None) -> Iterator[tuple[bytes, int]]:
    """Yield the type and content length of each box in a span, with `file` positioned at the content."""
    end = file.seek(0, io.SEEK_END) if end is None else end
    for _ in range(_MAX_BOXES):
        file.seek(start)
        if start + 8 > end or len(header := file.read(8)) < 8:
            return
        length, kind = struct.unpack(">I4s", header)
        # A length of 1 means that a 64-bit length follows, and 0 that the box fills the rest of the file.
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - start
        if (stop := min(start + length, end)) < file.tell():
            return
        yield kind, stop - file.tell()
        start = stop
