"""How well vectors agree between precisions and processors, on Flickr's training images.

Needs both extras, and on x86-64 Linux QEMU's `qemu-x86_64`, which stands in for an older processor.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from tagprop.features.agreement import trial_vector
from tagprop.features.encoders import hub, hugging_face
from tagprop.features.encoders.fast.checkpoint import Checkpoint
from tagprop.features.encoders.fast.encoder import MODEL, REVISION
from tagprop.features.encoders.fast.networks import MERGES, ImageNetwork, TextNetwork
from tagprop.model.blending.names import unit
from tagprop.scoring.tag_names import mean_of_prompts
from tagprop.sources.decoding.images import decode

from . import designs, recorded
from .common import DATA

N_IMAGES, N_EMULATED, NEAREST = 400, 6, 10
OLDER_PROCESSOR = "Nehalem"  # It has no AVX, so ONNX Runtime takes other code for every product.
CHECKPOINT = Checkpoint(MODEL, REVISION)


def embed(network: Any, n_images: int) -> dict[str, Any]:
    rows = designs.training_rows("flickr")[:n_images]
    files = (DATA / "flickr/images" / path for path in recorded.recording("flickr")["paths"][rows])
    images = [decode(file.read_bytes(), network.side) for file in files]
    return {"vectors": np.stack(list(network.embed(images).values())), "trial": trial_vector(network)}


def emulated(target: Path) -> dict[str, Any]:
    command = ["qemu-x86_64", "-cpu", OLDER_PROCESSOR, sys.executable, "-m", __name__, target]
    subprocess.run(command, env=os.environ | {"OMP_NUM_THREADS": "1"}, check=True)
    return dict(np.load(target))


def cosines(found: dict[str, Any], usual: dict[str, Any]) -> dict[str, float]:
    summaries = unit(found["vectors"][0])
    of_images = (summaries * unit(usual["vectors"][0][: len(summaries)])).sum(axis=1)
    of_trial = float(found["trial"] @ usual["trial"])
    return {"cosine": float(of_images.mean()), "least": float(of_images.min()), "of the trial": of_trial}


def nearest(queries: Any, references: Any) -> Any:
    likeness = np.einsum("dif,djf->ij", unit(queries), unit(references))
    np.fill_diagonal(likeness, -np.inf)
    return np.argsort(-likeness, axis=1)[:, :NEAREST]


def rankings(found: Any, usual: Any) -> dict[str, Any]:
    texts = mean_of_prompts(TextNetwork(CHECKPOINT), recorded.recording("flickr")["words"].tolist())
    pairs = zip(nearest(usual, usual), nearest(found, usual), strict=True)
    mixed = np.where(np.arange(N_IMAGES)[:, None] % 2, usual, found)
    return {
        "same neighbours": float(np.mean([np.isin(*pair) for pair in pairs])),
        "of one kind": designs.accuracy("flickr", list(usual), texts),
        "half and half": designs.accuracy("flickr", list(mixed), texts),
    }


def of_deep(model: str) -> dict[str, float]:
    import torch

    found = []
    for number_type in (torch.bfloat16, torch.float32):
        with patch.object(hugging_face, "_device_and_type", return_value=("cpu", number_type)):
            found.append(embed(hugging_face._Network(model, hub.current_revision(model)), N_EMULATED))
    return cosines(*found)


def measure(folder: Path) -> dict[str, Any]:
    usual, exact = (embed(ImageNetwork(CHECKPOINT, MERGES, bits), N_IMAGES) for bits in ("int8", "float32"))
    half = embed(ImageNetwork(CHECKPOINT, MERGES, "float16"), N_EMULATED)
    return {
        "float32": cosines(exact, usual) | rankings(exact["vectors"], usual["vectors"]),
        "float16": cosines(half, usual),
        OLDER_PROCESSOR: cosines(emulated(folder / "emulated.npz"), usual),
        **{model: of_deep(model) for model in hugging_face.HuggingFace.presets["deep"]},
    }


if __name__ == "__main__":
    np.savez(sys.argv[1], **embed(ImageNetwork(CHECKPOINT, MERGES), N_EMULATED))
