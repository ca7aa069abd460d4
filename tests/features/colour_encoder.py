"""An encoder in one file. Its model `colours` gives the mean colours of four bands of an image.

While the file that COLOURS_FAULT names exists, a batch with a black image meets the fault written there.
"""

import os
import signal
from pathlib import Path

import numpy as np

from tagprop.features.encoders.registry import ENCODERS


class Colours:
    name, version, batch, worker_bytes = "colours", 1, 16, 0
    presets = {"colourful": ["colours"]}  # noqa: RUF012
    side, reads_text = 64, False
    takes_previews, runtime = False, "NumPy, float64"

    def runs(self, model):
        return model == "colours"

    def check_installed(self):
        pass

    def can_use_gpus(self):
        return False

    def current_revision(self, model):
        return "1"

    def check_revision(self, model, revision):
        pass

    def load(self, model, revision):
        return self

    def embed(self, images):
        vectors = np.array([band_colours(rgb) for rgb in images])
        # The image by which a model's descriptors are found out is black too, but square.
        if any(not rgb.any() and rgb.shape[0] != rgb.shape[1] for rgb in images):
            fault = Path(os.environ.get("COLOURS_FAULT", "/no fault"))
            match fault.read_text() if fault.exists() else None:
                case "memory":
                    raise MemoryError
                case "death":
                    os.kill(os.getpid(), signal.SIGKILL)
                case "zeros":
                    vectors[:] = 0
        return {"colours": vectors}


def band_colours(rgb):
    return np.concatenate([band.mean(axis=(0, 1)) for band in np.array_split(rgb, 4)]) - 100


ENCODERS.register(Colours())
