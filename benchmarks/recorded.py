"""The `deep` encoders' vectors as they were recorded, which spares hours of describing.

The model `recorded:COLLECTION` finds an image among that collection's by its pixels. A text that was not
recorded goes to the real model.
"""

import hashlib
from functools import cache, partial

import numpy as np

from tagprop.features.encoders.hugging_face import HuggingFace
from tagprop.features.encoders.registry import ENCODERS
from tagprop.sources.decoding.images import decode

from .common import DATA

SIGLIP = "google/siglip-base-patch16-224"
PROMPTS = ("{}", "a photo of {}.", "a picture with {} in it")  # Those that were recorded.
# Text is compared with the first.
NAMES = ["siglip-base-patch16-224", "siglip-base-patch16-224-patches", "dinov2-base", "dinov2-base-patches"]
_READ_TEXTS = {}  # The real model's vectors. Each new store asks for the same everyday words.


@cache
def recording(collection):
    return dict(np.load(DATA / f"embeddings/{collection}.npz"))


class Network:
    side, reads_text, runtime = 32, True, "recorded, float16"

    def __init__(self, collection):
        self._recording = recording(collection)
        files = (DATA / collection / "images" / path for path in self._recording["paths"])
        self._rows = {_key(decode(file.read_bytes(), self.side)): row for row, file in enumerate(files)}

    def embed(self, images):
        # Neither a run's trial image nor Corel's seven untagged ones were recorded, and none is measured.
        rows = [self._rows.get(_key(rgb), 0) for rgb in images]
        return {name: self._recording[name][rows].astype(np.float32) for name in NAMES}


class Recorded:
    name, version, batch, worker_bytes, takes_previews = "recorded", 1, 16, 0, False
    presets = {}  # noqa: RUF012

    def runs(self, model):
        return model.startswith("recorded:")

    def check_installed(self):
        pass

    def can_use_gpus(self):
        return False

    def current_revision(self, model):
        return "1"

    def check_revision(self, model, revision):
        pass

    def load(self, model, revision):
        return _network(model.partition(":")[2])

    def text_reader(self, model, revision):
        return partial(self._embed_texts, recording(model.partition(":")[2]), cache(_real_reader))

    def _embed_texts(self, recorded, real_reader, texts):
        known = {
            prompt.format(word): vector
            for prompt, vectors in zip(PROMPTS, recorded["texts"], strict=True)
            for word, vector in zip(recorded["words"], vectors, strict=True)
        }
        if others := [text for text in texts if text not in known and text not in _READ_TEXTS]:
            _READ_TEXTS.update(zip(others, real_reader()(others), strict=True))
        return np.array([known[text] if text in known else _READ_TEXTS[text] for text in texts], np.float32)


def _real_reader():
    return HuggingFace().text_reader(SIGLIP, HuggingFace().current_revision(SIGLIP))


def _key(rgb):
    return hashlib.sha256(rgb.tobytes()).digest()


_network = cache(Network)
ENCODERS.register(Recorded())
