"""The GPUs and cores that a process may use, and batches that fit their memory."""

import os
import re
import shutil
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import takewhile

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.encoders.hub import first_line

VISIBLE_GPUS = "CUDA_VISIBLE_DEVICES"
THREADS = "TAGPROP_ENCODER_THREADS"
_NO_MEMORY = "can't allocate memory|not enough memory|out of memory|failed to allocate|alloc_failed|bad_alloc"

Embed = Callable[[Sequence[Array]], Mapping[str, Array]]


def visible_gpus() -> list[str]:
    """NVIDIA's GPUs, as CUDA_VISIBLE_DEVICES names them. No CUDA is started, as that would take memory."""
    if (named := os.environ.get(VISIBLE_GPUS)) is not None:
        names = (name.strip() for name in named.split(","))
        return list(takewhile(lambda name: re.match(r"\d|GPU-|MIG-", name), names))  # As CUDA reads them.
    if not shutil.which("nvidia-smi"):
        return []
    listed = subprocess.run(["nvidia-smi", "--list-gpus"], capture_output=True, text=True, check=False)
    return re.findall(r"UUID: (GPU-[\w-]+)", listed.stdout)


def unusable_gpu(runtime: str, cause: str) -> InputError:
    """A local cluster describes images only on the GPUs' workers, so going on would use one core for each."""
    return InputError(
        f"{runtime} cannot use this machine's GPU: {cause.rstrip('.')}. "
        f"Mend that, or set {VISIBLE_GPUS}=-1 to compute on the processor."
    )


def model_threads() -> int:
    """Those that a model may compute on, or 0 for all cores. Dask gives its workers one OpenMP thread."""
    given = os.environ.get(THREADS) or os.environ.get("OMP_NUM_THREADS", "")
    return int(given) if given.isdigit() else 0


@contextmanager
def as_memory_errors() -> Iterator[None]:
    """PyTorch and ONNX Runtime report a lack of memory as errors of their own."""
    try:
        yield
    except Exception as error:
        if re.search(_NO_MEMORY, str(error), re.IGNORECASE):
            raise MemoryError(first_line(error)) from None
        raise


class ShrinkingBatches:
    """Embeds in batches, whose size halves for good each time that the memory runs out."""

    def __init__(self, embed: Embed, size: int) -> None:
        self._embed, self.size = embed, size

    def __call__(self, inputs: Sequence[Array]) -> dict[str, Array]:
        parts, first = [], 0
        while batch := inputs[first : first + self.size]:
            try:
                with as_memory_errors():
                    parts.append(self._embed(batch))
                first += len(batch)
            except MemoryError:
                if len(batch) == 1:
                    raise
                self.size = len(batch) // 2
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
