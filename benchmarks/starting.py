"""Short runs on Corel 5k from start to exit, with no Prefect server: their seconds, and their CPU seconds."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from .common import COREL, DATA

N_ROUNDS, SIZES = 3, (5000,)


def measure(folder: Path, sizes: Sequence[int] = SIZES) -> dict[int, Any]:
    return {n_images: of_size(folder / "starting", n_images) for n_images in sizes}


def copy_corel(images: Path, table: Path, n_images: int) -> None:
    """Copy up to so many of Corel's images, evenly spread, and their lines of the table."""
    header, *lines = (COREL / "tags.csv").read_text().splitlines()
    lines = lines[:: max(1, len(lines) // n_images)][:n_images]
    for line in lines:
        path = line.partition(",")[0]
        (images / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(COREL / "images" / path, images / path)
    table.write_text("\n".join([header, *lines]))


def of_size(folder: Path, n_images: int) -> dict[str, Any]:
    shutil.rmtree(folder, ignore_errors=True)
    images, table = folder / "images", folder / "tags.csv"
    copy_corel(images, table, n_images)
    new_photos = iter(sorted((DATA / "flickr/images").iterdir()))

    def add_a_photo() -> None:
        photo = next(new_photos)
        shutil.copyfile(photo, images / photo.name)

    def timed_run(*arguments: Any, status: int = 0) -> dict[str, float]:
        command = [sys.executable, "-m", "tagprop_flows.cli", "run", *arguments, "--store", "store"]
        environment = os.environ | {"PREFECT_HOME": str(folder / "prefect")}
        started, cpu_before = time.perf_counter(), _cpu_seconds_of_children()
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return {"seconds": time.perf_counter() - started, "cpu": _cpu_seconds_of_children() - cpu_before}

    def best(status: int = 0, before: Callable[[], None] = lambda: None) -> dict[str, float]:
        times = []
        for _ in range(N_ROUNDS):
            before()
            times.append(timed_run(status=status))
        return min(times, key=lambda taken: taken["seconds"])

    timed_run(images, "--tags", table, "--descriptors", "paper")
    figures = {"no change": best(), "one new photo": best(before=add_a_photo)}
    images.rename(folder / "away")
    return figures | {"a missing folder": best(status=2)}


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
