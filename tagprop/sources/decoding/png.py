"""PNG files that have every pixel, but a fault in a chunk that the picture can do without."""

import struct
import zlib

MAGIC = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_NEEDED = (b"IHDR", b"PLTE", b"IDAT")
_SHOWN = (b"tRNS", b"eXIf", b"iCCP")  # Optional, but they change how the picture looks.


def essentials(data: bytes) -> bytes:
    """The file with only the chunks that make the picture. An optional one is kept if it is sound."""
    kept, start = bytearray(MAGIC), len(MAGIC)
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if not kind.isalpha() or kind == b"IEND":
            break
        chunk = data[start : start + length + 12]
        if kind in _NEEDED or (kind in _SHOWN and _is_sound(kind, chunk)):
            kept += chunk
        start += length + 12
    return bytes(kept + _END) if start <= len(data) else bytes(kept)


def _is_sound(kind: bytes, chunk: bytes) -> bool:
    """A profile has a name, a zero, and then the number of its compression, of which only 0 exists."""
    is_well_formed = kind != b"iCCP" or chunk[8:-4].partition(b"\0")[2].startswith(b"\0")
    return is_well_formed and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
