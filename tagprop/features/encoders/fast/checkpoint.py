"""A SigLIP model as its makers publish it, and the cache of its conversions."""

import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock
from huggingface_hub import cached_assets_path
from safetensors import SafetensorError, safe_open

from tagprop.errors import InputError, RunError
from tagprop.features.encoders import hub
from tagprop.features.encoders.fast.weights import Tower
from tagprop.store.files.locations import Location
from tagprop.store.records import fingerprint

VISION, TEXT = "vision", "text"
TOKENIZERS = ("tokenizer.model", "spiece.model")  # SigLIP 2's, and SigLIP's.
_DEFAULT_HEADS, _DEFAULT_SIDE = 12, 224
_ASSUMED = {"hidden_act": "gelu_pytorch_tanh", "layer_norm_eps": 1e-6}


@dataclass(frozen=True)
class Checkpoint:
    model: str
    revision: str

    def settings(self, side: str) -> dict[str, Any]:
        """Read the configuration of the VISION or the TEXT side. Refuse a model that `fast` cannot run."""
        config = hub.settings_of(self.model, self.revision, "config.json")
        settings = config.get(f"{side}_config") or {}
        is_as_assumed = all(settings.get(name, value) == value for name, value in _ASSUMED.items())
        if config.get("model_type") != "siglip" or not is_as_assumed:
            raise InputError(
                f"`fast` runs SigLIP and SigLIP 2 models of a fixed size, and {self.model} is not one. "
                "Name it without `fast:` to run it on PyTorch."
            )
        return settings

    @property
    def image_side(self) -> int:
        return int(self.settings(VISION).get("image_size", _DEFAULT_SIDE))

    @property
    def has_tokenizer(self) -> bool:
        return not hub.is_folder(self.model) or any(Path(self.model, name).exists() for name in TOKENIZERS)

    def tokenizer_file(self) -> Path:
        return hub.file_of(self.model, self.revision, *TOKENIZERS)

    def weights(self) -> Any:
        path = hub.file_of(self.model, self.revision, "model.safetensors")
        try:
            return safe_open(path, "numpy")
        except SafetensorError as error:
            raise InputError(f"The weights in {path} are damaged ({error}). Get them again.") from None

    def converted(self, side: str, build: Callable[[Tower], bytes], *cache_key: object) -> Path:
        """Return the file of the ONNX graph that `build` makes. One process of a machine builds it, once."""
        n_heads = self.settings(side).get("num_attention_heads", _DEFAULT_HEADS)
        try:
            folder = cached_assets_path("tagprop", "fast", self.revision)
            path = folder / f"{side}-{fingerprint(*cache_key)}.onnx"
            if path.exists():  # Taking the lock would fail in a cache that is read-only.
                return path
            with FileLock(path.with_suffix(".lock")):
                if not path.exists():
                    tower = Tower(self.weights(), f"{side}_model", n_heads)
                    print(f"Converting the {side} side of {self.model}, once.", file=sys.stderr)
                    Location(str(path)).write(build(tower))
        except (SafetensorError, TypeError) as error:
            raise InputError(f"Cannot use the weights of {self.model}: {error}.") from None
        except OSError as error:
            raise RunError(
                f"Cannot keep the converted model: {error}. Free some space there, or set HF_HOME."
            ) from None
        return path
