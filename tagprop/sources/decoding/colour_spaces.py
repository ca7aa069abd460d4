"""Colour spaces that a file states by their numbers, without a profile, and the way from one to sRGB."""

from typing import Literal, NamedTuple

import numpy as np

from tagprop.compiled import Array

Chromaticity = tuple[float, float]
Transfer = Literal["srgb", "bt709", "pq", "hlg"] | float  # A number is a gamma, so 1 is linear light.

D65 = (0.3127, 0.3290)
SRGB_PRIMARIES = ((0.64, 0.33), (0.30, 0.60), (0.15, 0.06))

_BRADFORD = np.array([[0.8951, 0.2664, -0.1614], [-0.7502, 1.7135, 0.0367], [0.0389, -0.0685, 1.0296]])
# The white of paper in a picture of high dynamic range. Brighter highlights are clipped.
_PQ_WHITE, _HLG_WHITE = 203 / 10_000, 0.265


class ColourSpace(NamedTuple):
    transfer: Transfer = "srgb"
    primaries: tuple[Chromaticity, ...] = SRGB_PRIMARIES
    white: Chromaticity = D65


def to_srgb(values: Array, space: ColourSpace) -> Array:
    """Height × width × 1 or 3 channels, which run from 0 to 1 before and after."""
    if space == ColourSpace():
        return values
    light = _linear_light(np.maximum(values, 0), space.transfer)
    if light.shape[2] == 3:
        matrix = np.linalg.solve(_to_cones(ColourSpace()), _to_cones(space))
        light = light @ matrix.T.astype(np.float32)
    light = np.clip(light, 0, 1)
    return np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _linear_light(values: Array, transfer: Transfer) -> Array:
    """The inverse of each standard's curve, scaled so that 1 is white."""
    if transfer == "srgb":
        return np.where(values <= 0.04045, values / 12.92, ((values + 0.055) / 1.055) ** 2.4)
    if transfer == "bt709":
        return np.where(values < 0.081, values / 4.5, ((values + 0.099) / 1.099) ** (1 / 0.45))
    if transfer == "pq":
        root = np.minimum(values, 1) ** (32 / 2523)
        return (np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)) ** (
            8192 / 1305
        ) / _PQ_WHITE
    if transfer == "hlg":
        upper = (np.exp((np.minimum(values, 1) - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(values <= 0.5, values**2 / 3, upper) / _HLG_WHITE
    return values**transfer


def _to_cones(space: ColourSpace) -> Array:
    """The matrix from linear RGB to the eye's responses, adapted so that white is 1 in each."""
    *primaries, white = (_BRADFORD @ [x, y, 1 - x - y] for x, y in (*space.primaries, space.white))
    columns = np.transpose(primaries)
    return columns * np.linalg.solve(columns, white) / white[:, None]
