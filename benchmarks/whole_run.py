"""The time of every stage of the Corel run, and the peak memory of all its processes."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import psutil

import tagprop

from .common import COREL, peak_memory


def measure(folder: Path) -> dict[str, Any]:
    store = folder / "corel"
    shutil.rmtree(store, ignore_errors=True)
    command = ["run", COREL / "images", "--tags", COREL / "tags.csv", "--store", store]
    started = time.perf_counter()
    with peak_memory(lambda: psutil.Process().children(recursive=True)) as peaks:
        subprocess.run(
            [sys.executable, "-m", "tagprop_flows.cli", *map(str, command)], check=True, capture_output=True
        )
    return {
        "seconds": time.perf_counter() - started,
        "stages": tagprop.StoredCollection(store).status()["last_run"]["seconds"],
        "peak_gb": peaks,
        "store_mb": sum(path.stat().st_size for path in store.rglob("*")) / 1e6,
    }
