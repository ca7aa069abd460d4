"""A synthetic collection of things with known tags, and an encoder that reads their names.

An image's pixels are its vector: a direction for each thing in it, and noise. A word's vector is its
direction, as misread by a fixed amount. A text that holds no known word points anywhere.
"""

import zlib
from importlib import import_module

import numpy as np
from PIL import Image

from helpers import Collection
from tagprop.features.encoders.registry import ENCODERS

WORDS = [
    "beach",
    "bridge",
    "castle",
    "dog",
    "garden",
    "heron",
    "horse",
    "lake",
    "rose",
    "snow",
    "tram",
    "tower",
]
SIDE, NOISE, MISREADING = 16, 0.3, 0.7


def direction(text):
    vector = np.random.default_rng(zlib.crc32(text.encode())).normal(size=SIDE**2)
    return vector / np.linalg.norm(vector)


class Reader:
    name, version, batch, worker_bytes = "things", 1, 16, 0
    presets = {}  # noqa: RUF012
    side, reads_text = SIDE, True
    takes_previews, runtime = False, "NumPy, float64"

    def runs(self, model):
        return model == "things"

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
        return {"things": np.array([rgb[:, :, 0].ravel() - 128.0 for rgb in images])}

    def text_reader(self, model, revision):
        return self.embed_texts

    def embed_texts(self, texts):
        known = [next((word for word in WORDS if word in text.lower()), None) for text in texts]
        return np.array(
            [
                direction(word) + MISREADING * direction(f"{word}?") if word else direction(text)
                for word, text in zip(known, texts, strict=True)
            ]
        )


ENCODERS.register(Reader())


class Things(Collection):
    """`truth` has each image's tags, and `rows` those that the owner gave, which are none at first."""

    def __init__(self, folder, client, n_images, n_tested=0):
        super().__init__(folder, client)
        client.run(import_module, __name__)
        random, self.truth = np.random.default_rng(0), {}
        for number in range(n_images):
            name, tags = (
                f"{number:04}.png",
                random.choice(WORDS, random.integers(2, 4), replace=False).tolist(),
            )
            vector = sum(map(direction, tags)) + random.normal(scale=NOISE, size=SIDE**2)
            pixels = np.clip(128 + 90 * vector, 0, 255).astype(np.uint8).reshape(SIDE, SIDE)
            Image.fromarray(pixels).save(self.images / name)
            self.truth[name] = tags
            self.rows[name] = (tags, "test") if number >= n_images - n_tested else ([], "train")
        self.words = self.folder / "words.txt"
        self.words.write_text("\n".join(WORDS))

    def tag(self, n_images, tags_each=None, spelt=str):
        """The owner has tagged only the first images, with their first tags."""
        for number, (name, (_, split)) in enumerate(self.rows.items()):
            given = (
                self.truth[name] if split == "test" else self.truth[name][:tags_each] * (number < n_images)
            )
            self.rows[name] = (list(map(spelt, given)), split)
        return self

    def run(self, **settings):
        if not (self.store / "versions").exists():
            settings = {"descriptors": "things", "vocabulary": self.words, "neighbours": 50} | settings
        return super().run(**settings)

    def answer(self, checks):
        is_right = [check["tag"] in self.truth[check["path"]] for check in checks]
        actions = ["accept" if right else "reject" for right in is_right]
        self.stored.decide(
            [(check["path"], check["tag"], action) for check, action in zip(checks, actions, strict=True)]
        )
