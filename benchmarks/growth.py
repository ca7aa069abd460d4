"""Ten times the synthetic images, with 15 descriptors: from stored descriptors to predictions."""

import os
import shutil
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

import tagprop
from tagprop.catalog.file_tables import table_of
from tagprop.catalog.labelling import label_images
from tagprop.catalog.writing import write_catalog
from tagprop.cluster.observer import Observer
from tagprop.descriptors.paper import KINDS
from tagprop.jobs.opening import first_draft, open_run
from tagprop.jobs.pipeline import STAGES, run_stage
from tagprop.jobs.planning.memory import max_block_rows
from tagprop.query.status.summary import search_loss_of
from tagprop.sources.files import sha256_of
from tagprop.sources.tags.thesaurus import Thesaurus
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.catalog.files import File
from tagprop.store.digests import digests_of
from tagprop.store.manifest import Descriptor
from tagprop.store.segments import MAX_CHUNK_ROWS, create_segment, segment_vectors

from . import synthetic
from .common import peak_memory

SIZES, N_TAGS = (20_000, 200_000), 260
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
    with open_run(tagprop.Settings(store=store, search=search, memory=4), Observer()) as context:
        draft, seconds = _described(context, images), context.journal.record.seconds
        with peak_memory(os.getpid()) as peaks:
            for name in TIMED:
                draft = run_stage(name, STAGES[name], context, draft)
        draft = run_stage("evaluate", STAGES["evaluate"], context, draft)
        figures = {
            "seconds": sum(seconds[name] for name in TIMED),
            "stages": seconds,
            "peak_gb": peaks,
            "search_loss": search_loss_of(context.open(draft)),
        }
    shutil.rmtree(store)
    return figures


def _points(chunk: int) -> tuple[Any, Any]:
    random = np.random.default_rng(chunk)
    return random, synthetic.latents(random, MAX_CHUNK_ROWS)


def _described(context: Any, n_images: int) -> Any:
    """The draft that scanning and describing would have left."""
    sha256s = [sha256_of(str(row).encode()) for row in range(n_images)]
    segment = create_segment(
        context.store, range(n_images), digests_of(pa.chunked_array([sha256s])), MAX_CHUNK_ROWS
    )
    descriptors = [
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
    vectors, n_chunks = segment_vectors(context.store, segment, "synthetic"), len(segment.chunking)
    context.cluster.fill("synthetic", vectors, n_chunks, partial(_write, vectors, segment.chunking))
    vectors.seal(n_chunks, DescriptorsSummary())
    labels = [
        pair
        for chunk in range(n_chunks)
        for pair in zip(*synthetic.tags(*_points(chunk), N_TAGS), strict=True)
    ]
    files = [
        File(f"{row:08}.jpg", sha256=sha256, tags=tags, test=bool(test))
        for row, (sha256, (tags, test)) in enumerate(zip(sha256s, labels, strict=False))
    ]
    with context.engine() as engine:
        engine.put_table("files", table_of(files))
        engine.put_table("ids", pa.table({"content": sha256s, "id": range(n_images)}))
        labelling = label_images(engine, {}, context.settings, Thesaurus())
        catalog = write_catalog(context.store, engine, labelling.summary)
    budget = context.cluster.worker_budget(context.settings.memory)
    return first_draft(context).changed(
        catalog=catalog.name,
        descriptors=descriptors,
        segments=[segment],
        next_id=n_images,
        max_block_rows=max_block_rows(context.settings, labelling.sizes, descriptors, *budget),
    )


def _write(vectors: Any, chunking: Any, part: Any) -> list[None]:
    random, points = _points(part.number)
    points = points[: len(chunking.rows_of(part.number))]
    for seed, (name, kind) in enumerate(KINDS.items()):
        values = synthetic.view(random, points, seed, kind.length, synthetic.FILLED.get(name))
        vectors.array(name).write_chunk(part, values, chunking)
    return []
