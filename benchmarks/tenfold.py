"""First runs on 500,000 and on 5 million mixed vectors, which are short so that they fit the disk."""

import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from . import mixed, nights

SIZES, LENGTH = (500_000, 5_000_000), 16


def measure(folder: Path) -> dict[str, Any]:
    small, large = (of_size(folder, n_images) for n_images in SIZES)
    ratios = {name: large[name] / small[name] for name in ("seconds", "processor_seconds")}
    ratios["worker_peak"] = large["peak_gb"]["worker"] / small["peak_gb"]["worker"]
    return {"small": small, "large": large, "ratios": ratios}


def store_of(folder: Path, n_images: int) -> Path:
    return folder / f"mixed-{n_images}-{LENGTH}" / "store"


def of_size(folder: Path, n_images: int) -> dict[str, Any]:
    store = store_of(folder, n_images)
    collection = mixed.Collection(store.parent, LENGTH)
    if not (store.parent / "tags.csv").exists():
        collection.add(n_images)
        collection.save()
    shutil.rmtree(store, ignore_errors=True)
    command = nights.command_for(collection, store)
    estimate = subprocess.check_output([*command, "--dry-run"], text=True)
    print(estimate, file=sys.stderr, flush=True)
    figures = nights.night(command, store)
    print(n_images, figures, file=sys.stderr, flush=True)
    return figures | {"estimate": estimate}
