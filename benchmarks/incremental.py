"""A night's run on Corel beside the first: with 1 % more images, and with none. Start-up is left out."""

import shutil
from pathlib import Path
from typing import Any

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.jobs.planning.memory import usual_worker_gb

from .common import COREL, corel_settings


def measure(folder: Path) -> dict[str, Any]:
    images, store = folder / "growing", folder / "growing-store"
    for folder_to_clear in (images, store):
        shutil.rmtree(folder_to_clear, ignore_errors=True)
    paths = sorted(path.relative_to(COREL / "images") for path in (COREL / "images").rglob("*.jpeg"))
    settings, times = corel_settings(store, images=images), {}
    for name, arrivals in {
        "first": set(paths) - set(paths[::100]),
        "one_per_cent": paths[::100],
        "unchanged": [],
    }.items():
        for path in arrivals:
            (images / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(COREL / "images" / path, images / path)
        # A fresh cluster each time, as on each night.
        with connect(settings, Observer(), usual_worker_gb(settings)) as cluster:
            times[name] = tagprop.run(settings, cluster.client).status()["last_run"]["seconds"]
    totals = {name: sum(stages.values()) for name, stages in times.items()}
    return {
        "seconds": totals,
        "share": {name: total / totals["first"] for name, total in totals.items()},
        "stages": times,
    }
