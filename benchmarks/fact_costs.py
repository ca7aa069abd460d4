"""What the facts add to a first run, and how that grows. See docs/performance.md. Needs `fast`.

The large collections are synthetic: mixed vectors with the dates, positions and cameras of invented trips.
"""

import csv
import shutil
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tagprop.features.facts.gazetteer import gazetteer
from tagprop.neighbours.facts import PointIndex, on_the_globe
from tagprop.scoring.heads.blend_facts import MAX_REFERENCES

from . import mixed, nights, runs
from .common import DATA

SIZES, LENGTH, IMAGES_A_TRIP, N_AREAS = (20_000, 200_000), 16, 200, 50


def measure(folder: Path, sizes: Sequence[int] = SIZES) -> dict[Any, Any]:
    gazetteer()  # Like the encoder, it is made once for each machine.
    archive = [DATA / "archive/images", "--tags", DATA / "archive/tags.csv", "--descriptors", "fast"]
    figures: dict[Any, Any] = {
        flag: _first_run([*archive, flag], folder / "facts-archive") for flag in ("--no-facts", "--facts")
    }
    for n_images in sizes:
        flags = [*_write_trips(folder / f"trips-{n_images}", n_images), *nights.FLAGS]
        figures[n_images] = _first_run(flags, folder / "facts-trips") | {
            "search": _search_seconds(5 * n_images)
        }
    small, large = figures[sizes[0]], figures[sizes[-1]]
    return figures | {"ratios": {name: large[name] / small[name] for name in ("seconds", "search")}}


def _first_run(flags: list[Any], store: Path) -> dict[str, Any]:
    shutil.rmtree(store, ignore_errors=True)
    found = runs.measured_run(flags, store)
    return {name: found[name] for name in ("seconds", "wall_seconds", "stages", "peak_gb")}


def _trips(n_images: int) -> tuple[Any, Any, Any]:
    """Each image's area, its time, and its latitude and longitude. A trip goes to one area, for a week."""
    random, trips = np.random.default_rng(0), np.arange(n_images) // IMAGES_A_TRIP
    areas = random.integers(N_AREAS, size=trips[-1] + 1)[trips]
    seconds = random.integers(10**9, size=trips[-1] + 1)[trips] + random.integers(7 * 86_400, size=n_images)
    positions = random.uniform((36, -9), (60, 30), (N_AREAS, 2))[areas] + random.normal(
        0, 0.05, (n_images, 2)
    )
    return areas, np.datetime64("1995-02-01T00:00:00") + seconds, positions


def _write_trips(folder: Path, n_images: int) -> list[Any]:
    """Half of the photos have a position. A tagged one also has its area as a tag."""
    collection = mixed.Collection(folder, LENGTH)
    collection.add(n_images)
    collection.save()
    with (folder / "tags.csv").open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["path", "tags", "taken", "camera", "latitude", "longitude"])
        for row, (tags, area, taken, position) in enumerate(
            zip(collection.tags, *_trips(n_images), strict=True)
        ):
            facts = taken, f"camera {area % 7}", *(position if row % 2 else ())
            writer.writerow([mixed.path_of(row), tags and f"{tags};area {area}", *facts])
    return collection.flags


def _search_seconds(n_images: int) -> float:
    """Every image's neighbours in time and in place among half of the images, up to a run's limit."""
    _, times, positions = _trips(n_images)
    started = time.process_time()
    for points in (times.astype(float)[:, None], on_the_globe(*positions.T)):
        index = PointIndex(np.random.default_rng(0).permutation(points[::2])[:MAX_REFERENCES])
        for batch in np.array_split(points, n_images // 1024):
            index.nearest(batch)
    return time.process_time() - started
