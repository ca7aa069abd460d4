"""Turning the frames of HDR films into sRGB. Taken as they are, they would look grey and pale."""

import numpy as np

from tagprop.compiled import Array

PQ, HLG = 16, 18  # The codes of these transfer functions in ITU-T H.273.
_WHITE_NITS, _HLG_PEAK_NITS = 203, 1000  # From ITU-R BT.2408.
_KNEE = 0.6  # Brighter light is compressed, so that highlights are not cut off.
_TO_SRGB = np.array([[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]])
_LUMINANCE = np.array([0.2627, 0.678, 0.0593])


def tone_mapped(rgb: Array, transfer: int) -> Array:
    """From 16-bit BT.2020 signals to 8-bit sRGB, both height × width × 3."""
    signal = rgb.astype(np.float32) / 65535
    nits = _pq_nits(signal) if transfer == PQ else _hlg_nits(signal)
    light = np.maximum(nits / _WHITE_NITS @ _TO_SRGB.T, 0)
    light = np.where(light < _KNEE, light, _KNEE + (1 - _KNEE) * np.tanh((light - _KNEE) / (1 - _KNEE)))
    encoded = np.where(light <= 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)
    return np.round(255 * encoded).astype(np.uint8)


def _pq_nits(signal: Array) -> Array:
    """The constants here and below are those of ITU-R BT.2100."""
    power = signal ** (1 / 78.84375)
    return 10_000 * (np.maximum(power - 0.8359375, 0) / (18.8515625 - 18.6875 * power)) ** (1 / 0.15930176)


def _hlg_nits(signal: Array) -> Array:
    scene = np.where(
        signal <= 0.5, signal**2 / 3, (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    )
    return _HLG_PEAK_NITS * (scene @ _LUMINANCE)[..., None] ** 0.2 * scene
