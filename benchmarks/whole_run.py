"""The time of every stage of the Corel run, and the peak memory of all its processes."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import tagprop

from .common import COREL, peak_memory, size_on_disk


def measure(folder: Path) -> dict[str, Any]:
    store = folder / "corel"
    shutil.rmtree(store, ignore_errors=True)
    command = [
        "run",
        COREL / "images",
        "--tags",
        COREL / "tags.csv",
        "--store",
        store,
        "--descriptors",
        "paper",
    ]
    started = time.perf_counter()
    command = [sys.executable, "-m", "tagprop_flows.cli", *map(str, command)]
    with subprocess.Popen(command, stdout=sys.stderr) as process, peak_memory(process.pid) as peaks:
        if process.wait():
            raise RuntimeError("The run failed.")
    return {
        "seconds": time.perf_counter() - started,
        "stages": tagprop.StoredCollection(store).status()["last_run"]["seconds"],
        "peak_gb": peaks,
        "store_mb": size_on_disk(store) / 1e6,
    }
