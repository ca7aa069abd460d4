"""Ten times the synthetic images, with 15 descriptors: from stored descriptors to predictions."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.cluster.observer import Observer
from tagprop.cluster.trail import sha256_of
from tagprop.descriptors.paper import KINDS
from tagprop.jobs import pipeline, rows
from tagprop.jobs.describe import stage as describe
from tagprop.jobs.state import open_run
from tagprop.store.arrays import write_block
from tagprop.store.catalog import File
from tagprop.store.manifest import Descriptor
from tagprop.store.segments import MOST_BLOCK_ROWS, create_segment

from . import synthetic
from .common import peak_memory

SIZES, WORDS = (20_000, 200_000), 260
TIMED = ("neighbours", "train", "predict")


def measure(folder: Path) -> dict[str, Any]:
    small, large = (run_on(folder / "growth", images) for images in SIZES)
    return {
        "small": small,
        "large": large,
        "time_ratio": large["seconds"] / small["seconds"],
        "memory_ratio": large["peak_gb"]["worker"] / small["peak_gb"]["worker"],
    }


def run_on(store: Path, images: int, search: str = "approximate") -> dict[str, Any]:
    shutil.rmtree(store, ignore_errors=True)
    with open_run(tagprop.Settings(store=store, search=search, memory=4), Observer()) as run:
        _store_descriptors(run, images)
        with peak_memory(os.getpid()) as peaks:
            for name in TIMED:
                pipeline.STAGES[name](run)
        pipeline.STAGES["evaluate"](run)
        figures = {
            "seconds": sum(run.record.seconds[name] for name in TIMED),
            "stages": run.record.seconds,
            "peak_gb": peaks,
            "search_loss": run.draft.search_loss and run.snapshot.summary("search_loss"),
        }
    shutil.rmtree(store)
    return figures


def _points(index: int) -> tuple[Any, Any]:
    random = np.random.default_rng(index)
    return random, synthetic.latents(random, MOST_BLOCK_ROWS)


def _store_descriptors(run: Any, images: int) -> None:
    """What scanning and describing would have left."""
    contents = [sha256_of(str(row).encode()) for row in range(images)]
    segment = create_segment(run.store, range(images), contents, MOST_BLOCK_ROWS)
    run.draft.segments, run.draft.next_id = [segment], images
    run.draft.descriptors = [
        Descriptor(
            name=name,
            source="synthetic",
            recipe="synthetic",
            length=kind.length,
            distance=kind.distance,
            histogram=kind.histogram,
        )
        for name, kind in KINDS.items()
    ]
    piece = run.store.piece(segment.piece_for("synthetic"))
    run.cluster.fill("synthetic", piece, len(segment.chunking), partial(_write, segment.chunking))
    piece.seal(len(segment.chunking), {"holes": []})
    labels = [
        pair
        for index in range(len(segment.chunking))
        for pair in zip(*synthetic.tags(*_points(index), WORDS), strict=True)
    ]
    run.files = [
        File(f"{row:08}.jpg", content=content, tags=own, test=bool(test))
        for row, (content, (own, test)) in enumerate(zip(contents, labels, strict=False))
    ]
    describe.plan_memory(run, rows.images_of(run))
    rows.catalogue(run, dict(zip(contents, range(images), strict=True)))
    run.files = []


def _write(chunking: Any, part: Any) -> list[None]:
    random, points = _points(part.number)
    points = points[: len(chunking.rows_of(part.number))]
    for seed, (name, kind) in enumerate(KINDS.items()):
        write_block(
            part,
            name,
            synthetic.view(random, points, seed, kind.length, synthetic.FILLED.get(name)),
            chunking,
        )
    return []
