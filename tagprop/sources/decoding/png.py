"""Repairing PNG files that have every pixel, but a fault in an optional chunk."""

import struct
import zlib

MAGIC = b"\x89PNG\r\n\x1a\n"
_END = b"\0\0\0\0IEND\xaeB`\x82"
_NEEDED = (b"IHDR", b"PLTE", b"IDAT")
_AFFECT_LOOK = (b"tRNS", b"eXIf", b"iCCP")  # Optional chunks: transparency, orientation and profile.


def essential_chunks(data: bytes) -> bytes:
    """Rebuild the file from the required chunks, and the intact ones that affect how it looks."""
    kept, start = bytearray(MAGIC), len(MAGIC)
    while start + 8 <= len(data):
        length, kind = struct.unpack_from(">I4s", data, start)
        if not kind.isalpha() or kind == b"IEND":
            break
        chunk = data[start : start + length + 12]
        if kind in _NEEDED or (kind in _AFFECT_LOOK and _is_intact(kind, chunk)):
            kept += chunk
        start += length + 12
    return bytes(kept + _END) if start <= len(data) else bytes(kept)


def _is_intact(kind: bytes, chunk: bytes) -> bool:
    """Check a chunk's CRC. An ICC chunk must also have compression method 0 after its name."""
    is_well_formed = kind != b"iCCP" or chunk[8:-4].partition(b"\0")[2].startswith(b"\0")
    return is_well_formed and zlib.crc32(chunk[4:-4]) == int.from_bytes(chunk[-4:])
