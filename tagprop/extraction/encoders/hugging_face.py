"""Learnt embeddings from Hugging Face image encoders. Needs the `deep` extra."""

import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.encoders.protocol import TextReader, short_name

_BATCH = 16
_LOADING = threading.Lock()

os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


class HuggingFace:
    name = "encoder"
    version = 1
    presets: Mapping[str, Sequence[str]] = {
        "deep": ("facebook/dinov2-base", "google/siglip-base-patch16-224")
    }
    batch = _BATCH
    worker_bytes = 0.8e9

    def runs(self, model: str) -> bool:
        return "/" in model or "\\" in model

    def check_installed(self) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise InputError(
                'Learnt embeddings need PyTorch and Transformers. Install them with: pip install ".[deep]"'
            )

    def current_revision(self, model: str) -> str:
        """The commit of a model on the hub, or a digest of a folder's weights and settings."""
        if _is_folder(model):
            return _digest_of_folder(model)
        self.check_installed()
        from huggingface_hub import hf_hub_download

        try:
            return Path(hf_hub_download(model, "config.json")).parent.name
        except (OSError, ValueError) as error:
            raise InputError(
                f"Cannot get the model {model} from Hugging Face: {_first_line(error)}"
            ) from None

    def check_revision(self, model: str, revision: str) -> None:
        if _is_folder(model) and _digest_of_folder(model) != revision:
            raise InputError(
                f"The model in {model} is not the one that this store's images were described with, and "
                "their vectors cannot be mixed. Restore it, or run with --refit to describe every "
                "image again."
            )

    def load(self, model: str, revision: str) -> "_Network":
        """A model is loaded once for each process, however many threads ask."""
        with _LOADING:
            return _load(model, revision)

    def text_reader(self, model: str, revision: str) -> TextReader:
        self.check_installed()
        self.check_revision(model, revision)
        return _text_reader(model, revision)


def _is_folder(model: str) -> bool:
    return Path(model).is_absolute()


def _digest_of_folder(model: str) -> str:
    files = sorted(path for path in Path(model).glob("*") if path.suffix in (".safetensors", ".json"))
    if not files:
        raise InputError(f"{model} is not a folder with a model in it.")
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:40]


@cache
def _load(model: str, revision: str) -> "_Network":
    HuggingFace().check_installed()
    HuggingFace().check_revision(model, revision)
    return _Network(model, revision)


@contextmanager
def _as_memory_errors() -> Iterator[None]:
    """PyTorch reports a lack of memory as a RuntimeError, on a processor and on a GPU."""
    try:
        yield
    except RuntimeError as error:
        if re.search("can't allocate memory|not enough memory|out of memory", str(error)):
            raise MemoryError(_first_line(error)) from None
        raise


class _Network:
    def __init__(self, model: str, revision: str) -> None:
        import transformers

        options = _loading_options(model, revision)
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(model, **options)
            network = transformers.AutoModel.from_pretrained(model, use_safetensors=True, **options)
        except (OSError, ValueError, ImportError) as error:
            raise InputError(f"Cannot load {model} as an image encoder: {_first_line(error)}") from None
        self._name = short_name(model)
        has_tokenizer = not _is_folder(model) or Path(model, "tokenizer_config.json").exists()
        self.reads_text: bool = network.config.model_type == "siglip" and has_tokenizer
        self._device, self._type = _device_and_type()
        self._network = getattr(network, "vision_model", network).to(self._device, self._type).eval()
        sizes = dict(
            (getattr(self._processor, "do_center_crop", False) and self._processor.crop_size)
            or self._processor.size
        )
        self.side: int = sizes.get("height") or sizes.get("shortest_edge") or 224
        # DINOv2 takes any grid of patches, so it can see an image undistorted, and with fewer of them.
        self._patch = network.config.patch_size if network.config.model_type.startswith("dinov2") else None

    @_as_memory_errors()
    def embed(self, images: Sequence[Array]) -> dict[str, Array]:
        """The model's own summary of each image, and the mean of its patches where that is something else."""
        by_shape = defaultdict(list)
        for row, rgb in enumerate(images):
            by_shape[self._shape_for(rgb)].append(row)
        parts = [self._embed_alike([images[row] for row in rows], shape) for shape, rows in by_shape.items()]
        order = np.argsort(np.concatenate(list(by_shape.values())))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def _shape_for(self, rgb: Array) -> tuple[int, int]:
        if self._patch is None:
            return self.side, self.side  # The whole image: a crop would lose what is at its edges.
        height, width = (max(1, round(side / self._patch)) * self._patch for side in rgb.shape[:2])
        return width, height

    def _embed_alike(self, images: list[Array], shape: tuple[int, int]) -> dict[str, Array]:
        import torch

        resized = [Image.fromarray(rgb).resize(shape, Image.Resampling.BICUBIC) for rgb in images]
        pixels = self._processor(resized, do_resize=False, do_center_crop=False, return_tensors="pt")[
            "pixel_values"
        ]
        with torch.inference_mode():
            output = self._network(pixel_values=pixels.to(self._device, self._type))
            states = output.last_hidden_state.float()
            if states.ndim == 4:  # A convolutional network, whose summary is the mean already.
                vectors = {self._name: states.mean(dim=(2, 3))}
            else:
                # A classifier's checkpoint has no weights for this pooler, which would then be random.
                is_trained = getattr(output, "pooler_output", None) is not None and not hasattr(
                    getattr(self._network, "pooler", None), "dense"
                )
                summary = output.pooler_output.float() if is_trained else states[:, 0]
                vectors = {self._name: summary, f"{self._name}-patches": states[:, 1:].mean(dim=1)}
        return {name: vector.cpu().numpy() for name, vector in vectors.items()}


def _text_reader(model: str, revision: str) -> TextReader:
    import transformers

    options, (device, number_type) = _loading_options(model, revision), _device_and_type()
    try:
        with _LOADING:
            tokenizer = transformers.AutoTokenizer.from_pretrained(model, **options)
            network = transformers.SiglipTextModel.from_pretrained(model, use_safetensors=True, **options)
    except (OSError, ValueError, ImportError) as error:
        raise InputError(f"Cannot load the text encoder of {model}: {_first_line(error)}") from None
    return partial(_embed_texts, tokenizer, network.to(device, number_type).eval(), device)


def _embed_texts(tokenizer: Any, network: Any, device: str, names: Sequence[str]) -> Array:
    import torch

    # The tokenizer drops punctuation, which would join the parts of "Animals|snow_leopard".
    texts = [re.sub(r"[|/>:_-]+", " ", name).lower() for name in names]
    # SigLIP reads its answer from the last token, so the padding must be what it was trained with.
    length = network.config.max_position_embeddings
    tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
    with torch.inference_mode():
        vectors = [network(batch.to(device)).pooler_output for batch in tokens["input_ids"].split(_BATCH)]
    return torch.cat(vectors).float().cpu().numpy()


def _loading_options(model: str, revision: str) -> dict[str, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # A store names its models, so loading one must never run code or unpickle anything.
    return {"revision": "main" if _is_folder(model) else revision, "trust_remote_code": False}


def _device_and_type() -> tuple[str, Any]:
    import torch

    device = "cuda" if torch.cuda.is_available() else "cpu"
    return device, torch.bfloat16 if _has_fast_bfloat16() else torch.float32


def _has_fast_bfloat16() -> bool:
    """In hardware, bfloat16 is three times as fast, and moves a distance by about a thousandth."""
    import torch

    if torch.cuda.is_available():
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    capabilities: Any = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]
