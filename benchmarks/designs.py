"""Designs for `fast`, on training images alone. Needs the `fast` extra.

Each describes 1,000 of Flickr's training images and 1,500 of Corel's. `deep` has its recorded vectors.
The figures are mAP: of the names alone, and of a kernel regression without names in five folds.
"""

import json
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from tagprop.evaluation import measures
from tagprop.features.encoders import hub
from tagprop.features.encoders.fast.checkpoint import Checkpoint
from tagprop.features.encoders.fast.networks import MERGES, ImageNetwork, TextNetwork
from tagprop.model.blending.names import unit
from tagprop.scoring.tag_names import mean_of_prompts
from tagprop.sources.decoding.images import decode

from . import peers, recorded
from .common import DATA

FIRST, SECOND = "google/siglip-base-patch16-224", "google/siglip2-base-patch16-224"
N_IMAGES = {"flickr": 1000, "corel5k": 1500}
MERGED_EARLY = {2: 1 / 6, 5: 1 / 4, 8: 1 / 3}
DESIGNS = {
    "SigLIP 2": (SECOND, {}),
    "SigLIP, merged early": (FIRST, MERGED_EARLY),
    "SigLIP 2, merged early": (SECOND, MERGED_EARLY),
    "fast": (SECOND, MERGES),
}
FOLDS, RIDGE, MIN_EXAMPLES = 5, 0.2, 3


def training_rows(collection: str) -> Any:
    rows = np.flatnonzero(~recorded.recording(collection)["test"])
    return np.random.default_rng(0).permutation(rows)[: N_IMAGES[collection]]


def described(folder: Path, name: str, collection: str) -> dict[str, Any]:
    """The design's descriptors, the words' vectors, and the seconds of a core for an image."""
    (model, design), kept = DESIGNS[name], folder / f"{name} {collection}.npz"
    if not kept.exists():
        checkpoint, recording = Checkpoint(model, hub.current_revision(model)), recorded.recording(collection)
        network = ImageNetwork(checkpoint, design)
        files = (
            DATA / collection / "images" / path for path in recording["paths"][training_rows(collection)]
        )
        images = [decode(file.read_bytes(), network.side) for file in files]
        started = time.process_time()
        vectors = network.embed(images)
        seconds = (time.process_time() - started) / len(images)
        texts = folder / f"{Path(model).name} {collection}.npy"
        if not texts.exists():
            np.save(texts, mean_of_prompts(TextNetwork(checkpoint), recording["words"].tolist()))
        np.savez(kept, **vectors, texts=np.load(texts), seconds=seconds)
    return dict(np.load(kept))


def accuracy(collection: str, descriptors: list[Any], texts: Any) -> dict[str, float]:
    truth = recorded.recording(collection)["tags"][training_rows(collection)[: len(descriptors[0])]] > 0
    parts = [unit(vectors) for vectors in descriptors]
    distances = np.mean([(1 - part @ part.T) / (1 - part @ part.T).mean() for part in parts], axis=0)
    kernel, scores = np.exp(-distances), np.empty(truth.shape)
    for fold in range(FOLDS):
        out = np.arange(len(truth)) % FOLDS == fold
        system = kernel[np.ix_(~out, ~out)] + RIDGE * np.eye(np.count_nonzero(~out))
        scores[out] = kernel[np.ix_(out, ~out)] @ np.linalg.solve(system, truth[~out])
    joined = np.hstack([unit(part - part.mean(axis=0)) for part in parts])
    judged = truth.sum(axis=0) >= MIN_EXAMPLES
    return {
        method: float(measures.by_tag(found[:, judged], truth[:, judged])["map"].mean())
        for method, found in {
            "names": peers.names_alone(parts[0], texts, joined),
            "regression": scores,
        }.items()
    }


def measure(folder: Path) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    (folder := folder / "designs").mkdir(parents=True, exist_ok=True)
    for collection in N_IMAGES:
        recording, rows = recorded.recording(collection), training_rows(collection)
        texts = unit(recording["texts"]).mean(axis=0)
        for name, descriptors in {"deep": recorded.NAMES, "SigLIP, float32": recorded.NAMES[:2]}.items():
            vectors = [recording[descriptor][rows] for descriptor in descriptors]
            figures.setdefault(name, {})[collection] = accuracy(collection, vectors, texts)
    with threadpool_limits(1):
        for name in DESIGNS:
            for collection in N_IMAGES:
                found = described(folder, name, collection)
                texts, seconds = found.pop("texts"), float(found.pop("seconds"))
                figures.setdefault(name, {"ms": 1000 * seconds})[collection] = accuracy(
                    collection, list(found.values()), texts
                )
            print(name, json.dumps(figures[name]), file=sys.stderr, flush=True)
    return figures
