"""What an encoder does: it runs the models of one kind, such as those of Hugging Face on PyTorch."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import Protocol, runtime_checkable

from tagprop.compiled import Array, Vectors

TextReader = Callable[[Sequence[str]], Vectors]  # Embeds texts, as texts × length.


class Network(Hashable, Protocol):
    """A model that is loaded."""

    side: int  # Images come to it with this many pixels on the longer side.
    reads_text: bool
    runtime: str  # What computes its vectors in this process, and in which precision. Stores keep it.

    def embed(self, images: Sequence[Array]) -> Mapping[str, Vectors]:
        """Embed images, as images × length for each descriptor. Texts are compared with the first.

        A lack of memory must raise MemoryError, so that the images are tried again one by one.
        """


class Encoder(Protocol):
    name: str  # Stores keep this name as their descriptors' `source`.
    version: int  # Raise it with any change to the numbers, so that stores describe their images again.
    presets: Mapping[str, Sequence[str]]  # Names in `descriptors` that stand for some of its models.
    batch: int
    takes_previews: bool  # Whether a file's own preview, or a coarser decoding, may stand for its pixels.
    worker_bytes: float  # The memory that one loaded model takes.

    def runs(self, model: str) -> bool:
        """Whether a name in `descriptors` is a model of this encoder's kind."""

    def check_installed(self) -> None:
        """Raise an InputError that says what to install, if the runtime is missing."""

    def can_use_gpus(self) -> bool:
        """Whether its runtime, as installed, would use a GPU. This must not start one."""

    def current_revision(self, model: str) -> str:
        """Identify the model's present weights. A store keeps this revision, and loads it from then on."""

    def check_revision(self, model: str, revision: str) -> None:
        """Refuse a store's revision that can no longer be had. This must not need the model's runtime."""

    def load(self, model: str, revision: str) -> Network:
        """Load a model's image side. This is called for each batch, so keep the loaded model."""

    def text_reader(self, model: str, revision: str) -> TextReader:
        """Load the text side of a model that `reads_text`. It stays loaded while the result is kept."""


class RegionNetwork(Network, Protocol):
    def embed(self, images: Sequence[Array], n_regions: int = 0) -> Mapping[str, Vectors]:
        """With `n_regions`, also give up to so many for each image: a ragged array under `REGIONS`."""


@runtime_checkable
class RegionEncoder(Protocol):
    """An encoder that loads each model as a `RegionNetwork`."""

    regions_version: int  # Raise it with any change to the regions' numbers.


def short_name(model: str) -> str:
    """Derive the name of a model's first descriptor from the model's name."""
    return "".join(letter if letter.isascii() and letter.isalnum() else "-" for letter in Path(model).name)


def as_words(text: str) -> str:
    """Prepare text for SigLIP, which knows only lower case and would join up "Animals|snow_leopard"."""
    return re.sub(r"[|/>:_-]+", " ", text).lower()
