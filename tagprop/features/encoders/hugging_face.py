"""Learnt embeddings from Hugging Face image encoders, on PyTorch. Needs the `deep` extra."""

import threading
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, partial
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from tagprop.compiled import Array, Vectors
from tagprop.errors import InputError
from tagprop.features.encoders import hub
from tagprop.features.encoders.devices import ShrinkingBatches, unusable_gpu, visible_gpus
from tagprop.features.encoders.protocol import TextReader, as_words, short_name

_BATCH = 16
_LOADING = threading.Lock()
_TEXT_MODELS = {"siglip": "SiglipTextModel", "siglip2": "Siglip2TextModel"}
# A classifier's checkpoint lacks these, and no descriptor is made with them.
_UNUSED_WEIGHTS = ("pooler.", "mask_token", "num_batches_tracked")


class HuggingFace:
    name = "encoder"
    version = 1
    presets: Mapping[str, Sequence[str]] = {
        "deep": ("facebook/dinov2-base", "google/siglip-base-patch16-224")
    }
    batch = _BATCH
    takes_previews = False
    worker_bytes = 0.8e9

    def runs(self, model: str) -> bool:
        return "/" in model or "\\" in model

    def check_installed(self) -> None:
        if not (find_spec("torch") and find_spec("transformers")):
            raise InputError(
                'Learnt embeddings need PyTorch and Transformers. Install them with: pip install ".[deep]"'
            )

    def can_use_gpus(self) -> bool:
        import torch

        return bool(torch.backends.cuda.is_built())

    def current_revision(self, model: str) -> str:
        self.check_installed()
        return hub.current_revision(model)

    def check_revision(self, model: str, revision: str) -> None:
        hub.check_revision(model, revision)

    def load(self, model: str, revision: str) -> "_Network":
        """A model is loaded once for each process, however many threads ask."""
        with _LOADING:
            return _load(model, revision)

    def text_reader(self, model: str, revision: str) -> TextReader:
        self.check_installed()
        self.check_revision(model, revision)
        import transformers

        folder = _fetch_folder(model, revision, "tokenizer_config.json")
        hub.file_of(model, revision, "spiece.model", "tokenizer.json", "tokenizer.model")
        model_type = hub.settings_of(model, revision, "config.json")["model_type"]
        try:
            with _LOADING:
                tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_loading_options())
                network = _load_whole(getattr(transformers, _TEXT_MODELS[model_type]), folder)
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            raise InputError(f"Cannot load the text encoder of {model}: {hub.first_line(error)}") from None
        device, dtype = _device_and_dtype()
        return partial(_embed_texts, tokenizer, network.to(device, dtype).eval(), device)


class _Network:
    def __init__(self, model: str, revision: str) -> None:
        HuggingFace().check_installed()
        hub.check_revision(model, revision)
        import transformers

        self._device, self._dtype = _device_and_dtype()
        if self._device == "cpu" and HuggingFace().can_use_gpus() and visible_gpus():
            raise unusable_gpu(f"PyTorch {version('torch')}", "CUDA did not start. Check NVIDIA's driver")
        folder = _fetch_folder(model, revision, "preprocessor_config.json", "processor_config.json")
        try:
            self._processor = transformers.AutoImageProcessor.from_pretrained(folder, **_loading_options())
            network = _load_whole(transformers.AutoModel, folder, "vision_model")
        except (OSError, ValueError, ImportError, RuntimeError) as error:
            raise InputError(f"Cannot load {model} as an image encoder: {hub.first_line(error)}") from None
        self._name, kind = short_name(model), network.config.model_type
        has_tokenizer = not hub.is_folder(model) or Path(model, "tokenizer_config.json").exists()
        self.reads_text: bool = kind in _TEXT_MODELS and has_tokenizer
        precision, device = str(self._dtype).removeprefix("torch."), "CPU" if self._device == "cpu" else "GPU"
        self.runtime = f"PyTorch {version('torch')}, {precision}, {device}"
        self._network = getattr(network, "vision_model", network).to(self._device, self._dtype).eval()
        # DINOv2 takes any grid of patches, so it can see an image undistorted, and with fewer of them.
        self._patch = network.config.patch_size if kind.startswith("dinov2") else None
        self._is_naflex = kind == "siglip2"  # A NaFlex model's processor chooses the grid of patches.
        self.side = _side_for(self._processor, self._is_naflex)
        self.embed = ShrinkingBatches(self._embed_batch, _BATCH)

    def _embed_batch(self, images: Sequence[Array]) -> dict[str, Vectors]:
        """Give the model's own summary of each image and, where that differs, the mean of its patches."""
        if self._is_naflex:
            return self._embed_naflex(images)
        by_shape = defaultdict(list)
        for row, rgb in enumerate(images):
            by_shape[self._shape_for(rgb)].append(row)
        parts = [
            self._embed_same_shape([images[row] for row in rows], shape) for shape, rows in by_shape.items()
        ]
        order = np.argsort(np.concatenate(list(by_shape.values())))
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def _shape_for(self, rgb: Array) -> tuple[int, int]:
        if self._patch is None:
            return self.side, self.side  # The whole image: a crop would lose what is at its edges.
        height, width = (max(1, round(side / self._patch)) * self._patch for side in rgb.shape[:2])
        return width, height

    def _embed_same_shape(self, images: list[Array], shape: tuple[int, int]) -> dict[str, Array]:
        import torch

        resized = [Image.fromarray(rgb).resize(shape, Image.Resampling.BICUBIC) for rgb in images]
        inputs = self._processor(resized, do_resize=False, do_center_crop=False, return_tensors="pt")
        with torch.inference_mode():
            output = self._network(pixel_values=inputs["pixel_values"].to(self._device, self._dtype))
            states = output.last_hidden_state.float()
            if states.ndim == 4:  # A convolutional network, whose summary is the mean already.
                vectors = {self._name: states.mean(dim=(2, 3))}
            else:
                # A classifier's checkpoint has no weights for a dense pooler, which would then be random.
                pooled = getattr(output, "pooler_output", None)
                has_dense_pooler = hasattr(getattr(self._network, "pooler", None), "dense")
                summary = states[:, 0] if pooled is None or has_dense_pooler else pooled.float()
                vectors = {self._name: summary, f"{self._name}-patches": states[:, 1:].mean(dim=1)}
        return {name: vector.cpu().numpy() for name, vector in vectors.items()}

    def _embed_naflex(self, images: Sequence[Array]) -> dict[str, Array]:
        import torch

        inputs = self._processor(list(map(Image.fromarray, images)), return_tensors="pt").to(self._device)
        is_patch = inputs["pixel_attention_mask"]
        with torch.inference_mode():
            output = self._network(inputs["pixel_values"].to(self._dtype), is_patch, inputs["spatial_shapes"])
            weights = is_patch / is_patch.sum(dim=1, keepdim=True)
            patches = (output.last_hidden_state.float() * weights[:, :, None]).sum(dim=1)
        vectors = {self._name: output.pooler_output.float(), f"{self._name}-patches": patches}
        return {name: vector.cpu().numpy() for name, vector in vectors.items()}


_load = cache(_Network)


def _side_for(processor: Any, is_naflex: bool) -> int:
    if is_naflex:  # Enough to fill its patches with a photo of 16 to 9.
        return int(processor.patch_size * (processor.max_num_patches * 16 / 9) ** 0.5)
    crop_size = getattr(processor, "do_center_crop", False) and processor.crop_size
    sizes = dict(crop_size or processor.size or {})
    return int(sizes.get("height") or sizes.get("shortest_edge") or 224)


def _embed_texts(tokenizer: Any, network: Any, device: str, names: Sequence[str]) -> Array:
    import torch

    # SigLIP reads its answer from the last token, so the padding must be what it was trained with.
    length, texts = network.config.max_position_embeddings, list(map(as_words, names))
    tokens = tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
    with torch.inference_mode():
        vectors = [network(batch.to(device)).pooler_output for batch in tokens["input_ids"].split(_BATCH)]
    return torch.cat(vectors).float().cpu().numpy()


def _fetch_folder(model: str, revision: str, *alternatives: str) -> Path:
    """Fetch the settings, the weights and one of `alternatives`. Transformers would always ask the hub."""
    folder = hub.file_of(model, revision, "config.json").parent
    hub.file_of(model, revision, *alternatives)
    weights = hub.file_of(model, revision, "model.safetensors", "model.safetensors.index.json")
    if weights.suffix == ".json":
        for shard in set(hub.settings_of(model, revision, weights.name)["weight_map"].values()):
            hub.file_of(model, revision, shard)
    return folder


def _load_whole(kind: Any, folder: Path, side: str = "") -> Any:
    """Load a network, and refuse it if `side` lacks weights: Transformers would fill in random numbers."""
    from safetensors import SafetensorError

    try:
        network, report = kind.from_pretrained(
            folder, use_safetensors=True, output_loading_info=True, **_loading_options()
        )
    except SafetensorError as error:
        raise ValueError(f"its weights are damaged ({error}).") from None
    prefix = side if hasattr(network, side) else ""
    on_side = sorted(name for name in report["missing_keys"] if name.startswith(prefix))
    if missing := [name for name in on_side if not any(part in name for part in _UNUSED_WEIGHTS)]:
        raise ValueError(
            f"{len(missing):,} of its weights, such as {missing[0]}, are not in its files, so its vectors "
            "would be random."
        )
    return network


def _loading_options() -> dict[str, Any]:
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    # A store names its models, so loading one must never run code or unpickle anything.
    return {"local_files_only": True, "trust_remote_code": False}


def _device_and_dtype() -> tuple[str, Any]:
    """Prefer bfloat16 in hardware: it is three times as fast, and moves a distance by about a thousandth."""
    import torch

    if torch.cuda.is_available():
        return "cuda", torch.bfloat16 if torch.cuda.is_bf16_supported(False) else torch.float16
    capabilities: Any = torch.cpu.get_capabilities()
    is_fast = capabilities.get("avx512_bf16") or capabilities.get("amx_bf16")
    return "cpu", torch.bfloat16 if is_fast else torch.float32
