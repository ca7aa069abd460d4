"""First runs on 500,000 and on 5 million mixed vectors, which are short so that they fit the disk."""

import shutil
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from . import mixed, nights, runs
from .common import in_own_process

SIZES, LENGTH = (500_000, 5_000_000), 16


def measure(folder: Path, sizes: Sequence[int] = SIZES, estimate: bool = False) -> dict[Any, Any]:
    """The ratios are of the last size to the first."""
    figures: dict[Any, Any] = {n_images: of_size(folder, n_images, estimate) for n_images in sizes}
    small, large = figures[sizes[0]], figures[sizes[-1]]
    ratios = {name: large[name] / small[name] for name in ("seconds", "processor_seconds")}
    for process in ("driver", "worker"):
        ratios[f"{process}_peak"] = large["peak_gb"][process] / small["peak_gb"][process]
    return figures | {"ratios": ratios}


def store_of(folder: Path, n_images: int) -> Path:
    return runs.store_in(folder / f"mixed-{n_images}-{LENGTH}")


def of_size(folder: Path, n_images: int, estimate: bool = False) -> dict[str, Any]:
    store = store_of(folder, n_images)
    if not (store.parent / "tags.csv").exists():
        in_own_process(_write_collection, store.parent, n_images)  # Its memory is free again for the run.
    shutil.rmtree(store, ignore_errors=True)
    flags = [*mixed.Collection(store.parent, LENGTH).flags, *nights.FLAGS]
    figures: dict[str, Any] = {"estimate": runs.dry_run([*flags, "--store", store])} if estimate else {}
    figures |= runs.measured_run(flags, store)
    print(n_images, figures, file=sys.stderr, flush=True)
    return figures


def _write_collection(folder: Path, n_images: int) -> None:
    collection = mixed.Collection(folder, LENGTH)
    collection.add(n_images)
    collection.save()
