"""Short runs on Corel 5k from start to exit, with no Prefect server: their seconds, and their CPU seconds."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .common import COREL, DATA

N_ROUNDS = 3


def measure(folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder := folder / "starting", ignore_errors=True)
    images = shutil.copytree(COREL / "images", folder / "images", copy_function=shutil.copyfile)
    images.chmod(0o755)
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

    timed_run(images, "--tags", COREL / "tags.csv", "--descriptors", "paper")
    figures = {"no change": best(), "one new photo": best(before=add_a_photo)}
    images.rename(folder / "away")
    return figures | {"a missing folder": best(status=2)}


def _cpu_seconds_of_children() -> float:
    times = os.times()
    return times.children_user + times.children_system
