"""`fast` beside `deep`: speed on one core, full-size files, and the rows of the benchmark `few-tags`.

Needs both extras. `deep` computes as release 0.1.0 did, and has its recorded vectors for Flickr and Corel.
"""

import io
import json
import os
import sys
import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from distributed import Client
from threadpoolctl import threadpool_limits

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.features.config_hashes import encoder_descriptors
from tagprop.features.describing import describe_files
from tagprop.features.encoders import hub
from tagprop.features.encoders.fast.checkpoint import Checkpoint
from tagprop.features.encoders.fast.networks import ImageNetwork
from tagprop.features.encoders.registry import chosen_models
from tagprop.features.extractors import Extractor, extractors
from tagprop.sources.decoding.images import decode
from tagprop.sources.files import sha256_of
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.manifest import Manifest

from . import clipart, photos, recorded
from .common import COREL, best_ms
from .few_tags import ROWS, Archive, seeds_of

N_TIMED = 32
SHARE_SECONDS = 0.2  # For each file, which is 20 MB a second for a JPEG of 12 megapixels.


def extractors_of(preset: str) -> dict[str, Extractor]:
    settings = tagprop.Settings(descriptors=preset)
    models = chosen_models(settings).items()
    descriptors = [found for model, encoder in models for found in encoder_descriptors(encoder, model, None)]
    return extractors(Manifest(settings=settings.remembered(), descriptors=descriptors), {}, {})


def plain_siglip() -> dict[str, Extractor]:
    checkpoint = Checkpoint(recorded.SIGLIP, hub.current_revision(recorded.SIGLIP))
    network = ImageNetwork(checkpoint, {}, "float32")
    return {"": Extractor(224, dict.fromkeys(recorded.NAMES[:2], 768), np.dtype("f"), network.embed, 16)}


def speed() -> dict[str, Any]:
    paths = list(map(str, sorted((COREL / "images").rglob("*.jp*g"))[::150][:N_TIMED]))
    rivals = {"fast": extractors_of("fast"), "deep": extractors_of("deep"), "SigLIP": plain_siglip()}
    works = {
        name: partial(describe_files, by_config, paths, lambda row: Path(paths[row]).read_bytes())
        for name, by_config in rivals.items()
    }
    ms = best_ms(works, N_TIMED)
    return {"ms": ms, "ratios": {name: ms[name] / ms["fast"] for name in ("deep", "SigLIP")}}


def full_size(folder: Path) -> dict[str, Any]:
    by_config, figures = extractors_of("fast"), {}
    [extractor] = by_config.values()

    def all_but_the_model(file: Path) -> Any:
        data = file.read_bytes()
        Embedded(io.BytesIO(data), file.name, Rules()).keywords()
        sha256_of(data)
        return decode(data, extractor.size, file.name, extractor.takes_previews)

    files = photos.prepare(folder / "photos")
    for file in files:
        model = partial(extractor.describe, [all_but_the_model(file)])
        ms = best_ms({"model": model, "rest": partial(all_but_the_model, file)}, 1)
        figures[file.name] = {"MB": file.stat().st_size / 1e6, **ms, "share": ms["rest"] / sum(ms.values())}

    def from_a_share(seconds: float) -> None:
        def read(row: int) -> bytes:
            time.sleep(seconds)
            return files[0].read_bytes()

        describe_files(by_config, [files[0].name] * 4 * N_TIMED, read)

    works = {"disk": partial(from_a_share, 0), "share": partial(from_a_share, SHARE_SECONDS)}
    return figures | {"ms from": best_ms(works, 4 * N_TIMED, time.perf_counter)}


def maps_of(archive: Archive, row: str, client: Client) -> list[float]:
    """The row's mAP for each seed."""
    stores = (archive.run(row, seed, client) for seed in seeds_of(row))
    return [tagprop.StoredCollection(store).measures()["map"] for store in stores]


def accuracy(folder: Path) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        stores, client = folder / "few-tags", cluster.client
        archives = [Archive.recorded(stores, name, client) for name in ("flickr", "corel5k")]
        archives.append(Archive.of(stores / "clipart", *clipart.prepare(folder, 3), "deep"))
        for deep in archives:
            fast = replace(deep, folder=deep.folder.with_suffix(".fast"), descriptors="fast")
            for row in ROWS:
                found = {"fast": maps_of(fast, row, client), "deep": maps_of(deep, row, client)}
                figures.setdefault(deep.folder.name, {})[row] = found
                print(deep.folder.name, row, json.dumps(found), file=sys.stderr, flush=True)
    return figures


def on_one_core(folder: Path) -> dict[str, Any]:
    photos.prepare(folder / "photos")
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(cores)})
    try:
        with patch.dict(os.environ, OMP_NUM_THREADS="1"), threadpool_limits(1):
            return {"speed": speed(), "full size": full_size(folder)}
    finally:
        os.sched_setaffinity(0, cores)


def measure(folder: Path) -> dict[str, Any]:
    return on_one_core(folder) | {"accuracy": accuracy(folder)}
