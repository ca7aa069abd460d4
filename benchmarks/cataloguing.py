"""The driver at five million short vectors: its peak and its time, up to the catalog and no further."""

import json
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

import tagprop
from tagprop.cluster.observer import Observer
from tagprop.jobs.opening import first_draft, open_run
from tagprop.jobs.pipeline import STAGES, run_stage

from . import mixed
from .common import peak_memory

SIZES, LENGTH = (500_000, 5_000_000), 16


def measure(folder: Path) -> dict[str, Any]:
    return {str(n_images): of_size(folder, n_images) for n_images in SIZES}


def of_size(folder: Path, n_images: int) -> dict[str, Any]:
    folder = folder / f"mixed-{n_images}-{LENGTH}"
    if not (folder / "tags.csv").exists():
        collection = mixed.Collection(folder, LENGTH)
        collection.add(n_images)
        collection.save()
    shutil.rmtree(folder / "store", ignore_errors=True)
    # In a process of its own, which has never held the collection.
    command = [sys.executable, "-m", __spec__.name, str(folder)]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process, peak_memory(process.pid) as peaks:
        seconds = json.loads(process.communicate()[0])
    return {"seconds": seconds, "peak_gb": peaks}


if __name__ == "__main__":
    given = Path(sys.argv[1])
    settings = tagprop.Settings(
        store=given / "store",
        tags=given / "tags.csv",
        descriptors="none",
        vectors={"embedding": {"file": given / "embedding.npy", "distance": "cosine"}},
    )
    with open_run(settings, Observer()) as context:
        draft = first_draft(context)
        for name in ("scan", "codebooks", "describe"):
            draft = run_stage(name, STAGES[name], context, draft)
        print(json.dumps(context.journal.record.seconds))
