"""Joint colour histograms in RGB, Lab and HSV, over the whole image and in three horizontal bands."""

import cv2
import numpy as np

from tagprop.compiled import Array, kernel

BANDS = 3
BINS, BAND_BINS = 16, 12
SPACES = ("rgb", "lab", "hsv")
LENGTHS = {
    name: length
    for space in SPACES
    for name, length in ((space, BINS**3), (f"{space}-bands", BANDS * BAND_BINS**3))
}

# Photographs fill only the middle of Lab's two colour axes, so the bins are spent there.
LAB_CHROMA_LIMIT = 64


def colour_histograms(rgb: Array) -> dict[str, Array]:
    """Pixel counts for each name in LENGTHS."""
    lab = cv2.cvtColor(rgb, cv2.COLOR_RGB2Lab)
    levels = np.arange(256)
    chroma = np.clip(128 + (levels - 128) * 128 // LAB_CHROMA_LIMIT, 0, 255)
    lab = cv2.LUT(lab, np.stack([levels, chroma, chroma], axis=1).astype(np.uint8)[None])
    histograms = {}
    for space, pixels in zip(SPACES, (rgb, lab, cv2.cvtColor(rgb, cv2.COLOR_RGB2HSV_FULL)), strict=True):
        histograms[space], histograms[f"{space}-bands"] = _count(np.array(pixels))
    return histograms


@kernel
def _count(pixels: Array) -> tuple[Array, Array]:
    height, width, _ = pixels.shape
    whole, banded = np.zeros(BINS**3, np.uint32), np.zeros(BANDS * BAND_BINS**3, np.uint32)
    for y in range(height):
        band = y * BANDS // height
        for x in range(width):
            cell, band_cell = 0, band
            for channel in range(3):
                level = np.int64(pixels[y, x, channel])
                cell = cell * BINS + (level * BINS >> 8)
                band_cell = band_cell * BAND_BINS + (level * BAND_BINS >> 8)
            whole[cell] += 1
            banded[band_cell] += 1
    return whole, banded
