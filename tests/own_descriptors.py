"""Descriptor functions, as a user would write them."""

import os
import signal
import time
from pathlib import Path

import numpy as np


def band_colours(rgb):
    return np.concatenate([band.mean(axis=(0, 1)) for band in np.array_split(rgb, 4)])


def not_finite_on_black(rgb):
    return band_colours(rgb) if rgb.any() else np.full(12, np.nan)


def hungry_on_black(rgb):
    if not rgb.any():
        raise MemoryError
    return band_colours(rgb)


def crash_on_black(rgb):
    if not rgb.any():
        os.kill(os.getpid(), signal.SIGKILL)
    return band_colours(rgb)


def slow(rgb):
    with Path(os.environ["CALLS_FILE"]).open("a") as calls:
        calls.write(".")
    time.sleep(0.5)
    return band_colours(rgb)
