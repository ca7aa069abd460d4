"""How well the vectors of `fast` agree between precisions and processors, on Flickr's training images.

Needs the `fast` extra, a C compiler, and an Intel processor under Linux, which can hide its features.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

from tagprop.collection.images import decode
from tagprop.extraction.agreement import trial_vector
from tagprop.extraction.encoders.fast.checkpoint import Checkpoint
from tagprop.extraction.encoders.fast.encoder import MODEL, REVISION
from tagprop.extraction.encoders.fast.networks import DESIGN, ImageNetwork, TextNetwork
from tagprop.heads.tag_names import mean_of_prompts
from tagprop.model.names import unit

from . import designs, recorded
from .common import DATA

N_IMAGES, NEAREST = 400, 10
CHECKPOINT = Checkpoint(MODEL, REVISION)


def embed(precision: Any, target: str) -> None:
    network, rows = ImageNetwork(CHECKPOINT, DESIGN, precision), designs.training_rows("flickr")[:N_IMAGES]
    files = (DATA / "flickr/images" / path for path in recorded.recording("flickr")["paths"][rows])
    images = [decode(file.read_bytes(), network.side) for file in files]
    started = time.process_time()
    vectors = np.stack(list(network.embed(images).values()))
    np.savez(target, vectors=vectors, seconds=time.process_time() - started, trial=trial_vector(network))


def embedded(folder: Path, precision: str, **environment: str) -> Any:
    command = [sys.executable, "-m", __name__, precision, folder / "vectors.npz"]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"} | environment, check=True)
    return dict(np.load(folder / "vectors.npz"))


def nearest(queries: Any, references: Any) -> Any:
    likeness = np.einsum("dif,djf->ij", unit(queries), unit(references))
    np.fill_diagonal(likeness, -np.inf)
    return np.argsort(-likeness, axis=1)[:, :NEAREST]


def measure(folder: Path) -> dict[str, Any]:
    (folder := folder / "agreement").mkdir(parents=True, exist_ok=True)
    source, library = Path(__file__).with_name("older_processor.c"), folder / "older_processor.so"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", library, source], check=True)
    kinds = {
        "int8": embedded(folder, "int8"),
        "int8, AVX2": embedded(folder, "int8", LD_PRELOAD=str(library)),
        "float32": embedded(folder, "float32"),
    }
    texts = mean_of_prompts(TextNetwork(CHECKPOINT), recorded.recording("flickr")["words"].tolist())
    usual, figures = kinds["int8"]["vectors"], {}
    for name, found in kinds.items():
        cosines = (unit(found["vectors"][0]) * unit(usual[0])).sum(axis=1)
        pairs = zip(nearest(usual, usual), nearest(found["vectors"], usual), strict=True)
        mixed = np.where(np.arange(N_IMAGES)[:, None] % 2, usual, found["vectors"])
        figures[name] = {
            "ms": 1000 * float(found["seconds"]) / N_IMAGES,
            "cosine": float(cosines.mean()),
            "least cosine": float(cosines.min()),
            "of the trial": float(found["trial"] @ kinds["int8"]["trial"]),
            "same neighbours": float(np.mean([np.isin(*pair) for pair in pairs])),
            "half and half": designs.accuracy("flickr", list(mixed), texts),
        }
    return figures


if __name__ == "__main__":
    embed(*sys.argv[1:])
