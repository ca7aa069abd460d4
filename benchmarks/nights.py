"""A first run on a mixed collection, with `sigma-kernel` and cross-validation, and then some nights.

Each run is a `tagprop run` of its own. Shares of time go by the stages' times, which leave out the start.
"""

import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

import tagprop

from . import mixed, runs

LENGTH, WORKER_GB = 384, 8
SIZES = (50_000, 1_000_000)
FLAGS = ["--memory", WORKER_GB, "--variant", "sigma-kernel"]


def measure(folder: Path, sizes: Sequence[int] = SIZES, estimate: bool = False) -> dict[int, Any]:
    return {size: of_size(folder / f"mixed-{size}-{LENGTH}", size, estimate) for size in sizes}


def of_size(folder: Path, n_images: int, estimate: bool) -> dict[str, Any]:
    collection, store = mixed.Collection(folder, LENGTH), runs.store_in(folder)
    flags = [*collection.flags, *FLAGS]
    shutil.rmtree(store, ignore_errors=True)
    changes: dict[str, Callable[[], None] | None] = {
        "first": lambda: collection.add(n_images),
        "no change": None,
        "one untagged image": lambda: collection.add(1, 0),
        "1 % more, untagged": lambda: collection.add(n_images // 100, 0),
        "five images tagged": collection.tag_five,
    }
    figures: dict[str, Any] = {}
    for name, change in changes.items():
        if change:
            change()
            collection.save()
        if name == "first" and estimate:
            figures["estimate"] = runs.dry_run([*flags, "--store", store])
        night = figures[name] = runs.measured_run(flags, store, {"TAGPROP_RETRAIN_AFTER": "0.01"})
        night["share_of_time"] = night["seconds"] / figures["first"]["seconds"]
        night["share_written"] = night["written_mb"] / figures["first"]["store_mb"]
        print(name, night, file=sys.stderr, flush=True)
    status, real = tagprop.StoredCollection(store).status(), mixed.real(LENGTH)[0]
    return figures | {
        "map": status["measures"]["map"],
        "search_loss": status["search_loss"],
        "likeness": {
            "real": mixed.likeness(real),
            "mixed": mixed.likeness(mixed.draw(np.random.default_rng(1), len(real), LENGTH)[0]),
        },
    }
