"""Scaling samples of any depth to eight bits, though a file may not say which value is white."""

import numpy as np
from PIL import Image

from tagprop.compiled import Array

_MAX_SIDE = 2048  # Far more than any descriptor sees.
_NEARLY_BLACK = 1 / 16
_BRIGHTEST_HIGHLIGHT = 16  # Editors keep values above 1 in floating point.


def subsampled(samples: Array) -> Array:
    step = max(1, max(samples.shape[:2]) // _MAX_SIDE)
    return samples[::step, ::step]


def to_eight_bits(
    samples: Array, bits: int = 0, stated_white: float = 0, may_be_sparse: bool = False
) -> Array:
    """Scale samples to uint8. `may_be_sparse` allows for a 10 or 12-bit sensor's values stored in 16 bits."""
    values = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0)
    bits = bits or 8 * samples.itemsize
    black, peak = 0.0, float(values.max())
    white_of_used_bits = 2 ** max(int(peak).bit_length(), 8) - 1
    white: float
    if samples.dtype.kind == "f" and peak > _BRIGHTEST_HIGHLIGHT:
        white = white_of_used_bits
    elif samples.dtype.kind in "fb":
        white = 1 if np.median(values) <= 1 else peak
    elif (lowest := float(values.min())) < 0:
        black, white = -(2 ** (bits - 1)), 2 ** (bits - 1) - 1
        if peak - lowest < _NEARLY_BLACK * 2**bits:
            black, white = lowest, max(peak, lowest + 1)
    elif stated_white >= max(peak, 1):
        white = min(2 ** max(int(stated_white).bit_length(), 8), 2**bits) - 1
    else:
        white = 2 ** (bits - (samples.dtype.kind == "i")) - 1
        if bits >= 16 and (may_be_sparse or bits > 16) and peak <= _NEARLY_BLACK * white:
            white = white_of_used_bits
    return np.clip((values - black) * np.float32(255 / (white - black)) + 0.5, 0, 255).astype(np.uint8)


def as_image(mode: str, pixels: Array) -> Image.Image:
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), np.ascontiguousarray(pixels).tobytes())
