"""The boxes that JPEG XL and Canon's CR3 are made of."""

import io
import struct
from collections.abc import Iterator
from itertools import count
from typing import IO

_MAX_BOXES = 1000


def boxes_in(file: IO[bytes]) -> Iterator[tuple[bytes, int]]:
    """The kind and the length of each outer one, with the file at its content."""
    start, end = 0, file.seek(0, io.SEEK_END)
    for number in count():
        file.seek(start)
        if number == _MAX_BOXES or len(header := file.read(8)) < 8:
            return
        length, kind = struct.unpack(">I4s", header)
        length = int.from_bytes(file.read(8)) if length == 1 else length or end - start
        if (stop := min(start + length, end)) < file.tell():
            return
        yield kind, stop - file.tell()
        start = stop
