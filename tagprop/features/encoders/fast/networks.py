"""Running the two sides of a converted SigLIP: in 8 bits on a processor, and in half precision on a GPU."""

import os
import re
import string
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from functools import partial
from importlib.metadata import distributions
from pathlib import Path

import numpy as np
import onnxruntime
from PIL import Image
from sentencepiece import SentencePieceProcessor

from tagprop.compiled import Array, Vectors
from tagprop.errors import InputError
from tagprop.features.encoders.devices import (
    VISIBLE_GPUS,
    ShrinkingBatches,
    model_threads,
    unusable_gpu,
    visible_gpus,
)
from tagprop.features.encoders.fast import towers
from tagprop.features.encoders.fast.checkpoint import TEXT, VISION, Checkpoint
from tagprop.features.encoders.fast.graph import Precision
from tagprop.features.encoders.fast.grouping import group_tokens
from tagprop.features.encoders.fast.towers import INPUT, Merges
from tagprop.features.encoders.hub import first_line
from tagprop.features.encoders.protocol import as_words, short_name
from tagprop.model.blending.names import unit
from tagprop.model.regions import packed
from tagprop.store.arrays import ragged
from tagprop.store.manifest import REGIONS

MERGES = {4: 0.3, 6: 0.3, 8: 0.3}
_GPU_BATCH = 16
_CPU, _CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
_ERRORS = onnxruntime.capi.onnxruntime_pybind11_state
_LONGER_SIDE = 10 / 7  # Times the model's side. A photo's shorter side is then about the model's side.

# ORT_DISABLE_TELEMETRY comes too late where a program imported ONNX Runtime before TagProp.
onnxruntime.disable_telemetry_events()


def can_use_gpus() -> bool:
    """Whether `fast-gpu` is installed. Only starting a session shows whether it works."""
    return any(distributions(name="onnxruntime-gpu")) or _CUDA in onnxruntime.get_available_providers()


def _should_use_gpu() -> bool:
    if not can_use_gpus():
        return False
    gpus = visible_gpus()
    if not gpus and VISIBLE_GPUS not in os.environ:
        print(
            "Warning: `fast-gpu` is installed, but nvidia-smi lists no GPU, so `fast` computes on the "
            f"processor. Set {VISIBLE_GPUS}=-1 if that is what you want.",
            file=sys.stderr,
        )
    return bool(gpus)


class ImageNetwork:
    def __init__(self, checkpoint: Checkpoint, merges: Merges, precision: Precision | None = None) -> None:
        """Load the image side, converting it first if need be. `precision` defaults to suit the device."""
        self._name, self._square = short_name(checkpoint.model), checkpoint.image_side
        self.side, self.reads_text = round(self._square * _LONGER_SIDE), checkpoint.has_tokenizer

        on_gpu = not precision and _should_use_gpu()
        precision = precision or ("float16" if on_gpu else "int8")
        build = partial(towers.image_graph, merges=merges, side=self._square, precision=precision)
        path = checkpoint.converted(VISION, build, towers.IMAGE_VERSION, str(merges), precision)
        self._session = _gpu_session(path) if on_gpu else _session(path, _CPU)
        build = partial(towers.region_graph, precision="int8")
        self._region_head = _session(checkpoint.converted(VISION, build, towers.IMAGE_VERSION), _CPU)
        self.runtime = f"ONNX Runtime {onnxruntime.__version__}, {precision}, {'GPU' if on_gpu else 'CPU'}"
        self.batches = ShrinkingBatches(self._run_batch, _GPU_BATCH if on_gpu else 1)

    def embed(self, images: Sequence[Array], n_regions: int = 0) -> dict[str, Array]:
        outputs = self.batches(images)
        vectors = {self._name: outputs[towers.SUMMARY], f"{self._name}-patches": outputs[towers.PATCHES]}
        if n_regions:
            regions = map(partial(self._regions, n_regions), outputs[towers.VALUES], outputs[towers.MEMBERS])
            vectors[REGIONS] = ragged(regions)
        return vectors

    def _run_batch(self, images: Sequence[Array]) -> dict[str, Array]:
        shape = self._square, self._square
        pixels = np.array([Image.fromarray(rgb).resize(shape, Image.Resampling.BICUBIC) for rgb in images])
        names = [output.name for output in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {INPUT: pixels}), strict=True))

    def _regions(self, n_regions: int, values: Array, members: Array) -> bytes:
        means, boxes = group_tokens(values, members, n_regions)
        [[vectors]] = self._region_head.run(None, {INPUT: means[None]})
        return packed(unit(vectors), boxes).tobytes()


class TextNetwork:
    """Embeds texts. The table of tokens is half of the model, so only a text's own rows are read from it."""

    def __init__(self, checkpoint: Checkpoint, precision: Precision = "int8") -> None:
        build = partial(towers.text_graph, precision=precision)
        self._session = _session(checkpoint.converted(TEXT, build, towers.TEXT_VERSION, precision), _CPU)
        self._table = checkpoint.weights().get_slice("text_model.embeddings.token_embedding.weight")
        file = checkpoint.tokenizer_file()
        try:
            self._tokenizer = SentencePieceProcessor(model_proto=file.read_bytes())
        except RuntimeError:
            raise InputError(f"The tokenizer in {file} is damaged. Get it again.") from None
        self._is_first_siglip = file.name == "spiece.model"

    def __call__(self, texts: Sequence[str]) -> Vectors:
        vectors = []
        for tokens in map(self._tokens, texts):
            rows = {token: self._table[token : token + 1] for token in set(tokens)}
            embedded = np.concatenate([rows[token] for token in tokens], dtype=np.float32)
            vectors += self._session.run(None, {INPUT: embedded[None]})
        return np.concatenate(vectors)

    def _tokens(self, text: str) -> list[int]:
        """Tokenise and pad a text. SigLIP's summary is its last token, so pad it as in its training."""
        text, length, end = as_words(text), self._session.get_inputs()[0].shape[1], self._tokenizer.eos_id()
        if self._is_first_siglip:
            text = re.sub(f"[{re.escape(string.punctuation)}]", "", text)
        tokens = [*self._tokenizer.encode(text)[: length - 1], end]
        return tokens + [end if self._is_first_siglip else self._tokenizer.pad_id()] * (length - len(tokens))


def _gpu_session(path: Path) -> onnxruntime.InferenceSession:
    runtime = f"ONNX Runtime {onnxruntime.__version__}"
    # pip puts CUDA's libraries where the system's loader does not look. Stdout is kept for results.
    with redirect_stdout(sys.stderr):
        onnxruntime.preload_dlls()
    if _CUDA not in onnxruntime.get_available_providers():
        raise unusable_gpu(
            runtime,
            "its build for CUDA did not load, as when `fast` is installed over `fast-gpu`. "
            'Run: pip uninstall onnxruntime onnxruntime-gpu, then pip install ".[fast-gpu]"',
        )
    try:
        session = _session(path, _CUDA)
    except (RuntimeError, _ERRORS.Fail, _ERRORS.EPFail, _ERRORS.RuntimeException) as error:
        raise unusable_gpu(runtime, first_line(error)) from None
    if _CUDA not in session.get_providers():  # Where CUDA does not load, ONNX Runtime only logs the cause.
        raise unusable_gpu(runtime, "CUDA did not start. Check NVIDIA's driver, and the messages above")
    return session


def _session(path: Path, provider: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = model_threads()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        # By default, an error on the GPU moves the session to the processor, also in the middle of a run.
        return onnxruntime.InferenceSession(path, options, providers=[provider], enable_fallback=False)
    except (_ERRORS.InvalidProtobuf, _ERRORS.InvalidArgument) as error:
        raise InputError(f"The converted model {path} is damaged. Delete it: {first_line(error)}") from None
