"""A first run on a mixed collection, with `sigma-kernel` and cross-validation, and then some nights.

Each run is a `tagprop run` of its own. Times are those of its stages, without the start of Prefect and Dask.
"""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.cluster.on_dask import DaskCluster
from tagprop.store.snapshot import Snapshot
from tagprop_flows.cli import main

from . import mixed
from .common import peak_memory, size_on_disk

LENGTH, WORKER_GB = 384, 8
SIZES = (50_000, 1_000_000)


def measure(folder: Path) -> dict[str, Any]:
    return {str(n_images): of_size(folder, n_images) for n_images in SIZES}


def of_size(folder: Path, n_images: int, length: int = LENGTH) -> dict[str, Any]:
    folder = folder / f"mixed-{n_images}-{length}"
    collection, store = mixed.Collection(folder, length), folder / "store"
    shutil.rmtree(store, ignore_errors=True)
    changes: dict[str, Callable[[], None] | None] = {
        "first": lambda: collection.add(n_images),
        "no change": None,
        "one untagged image": lambda: collection.add(1, 0),
        "1 % more, untagged": lambda: collection.add(n_images // 100, 0),
        "five images tagged": lambda: _tag_five(collection),
    }
    figures: dict[str, Any] = {}
    for name, change in changes.items():
        if change:
            change()
            collection.save()
        command = command_for(collection, store)
        if name == "first":
            figures["estimate"] = subprocess.check_output([*command, "--dry-run"], text=True)
        figures[name] = night(command, store)
        figures[name]["share_of_time"] = figures[name]["seconds"] / figures["first"]["seconds"]
        print(name, figures[name], file=sys.stderr, flush=True)
    status = tagprop.StoredCollection(store).status()
    return figures | {
        "map": status["measures"]["map"],
        "search_loss": status["search_loss"],
        "likeness": {
            "real": mixed.likeness(real := mixed.real(length)[0]),
            "mixed": mixed.likeness(mixed.draw(np.random.default_rng(1), len(real), length)[0]),
        },
    }


def command_for(collection: mixed.Collection, store: Path) -> list[str]:
    flags = [*collection.flags, "--store", store, "--memory", WORKER_GB, "--variant", "sigma-kernel"]
    return [sys.executable, "-m", __spec__.name, "run", *map(str, flags)]


def _tag_five(collection: mixed.Collection) -> None:
    untagged = [row for row, tags in enumerate(collection.tags) if not tags]
    for row in untagged[:: len(untagged) // 5][:5]:
        collection.tags[row] = "sky"


def night(command: list[str], store: Path) -> dict[str, Any]:
    before, n_bytes = _files(store), _published_bytes(store) if store.exists() else 0
    environment = os.environ | {"TAGPROP_RETRAIN_AFTER": "0.01"}
    started = os.times()
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as process,
        peak_memory(process.pid) as peaks,
    ):
        waiting = float(process.communicate()[0].split()[-1])
        if process.returncode:
            raise RuntimeError("The run failed.")
    record, after = tagprop.StoredCollection(store).status()["last_run"], _files(store)
    known = set(before.values())
    new = [state for path, state in after.items() if before.get(path) != state]
    n_bytes = n_bytes or _published_bytes(store)
    return {
        "seconds": sum(record["seconds"].values()),
        "processor_seconds": sum(os.times()[2:4]) - sum(started[2:4]),  # Of the children, with the start.
        "serial_share": 1 - waiting / sum(record["seconds"].values()),
        "stages": record["seconds"],
        "trained": record["trained"],
        "peak_gb": peaks,
        "store_gb": n_bytes / 1e9,
        "share_written": sum(state[-1] for state in new if state not in known) / n_bytes,
        "share_with_links": sum(state[-1] for state in new) / n_bytes,  # As on S3, which copies.
    }


def _published_bytes(store: Path) -> int:
    """Earlier versions and pieces that wait to be removed would make every share look smaller."""
    return sum(size_on_disk(store / "pieces" / name) for name in Snapshot.published(str(store)).pieces())


def _files(store: Path) -> dict[Path, tuple[int, int, int]]:
    found = ((path, path.stat()) for path in store.rglob("*") if path.is_file())
    return {path: (status.st_ino, status.st_mtime_ns, status.st_size) for path, status in found}


def _run_and_tell_the_waiting() -> None:
    """The command line. Its last output is the seconds that the driver waited for tasks."""
    results, waits = DaskCluster.results, []

    def timed(*arguments: Any, **options: Any) -> Any:
        started = time.perf_counter()
        try:
            return results(*arguments, **options)
        finally:
            waits.append(time.perf_counter() - started)

    DaskCluster.results = timed
    try:
        main()
    finally:
        print(sum(waits))


if __name__ == "__main__":
    _run_and_tell_the_waiting()
