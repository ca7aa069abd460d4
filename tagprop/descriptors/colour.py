"""Joint colour histograms in RGB, Lab and HSV, over the whole image and in three horizontal bands."""

import cv2
import numpy as np

from tagprop.compiled import Array, jit

BANDS = 3
BINS, BAND_BINS = 16, 12
SPACES = ("rgb", "lab", "hsv")
LENGTHS = {
    name: length
    for space in SPACES
    for name, length in ((space, BINS**3), (f"{space}-bands", BANDS * BAND_BINS**3))
}

# Averages out noise and compression, which would scatter an even colour over several bins.
SMOOTHING = 1.0


def colour_histograms(rgb: Array) -> dict[str, Array]:
    """Pixel counts for each name in LENGTHS."""
    rgb = cv2.GaussianBlur(rgb, (0, 0), SMOOTHING)
    images = (rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
    histograms = {}
    for space, pixels in zip(SPACES, images, strict=True):
        histograms[space], histograms[f"{space}-bands"] = _count(pixels)
    return histograms


@jit
def _count(pixels: Array) -> tuple[Array, Array]:
    height, width, _ = pixels.shape
    whole, banded = np.zeros(BINS**3, np.uint32), np.zeros(BANDS * BAND_BINS**3, np.uint32)
    for y in range(height):
        band = y * BANDS // height
        for x in range(width):
            cell, band_cell = 0, band
            for channel in range(3):
                level = int(np.int64(pixels[y, x, channel]))
                cell = cell * BINS + (level * BINS >> 8)
                band_cell = band_cell * BAND_BINS + (level * BAND_BINS >> 8)
            whole[cell] += 1
            banded[band_cell] += 1
    return whole, banded
