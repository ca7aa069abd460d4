"""Where local descriptors are taken: a dense multi-scale grid, and Harris-Laplace points.

Each level of the pyramid is the image resized so that one patch size becomes PATCH pixels. A point is the
top left corner of a patch on a level, so both kinds of point share every level's gradients and hues.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tagprop.compiled import Array, jit

PATCH = 12
PATCH_SIZES = (12, 16, 24, 32, 48)
GRID_STEP = PATCH // 2

INTEGRATION = 1.2
CORNER_THRESHOLD = 1e-9
HARRIS_TRACE_WEIGHT = 0.02


@dataclass(frozen=True)
class Level:
    rgb: Array
    grey: Array
    dx: Array
    dy: Array


def pyramid(rgb: Array) -> list[Level]:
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
    """Half-overlapping patches, centred in the image, as rows of (top, left)."""
    spans = [side - PATCH for side in level.grey.shape]
    tops, lefts = (np.arange(span % GRID_STEP // 2, span + 1, GRID_STEP) for span in spans)
    return np.stack(np.meshgrid(tops, lefts, indexing="ij"), axis=-1).reshape(-1, 2)


def harris_laplace(levels: list[Level]) -> list[Array]:
    """For each level, the Harris corners whose Laplacian is stronger there than on the adjacent levels."""
    # The levels share one smoothing in their own pixels, so their Laplacians are already scale-normalised.
    blobs = [np.abs(cv2.Laplacian(_integrate(level.grey), cv2.CV_32F)) for level in levels]
    points = []
    for scale, level in enumerate(levels):
        xx, yy, xy = (_integrate(a * b) for a, b in ((level.dx,) * 2, (level.dy,) * 2, (level.dx, level.dy)))
        corners = _peaks(xx * yy - xy * xy - HARRIS_TRACE_WEIGHT * (xx + yy) ** 2, CORNER_THRESHOLD)
        strength = blobs[scale][tuple(corners.T)]
        kept = np.ones(len(corners), bool)
        for adjacent in blobs[max(scale - 1, 0) : scale] + blobs[scale + 1 : scale + 2]:
            positions = ((corners + 0.5) * np.divide(adjacent.shape, level.grey.shape)).astype(int)
            kept &= strength >= adjacent[tuple(positions.T)]
        points.append(np.clip(corners[kept] - PATCH // 2, 0, np.subtract(level.grey.shape, PATCH)))
    return points


def _integrate(image: Array) -> Array:
    return cv2.GaussianBlur(image, (7, 7), INTEGRATION)


@jit
def _peaks(response: Array, threshold: float) -> Array:
    height, width = response.shape
    found = np.empty((height * width, 2), np.int64)
    n_found = 0
    for y in range(2, height - 2):
        for x in range(2, width - 2):
            above = max(response[y - 1, x - 1], response[y - 1, x], response[y - 1, x + 1])
            below = max(response[y + 1, x - 1], response[y + 1, x], response[y + 1, x + 1])
            if response[y, x] > max(above, below, response[y, x - 1], response[y, x + 1], threshold):
                found[n_found, 0], found[n_found, 1] = y, x
                n_found += 1
    return found[:n_found]
