"""From samples of any depth to eight bits, where a file may not say which value is white."""

import numpy as np
from PIL import Image

from tagprop.compiled import Array

_MAX_SIDE = 2048  # Far more than any descriptor sees.
_NEARLY_BLACK = 1 / 16
_BRIGHTEST_HIGHLIGHT = 16  # Editors keep values above 1 in floating point.


def thinned(samples: Array) -> Array:
    step = max(1, max(samples.shape[:2]) // _MAX_SIDE)
    return samples[::step, ::step]


def eight_bits(samples: Array, bits: int = 0, stated_white: float = 0, may_be_sparse: bool = False) -> Array:
    """A sensor of 10 or 12 bits leaves most of 16 unused. Where that `may_be_sparse`, and the picture would
    be nearly black, it is taken to have as many bits as it uses."""
    values, bits = np.nan_to_num(samples.astype(np.float32), posinf=0, neginf=0), bits or 8 * samples.itemsize
    black, peak = 0.0, float(values.max())
    used = 2 ** max(int(peak).bit_length(), 8) - 1
    if samples.dtype.kind == "f":
        is_of_one = peak <= _BRIGHTEST_HIGHLIGHT and np.median(values) <= 1
        white = 1 if is_of_one else peak if peak <= _BRIGHTEST_HIGHLIGHT else used
    elif samples.dtype.kind == "b":
        white = 1
    elif (lowest := float(values.min())) < 0:
        is_sparse = peak - lowest < _NEARLY_BLACK * 2**bits
        black, white = (
            (lowest, max(peak, lowest + 1)) if is_sparse else (-(2 ** (bits - 1)), 2 ** (bits - 1) - 1)
        )
    elif stated_white >= max(peak, 1):
        white = min(2 ** max(int(stated_white).bit_length(), 8), 2**bits) - 1
    else:
        white = 2 ** (bits - (samples.dtype.kind == "i")) - 1
        if bits >= 16 and (may_be_sparse or bits > 16) and peak <= _NEARLY_BLACK * white:
            white = used
    return np.clip((values - black) * np.float32(255 / (white - black)) + 0.5, 0, 255).astype(np.uint8)


def as_image(mode: str, pixels: Array) -> Image.Image:
    return Image.frombytes(mode, (pixels.shape[1], pixels.shape[0]), np.ascontiguousarray(pixels).tobytes())
