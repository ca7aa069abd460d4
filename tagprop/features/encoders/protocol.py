"""What an encoder does: it runs the models of one kind, such as those of Hugging Face on PyTorch."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Protocol

from tagprop.compiled import Array

TextReader = Callable[[Sequence[str]], Array]  # Gives texts × length.


class Network(Hashable, Protocol):
    """A model that is loaded."""

    side: int  # Images come to it with this many pixels on the longer side.
    reads_text: bool
    runtime: str  # What computes its vectors in this process, and in which precision. Stores keep it.

    def embed(self, images: Sequence[Array]) -> Mapping[str, Array]:
        """For each of the model's descriptors, images × length. Text is compared with the first.

        A lack of memory must raise MemoryError, so that the images are tried again one by one.
        """


class Encoder(Protocol):
    name: str  # Stores keep it, as their descriptors' `source`.
    version: int  # Raise it with any change to the numbers, so that stores describe their images again.
    presets: Mapping[str, Sequence[str]]  # Names in `descriptors` that stand for some of its models.
    batch: int
    takes_previews: bool  # Whether a file's own preview, or a coarser decoding, may stand for its pixels.
    worker_bytes: float  # What one of its models takes in a worker.

    def runs(self, model: str) -> bool:
        """Whether a name in `descriptors` is one of its models."""

    def check_installed(self) -> None: ...

    def can_use_gpus(self) -> bool:
        """Whether its runtime, as installed, would use a GPU. This must not start one."""

    def current_revision(self, model: str) -> str: ...

    def check_revision(self, model: str, revision: str) -> None:
        """Refuse a store's revision that can no longer be had. This must not need the model's runtime."""

    def load(self, model: str, revision: str) -> Network:
        """Called for each batch, so a loaded model must be kept."""

    def text_reader(self, model: str, revision: str) -> TextReader:
        """For a model that `reads_text`. Its text side stays loaded for as long as the result is kept."""


def short_name(model: str) -> str:
    """The name of a model's first descriptor."""
    return "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in Path(model).name)


def as_words(text: str) -> str:
    """For SigLIP, which knows only lower case, and would join the parts of "Animals|snow_leopard"."""
    return re.sub(r"[|/>:_-]+", " ", text).lower()
