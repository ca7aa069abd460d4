"""Where local descriptors are taken: a dense multi-scale grid, and Harris-Laplace points.

Each level of the pyramid is the image resized so that one patch size becomes PATCH pixels. A point is the
top left corner of a patch on a level, so both kinds of point share every level's gradients and hues.
"""

from typing import NamedTuple

import cv2
import numpy as np

from tagprop.compiled import Array

PATCH = 12
PATCH_SIZES = (12, 16, 24, 32, 48)
GRID_STEP = PATCH // 2

SMOOTHING_SIGMA = 1.2
CORNER_THRESHOLD = 1e-9
HARRIS_TRACE_WEIGHT = 0.02
_EIGHT_NEIGHBOURS = np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], np.uint8)


class Level(NamedTuple):
    rgb: Array  # Height × width × 3. The other arrays are height × width.
    grey: Array
    dx: Array  # The horizontal gradient of `grey`.
    dy: Array


def pyramid(rgb: Array) -> list[Level]:
    """Resize an image for each patch size that fits into it."""
    height, width, _ = rgb.shape
    levels = []
    for size in PATCH_SIZES:
        if size > min(height, width):
            break
        shape = (round(width * PATCH / size), round(height * PATCH / size))
        resized = cv2.resize(rgb, shape, interpolation=cv2.INTER_AREA)
        grey = cv2.cvtColor(resized.astype(np.float32) / 255, cv2.COLOR_RGB2GRAY)
        dx = cv2.Sobel(grey, cv2.CV_32F, 1, 0, ksize=1, scale=0.5)
        dy = cv2.Sobel(grey, cv2.CV_32F, 0, 1, ksize=1, scale=0.5)
        levels.append(Level(resized, grey, dx, dy))
    return levels


def grid(level: Level) -> Array:
    """Lay half-overlapping patches over a level, centred. Returns patches × 2: the top and the left."""
    spans = [side - PATCH for side in level.grey.shape]
    tops, lefts = (np.arange(span % GRID_STEP // 2, span + 1, GRID_STEP) for span in spans)
    return np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)


def harris_laplace(levels: list[Level]) -> list[Array]:
    """Find each level's Harris corners whose Laplacian beats the adjacent levels', as patches × 2."""
    # The levels share one smoothing in their own pixels, so their Laplacians are already scale-normalised.
    laplacians = [np.abs(cv2.Laplacian(_smooth(level.grey), cv2.CV_32F)) for level in levels]
    points = []
    for scale, level in enumerate(levels):
        xx, yy, xy = _smooth(level.dx**2), _smooth(level.dy**2), _smooth(level.dx * level.dy)
        harris_response = xx * yy - xy * xy - HARRIS_TRACE_WEIGHT * (xx + yy) ** 2
        corners = _local_maxima(harris_response)
        strength = laplacians[scale][tuple(corners.T)]
        is_kept = np.ones(len(corners), bool)
        for adjacent in laplacians[max(scale - 1, 0) : scale] + laplacians[scale + 1 : scale + 2]:
            positions = ((corners + 0.5) * np.divide(adjacent.shape, level.grey.shape)).astype(int)
            is_kept &= strength >= adjacent[tuple(positions.T)]
        points.append(np.clip(corners[is_kept] - PATCH // 2, 0, np.subtract(level.grey.shape, PATCH)))
    return points


def _smooth(image: Array) -> Array:
    return cv2.GaussianBlur(image, (7, 7), SMOOTHING_SIGMA)


def _local_maxima(response: Array) -> Array:
    """Find the pixels that exceed the threshold and their eight neighbours: points × 2, as (y, x)."""
    is_maximum = (response > CORNER_THRESHOLD) & (response > cv2.dilate(response, _EIGHT_NEIGHBOURS))
    return np.argwhere(is_maximum[2:-2, 2:-2]) + 2  # None within two pixels of an edge.
