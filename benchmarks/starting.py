"""Short runs from start to exit, with no Prefect server."""

import os
import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .common import COREL

N_ROUNDS = 3


def measure(folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder := folder / "starting", ignore_errors=True)
    images = shutil.copytree(COREL / "images", folder / "images", copy_function=shutil.copyfile)
    images.chmod(0o755)

    def seconds(*arguments: Any, status: int = 0) -> float:
        command = [sys.executable, "-m", "tagprop_flows.cli", "run", *arguments, "--store", "store"]
        environment = os.environ | {"PREFECT_HOME": str(folder / "prefect")}
        started = time.perf_counter()
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return time.perf_counter() - started

    def best(status: int = 0, before: Callable[[], None] = lambda: None) -> float:
        times = []
        for _ in range(N_ROUNDS):
            before()
            times.append(seconds(status=status))
        return min(times)

    seconds(images, "--tags", COREL / "tags.csv", "--descriptors", "paper")
    figures = {"no change": best(), "one file touched": best(before=next(images.rglob("*.jp*g")).touch)}
    images.rename(folder / "away")
    return figures | {"a missing folder": best(status=2)}
