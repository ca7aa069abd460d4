"""Local descriptors of square patches: upright SIFT, and the robust hue histogram."""

import cv2
import numpy as np

from tagprop.compiled import Array, Vectors, jit, summing_jit
from tagprop.descriptors.points import PATCH, Level

ORIENTATIONS, CELLS = 8, 4
SIFT_LENGTH = ORIENTATIONS * CELLS**2
HUE_LENGTH = 36

_CELL = PATCH // CELLS
_SIFT_CLIP = 0.2
# Patches with less gradient or saturation than these fade towards zero, where they form words of their own.
# Normalising them in full would turn rounding errors into texture and colour.
CONTRAST_FLOOR = 0.001
SATURATION_FLOOR = 0.02


def _gaussian_window(size: int, relative_sigma: float) -> Array:
    profile = cv2.getGaussianKernel(size, relative_sigma * size, cv2.CV_32F)
    return profile @ profile.T


_CELL_WEIGHTS = _gaussian_window(CELLS, 0.5) * CELLS**2
_PIXEL_WEIGHTS = _gaussian_window(PATCH, 0.35)
_TENT = (_CELL - np.abs(np.arange(1 - _CELL, _CELL, dtype=np.float32))) / _CELL**2


def sift(level: Level, corners: Array) -> Vectors:
    """Compute SIFT (Lowe, 2004), patches × SIFT_LENGTH. `corners` is patches × 2: the top and the left."""
    planes = _orientation_planes(*cv2.cartToPolar(level.dx, level.dy))
    # One tent filter pools the cells of every possible patch.
    pooled = cv2.sepFilter2D(planes, -1, _TENT, _TENT, borderType=cv2.BORDER_CONSTANT)
    return _read_cells(pooled, corners, _CELL_WEIGHTS)


def hue(level: Level, corners: Array) -> Vectors:
    """Compute roots of saturation-weighted hues (van de Weijer and Schmid, 2006), patches × HUE_LENGTH."""
    red, green, blue = cv2.split(level.rgb.astype(np.float32) / 255)
    saturation, angle = cv2.cartToPolar((red + green - 2 * blue) / 6**0.5, (red - green) / 2**0.5)
    return _hue_histograms(saturation, angle, corners, _PIXEL_WEIGHTS)


@jit
def _orientation_planes(magnitude: Array, angle: Array) -> Array:
    """Split each pixel's gradient between its two nearest orientations: height × width × ORIENTATIONS."""
    height, width = magnitude.shape
    planes = np.zeros((height, width, ORIENTATIONS), np.float32)
    for y in range(height):
        for x in range(width):
            position = angle[y, x] * np.float32(ORIENTATIONS / (2 * np.pi))
            lower = int(position)
            upper_weight = (position - lower) * magnitude[y, x]
            planes[y, x, lower % ORIENTATIONS] = magnitude[y, x] - upper_weight
            planes[y, x, (lower + 1) % ORIENTATIONS] = upper_weight
    return planes


@summing_jit
def _norm(values: Array) -> np.float32:
    squares = np.float32(0.0)
    for entry in range(len(values)):
        squares += values[entry] * values[entry]
    return np.sqrt(squares)


@summing_jit
def _read_cells(pooled: Array, corners: Array, weights: Array) -> Vectors:
    """Gather each patch's 4 × 4 cells into a vector, clip its large values, and normalise it."""
    out = np.empty((len(corners), SIFT_LENGTH), np.float32)
    for point in range(len(corners)):
        values = out[point]
        for row in range(CELLS):
            for column in range(CELLS):
                y, x = corners[point, 0] + row * _CELL + 1, corners[point, 1] + column * _CELL + 1
                cell, first = pooled[y, x], (row * CELLS + column) * ORIENTATIONS
                for orientation in range(ORIENTATIONS):
                    values[first + orientation] = cell[orientation] * weights[row, column]
        norm = _norm(values)
        max_value = np.float32(_SIFT_CLIP) * norm
        for entry in range(SIFT_LENGTH):
            values[entry] = np.minimum(values[entry], max_value)
        gain = np.float32(min(1.0, float(norm) / CONTRAST_FLOOR) / (_norm(values) + 1e-20))
        for entry in range(SIFT_LENGTH):
            values[entry] *= gain
    return out


@summing_jit
def _hue_histograms(saturation: Array, angle: Array, corners: Array, weights: Array) -> Array:
    bins = (angle * np.float32(HUE_LENGTH / (2 * np.pi))).astype(np.uint8) % np.uint8(HUE_LENGTH)
    out = np.empty((len(corners), HUE_LENGTH), np.float32)
    sums = np.empty(HUE_LENGTH + 2, np.float32)
    for point in range(len(corners)):
        top, left = corners[point]
        sums[:] = 0.0
        for y in range(PATCH):
            row_bins, row_saturation = bins[top + y, left:], saturation[top + y, left:]
            for x in range(PATCH):
                sums[row_bins[x] + 1] += row_saturation[x] * weights[y, x]
        gain = np.float32(0.25 / (sums.sum() + SATURATION_FLOOR))
        # Each bin is smoothed with the two beside it. Hue is a circle, so the two ends wrap around.
        sums[0], sums[-1] = sums[-2], sums[1]
        for entry in range(HUE_LENGTH):
            out[point, entry] = np.sqrt((sums[entry] + 2 * sums[entry + 1] + sums[entry + 2]) * gain)
    return out
