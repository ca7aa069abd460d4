"""The encoder behind `fast`. Its runtime is an extra, and loads only where images or texts are embedded."""

import threading
from collections.abc import Mapping, Sequence
from functools import cache
from importlib.util import find_spec

from tagprop.errors import InputError
from tagprop.features.encoders import hub
from tagprop.features.encoders.protocol import Network, TextReader

PREFIX = "fast:"
MODEL, REVISION = "google/siglip2-base-patch16-224", "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2"
INSTALL_COMMAND = 'pip install ".[fast]"'
_LOADING = threading.Lock()


def is_installed() -> bool:
    return all(map(find_spec, ("onnxruntime", "onnx", "huggingface_hub", "safetensors", "sentencepiece")))


class Fast:
    """The encoder that runs `fast:MODEL`, where MODEL is a SigLIP on the hub or in a folder."""

    name = "fast"
    version = 1
    regions_version = 1
    presets: Mapping[str, Sequence[str]] = {"fast": (PREFIX + MODEL,)}
    batch = 16
    takes_previews = True
    worker_bytes = 0.6e9

    def runs(self, model: str) -> bool:
        return model.startswith(PREFIX)

    def check_installed(self) -> None:
        if not is_installed():
            raise InputError(f"`fast` needs ONNX Runtime. Install it with: {INSTALL_COMMAND}")

    def can_use_gpus(self) -> bool:
        from tagprop.features.encoders.fast.networks import can_use_gpus

        return can_use_gpus()

    def current_revision(self, model: str) -> str:
        self.check_installed()
        return REVISION if model == PREFIX + MODEL else hub.current_revision(model.removeprefix(PREFIX))

    def check_revision(self, model: str, revision: str) -> None:
        hub.check_revision(model.removeprefix(PREFIX), revision)

    def load(self, model: str, revision: str) -> Network:
        with _LOADING:
            return _load(model, revision)

    def text_reader(self, model: str, revision: str) -> TextReader:
        self.check_installed()
        self.check_revision(model, revision)
        from tagprop.features.encoders.fast.networks import Checkpoint, TextNetwork

        return TextNetwork(Checkpoint(model.removeprefix(PREFIX), revision))


@cache
def _load(model: str, revision: str) -> Network:
    Fast().check_installed()
    Fast().check_revision(model, revision)
    from tagprop.features.encoders.fast.networks import MERGES, Checkpoint, ImageNetwork

    return ImageNetwork(Checkpoint(model.removeprefix(PREFIX), revision), MERGES)
