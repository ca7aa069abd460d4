"""Converting to sRGB from a colour space that a file gives as numbers, and not as an ICC profile."""

from typing import Literal, NamedTuple

import numpy as np

from tagprop.compiled import Array

Chromaticity = tuple[float, float]
Transfer = Literal["srgb", "bt709", "pq", "hlg"] | float  # A number is a gamma, so 1 is linear light.

D65 = (0.3127, 0.3290)
SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# The reference white of the two HDR standards. Brighter highlights are clipped.
_PQ_WHITE, _HLG_WHITE = 203 / 10_000, 0.265


class ColourSpace(NamedTuple):
    transfer: Transfer = "srgb"
    primaries: tuple[Chromaticity, ...] = SRGB_PRIMARIES
    white: Chromaticity = D65


def to_srgb(values: Array, space: ColourSpace) -> Array:
    """Convert `values` (height × width × 1 or 3, from 0 to 1) to sRGB of the same shape and range."""
    if space == ColourSpace():
        return values
    light = _linear_light(np.maximum(values, 0), space.transfer)
    if light.shape[2] == 3:
        matrix = np.linalg.solve(_to_cones(ColourSpace()), _to_cones(space))
        light = light @ matrix.T.astype(np.float32)
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _linear_light(values: Array, transfer: Transfer) -> Array:
    """Undo a transfer function (sRGB, BT.709, PQ, HLG or a gamma), and scale so that 1 is white."""
    if transfer == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    if transfer == "bt709":
        return np.where(values < 0.081, values / 4.5, ((values + 0.099) / 1.099) ** (1 / 0.45))
    if transfer == "pq":
        root = np.minimum(values, 1) ** (32 / 2523)
        ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
        return ratio ** (8192 / 1305) / _PQ_WHITE
    if transfer == "hlg":
        upper = (np.exp((np.minimum(values, 1) - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(values <= 0.5, values**2 / 3, upper) / _HLG_WHITE
    return values**transfer


def _to_cones(space: ColourSpace) -> Array:
    """The 3 × 3 matrix from linear RGB to Bradford cone responses, scaled so that white is 1 in each."""
    *primaries, white = (_BRADFORD @ [x, y, 1 - x - y] for x, y in (*space.primaries, space.white))
    columns = np.transpose(primaries)
    return columns * np.linalg.solve(columns, white) / white[:, None]
