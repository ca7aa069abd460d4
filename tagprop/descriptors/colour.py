"""Joint colour histograms in RGB, Lab and HSV, over the whole image and in three horizontal bands."""

import cv2
import numpy as np

from tagprop.compiled import Array, jit

BANDS = 3
BINS, BAND_BINS = 16, 12
SPACES = ("rgb", "lab", "hsv")
_LENGTH_BY_SUFFIX = {"": BINS**3, "-bands": BANDS * BAND_BINS**3}
LENGTHS = {space + suffix: length for space in SPACES for suffix, length in _LENGTH_BY_SUFFIX.items()}

# Averages out noise and compression, which would scatter an even colour over several bins.
SMOOTHING = 1.0


def colour_histograms(rgb: Array) -> dict[str, Array]:
    """Count an image's pixels into each of the histograms that LENGTHS names."""
    rgb = cv2.GaussianBlur(rgb, (0, 0), SMOOTHING)
    images = (rgb, cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab), cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL))
    histograms = {}
    for space, pixels in zip(SPACES, images, strict=True):
        histograms[space], histograms[f"{space}-bands"] = _whole_and_banded_counts(pixels)
    return histograms


@jit
def _whole_and_banded_counts(pixels: Array) -> tuple[Array, Array]:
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
