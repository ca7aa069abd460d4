"""Gist (Oliva and Torralba, 2001): Gabor energy at 4 scales and 8 orientations, in 4×4 cells."""

from functools import cache

import cv2
import numpy as np
from scipy import fft

from tagprop.compiled import Array

SCALES, ORIENTATIONS, CELLS = 4, 8, 4
LENGTH = SCALES * ORIENTATIONS * CELLS**2

SIDE = 128
FINEST_FREQUENCY = 0.3  # Cycles a pixel.
SCALE_STEP = 1.85
ILLUMINATION_CYCLES = 4  # Variation slower than this, across the image, counts as lighting.
CONTRAST_FLOOR = 0.2
MARGIN = 8


def gist(rgb: Array) -> Array:
    """Compute an image's Gist, a vector of LENGTH numbers."""
    grey = cv2.resize(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), (SIDE, SIDE), interpolation=cv2.INTER_AREA)
    spectrum = fft.fft2(_normalise_contrast(grey)).ravel()
    energies = []
    for frequencies, gains in _filter_bank():
        side = gains.shape[-1]
        responses = np.abs(fft.ifft2(spectrum[frequencies] * gains, overwrite_x=True))
        pooling = np.repeat(np.eye(CELLS, dtype=np.float32), side // CELLS, axis=1) * (CELLS / side)
        energies.append(pooling @ responses @ pooling.T)
    return np.concatenate(energies, axis=None)


def _normalise_contrast(grey: Array) -> Array:
    """Remove slow changes of lighting from the log intensity, and divide by the local contrast."""
    logarithm = np.pad(np.log1p(grey, dtype=np.float32), MARGIN, mode="symmetric")
    detail = logarithm - _low_pass(logarithm)
    contrast = np.sqrt(np.abs(_low_pass(detail * detail)))
    return (detail / (CONTRAST_FLOOR + contrast))[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _low_pass(image: Array) -> Array:
    return fft.irfft2(fft.rfft2(image) * _low_pass_gains(len(image)))


@cache
def _low_pass_gains(side: int) -> Array:
    squared_cycles = fft.fftfreq(side, 1 / side)[:, None] ** 2 + fft.rfftfreq(side, 1 / side) ** 2
    return (0.5 ** (squared_cycles / ILLUMINATION_CYCLES**2)).astype(np.float32)


@cache
def _filter_bank() -> list[tuple[Array, Array]]:
    """For each scale, index a window of the spectrum around each filter's peak, and give the gains there.

    Both arrays are orientations × side × side. Shifting a spectrum changes only the phase of the response.
    So a small window gives the whole spectrum's energy, on a coarser grid, with a cheaper inverse transform.
    """
    bank = []
    directions = np.pi * np.arange(ORIENTATIONS)[:, None, None] / ORIENTATIONS
    for scale in range(SCALES):
        peak = FINEST_FREQUENCY * SIDE / SCALE_STEP**scale
        side = max(32, SIDE // 2 >> scale)
        window = np.arange(side) - side // 2
        rows = np.rint(-peak * np.sin(directions)).astype(int) + window[:, None]
        columns = np.rint(peak * np.cos(directions)).astype(int) + window
        angle_offset = np.angle((columns + 1j * rows) * np.exp(1j * directions))
        gains = np.exp(-3.5 * (np.hypot(rows, columns) / peak - 1) ** 2 - 2 * np.pi * angle_offset**2)
        gains *= (np.maximum(abs(rows), abs(columns)) < SIDE // 2) * (side / SIDE) ** 2
        bank.append((rows % SIDE * SIDE + columns % SIDE, gains.astype(np.float32)))
    return bank
