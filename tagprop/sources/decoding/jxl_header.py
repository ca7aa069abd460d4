"""Parsing the header of JPEG XL (ISO 18181-1), as imagecodecs gives neither bit depth nor colour space."""

import io
from collections.abc import Sequence
from typing import NamedTuple

from tagprop.sources.decoding.boxes import boxes_in
from tagprop.sources.decoding.colour_spaces import D65, SRGB_PRIMARIES, Chromaticity, ColourSpace, Transfer

CONTAINER = b"\0\0\0\x0cJXL "

_MAX_HEADER_BYTES = 65536
_RATIOS = (1, 12 / 10, 4 / 3, 3 / 2, 16 / 9, 5 / 4, 2)
_ALPHA, _SPOT_COLOUR, _MOSAIC = 0, 2, 5  # Kinds of extra channel.
_GREY, _XYB = 1, 2  # Kinds of colour space.
_CUSTOM = 2
_WHITES = {1: D65, 10: (1 / 3, 1 / 3), 11: (0.314, 0.351)}
_PRIMARIES = {
    1: SRGB_PRIMARIES,
    9: ((0.708, 0.292), (0.170, 0.797), (0.131, 0.046)),  # BT.2100
    11: ((0.680, 0.320), (0.265, 0.690), (0.150, 0.060)),  # P3
}
_TRANSFERS: dict[int, Transfer] = {1: "bt709", 8: 1.0, 13: "srgb", 16: "pq", 17: 2.6, 18: "hlg"}


class Header(NamedTuple):
    width: int
    height: int
    bits: int  # Per sample.
    colour_space: ColourSpace | None  # Of libjxl's output. None if the file has an ICC profile instead.


class _BitReader:
    """Reads the header's fields, which are packed from each byte's lowest bit upwards."""

    def __init__(self, data: bytes) -> None:
        self._rest = int.from_bytes(data, "little")

    def take(self, n_bits: int) -> int:
        value, self._rest = self._rest & (2**n_bits - 1), self._rest >> n_bits
        return value

    def number(self, *forms: tuple[int, int]) -> int:
        """Read an integer. Two bits choose one of four forms: an offset, and how many bits to add to it."""
        offset, n_bits = forms[self.take(2)]
        return offset + self.take(n_bits)

    def enumerated(self) -> int:
        return self.number((0, 0), (1, 0), (2, 4), (18, 6))


def read_header(data: bytes) -> Header:
    bits = _BitReader(_start_of_codestream(data)[2:])
    width, height = _size(bits)
    if bits.take(1):  # Every other field has its default.
        return Header(width, height, 8, ColourSpace())
    if bits.take(1):
        _skip_orientation_preview_and_animation(bits)
    depth = _bit_depth(bits)
    bits.take(1)
    for _ in range(bits.number((0, 0), (1, 0), (2, 4), (1, 12))):
        _skip_extra_channel(bits)
    is_lossy = bits.take(1)
    colour_space = _colour_space(bits)
    if is_lossy and colour_space is None:  # libjxl does not convert to a profile, and gives linear sRGB.
        colour_space = ColourSpace(transfer=1.0)
    return Header(width, height, depth, colour_space)


def _start_of_codestream(data: bytes) -> bytes:
    if not data.startswith(CONTAINER):
        return data[:_MAX_HEADER_BYTES]
    file, start = io.BytesIO(data), b""
    for kind, length in boxes_in(file):
        if kind in (b"jxlc", b"jxlp"):  # A partial box begins with its number.
            start += file.read(min(length, _MAX_HEADER_BYTES))[4 * (kind == b"jxlp") :]
        if len(start) >= _MAX_HEADER_BYTES - 4:
            break
    return start


def _size(bits: _BitReader) -> tuple[int, int]:
    is_small = bits.take(1)

    def side() -> int:
        return 8 * (bits.take(5) + 1) if is_small else bits.number((1, 9), (1, 13), (1, 18), (1, 30))

    height, ratio = side(), bits.take(3)
    return int(height * _RATIOS[ratio - 1]) if ratio else side(), height


def _skip_orientation_preview_and_animation(bits: _BitReader) -> None:
    bits.take(3)
    if bits.take(1):  # The size to show it at.
        _size(bits)
    if bits.take(1):  # The size of a preview.
        in_eighths = bits.take(1)
        forms = (
            ((16, 0), (32, 0), (1, 5), (33, 9)) if in_eighths else ((1, 6), (65, 8), (321, 10), (1345, 12))
        )
        bits.number(*forms)
        if not bits.take(3):
            bits.number(*forms)
    if bits.take(1):  # An animation's rate, as a fraction, and its loops.
        bits.number((100, 0), (1000, 0), (1, 10), (1, 30))
        bits.number((1, 0), (1001, 0), (1, 8), (1, 10))
        bits.number((0, 0), (0, 3), (0, 16), (0, 32))
        bits.take(1)


def _bit_depth(bits: _BitReader) -> int:
    if not bits.take(1):
        return bits.number((8, 0), (10, 0), (12, 0), (1, 6))
    depth = bits.number((32, 0), (16, 0), (24, 0), (1, 6))
    bits.take(4)  # The exponent bits of a floating-point sample.
    return depth


def _skip_extra_channel(bits: _BitReader) -> None:
    if bits.take(1):
        return
    kind = bits.enumerated()
    _bit_depth(bits)
    bits.number((0, 0), (3, 0), (4, 0), (1, 3))  # Its scale.
    bits.take(8 * bits.number((0, 0), (0, 4), (16, 5), (48, 10)))  # Its name.
    bits.take({_ALPHA: 1, _SPOT_COLOUR: 64}.get(kind, 0))
    if kind == _MOSAIC:
        bits.number((1, 0), (0, 2), (3, 4), (19, 8))


def _colour_space(bits: _BitReader) -> ColourSpace | None:
    if bits.take(1):
        return ColourSpace()
    has_profile, kind = bits.take(1), bits.enumerated()
    if has_profile or kind == _XYB:
        return None
    white = _chromaticity(bits) if (number := bits.enumerated()) == _CUSTOM else _WHITES[number]
    primaries: Sequence[Chromaticity] = SRGB_PRIMARIES
    if kind != _GREY:
        number = bits.enumerated()
        primaries = [_chromaticity(bits) for _ in "RGB"] if number == _CUSTOM else _PRIMARIES[number]
    has_gamma = bits.take(1)
    transfer = 10**7 / bits.take(24) if has_gamma else _TRANSFERS.get(bits.enumerated(), "srgb")
    return ColourSpace(transfer, tuple(primaries), white)


def _chromaticity(bits: _BitReader) -> Chromaticity:
    def coordinate() -> float:
        """In millionths, with the sign in the lowest bit."""
        half, is_negative = divmod(bits.number((0, 19), (2**19, 19), (2**20, 20), (2**21, 21)), 2)
        return (-half - 1 if is_negative else half) / 10**6

    return coordinate(), coordinate()
