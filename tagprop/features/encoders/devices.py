"""The GPUs and cores that a process may use, and batches that fit their memory."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Mapping, Sequence
from itertools import takewhile

import numpy as np

from tagprop.compiled import Array, Vectors
from tagprop.errors import InputError
from tagprop.features.encoders.hub import first_line

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
THREADS = "TAGPROP_ENCODER_THREADS"
_NO_MEMORY = "can't allocate memory|not enough memory|out of memory|failed to allocate|alloc_failed|bad_alloc"

Embed = Callable[[Sequence[Array]], Mapping[str, Vectors]]


def visible_gpus() -> list[str]:
    """List NVIDIA's GPUs as CUDA_VISIBLE_DEVICES names them, without starting CUDA, which takes memory."""
    if (named := os.environ.get(VISIBLE_GPUS)) is not None:
        names = (name.strip() for name in named.split(","))
        return list(takewhile(lambda name: re.match(r"\d|GPU-|MIG-", name), names))  # As CUDA reads them.
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
    return re.findall(r"UUID: (GPU-[\w-]+)", listed.stdout)


def unusable_gpu(runtime: str, cause: str) -> InputError:
    """Build the error for a broken GPU. Going on would describe images with only one core for each GPU."""
    return InputError(
        f"{runtime} cannot use this machine's GPU: {cause.rstrip('.')}. "
        f"Mend that, or set {VISIBLE_GPUS}=-1 to compute on the processor."
    )


def model_threads() -> int:
    """Give the number of threads that a model may use, or 0 for all cores. Dask sets its workers' to 1."""
    given = os.environ.get(THREADS) or os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdigit() else 0


class ShrinkingBatches:
    """Embeds in batches, whose size halves for good each time that the memory runs out."""

    def __init__(self, embed: Embed, size: int) -> None:
        self._embed, self.size = embed, size

    def __call__(self, inputs: Sequence[Array]) -> dict[str, Vectors]:
        parts, first = [], 0
        while batch := inputs[first : first + self.size]:
            try:
                parts.append(self._embed(batch))
                first += len(batch)
            except Exception as error:  # PyTorch and ONNX Runtime report a lack of memory in their own ways.
                if not isinstance(error, MemoryError) and not re.search(_NO_MEMORY, str(error), re.I):
                    raise
                if len(batch) == 1:
                    raise MemoryError(first_line(error)) from None
                self.size = len(batch) // 2
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
