"""Short runs from start to exit, beside release 0.1.0's, with no Prefect server. Needs a full clone."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from .common import COREL

RELEASE, N_ROUNDS = "04c151d", 3


def installed_release(folder: Path) -> Path:
    archive, packages = folder / "source.tar", folder / "packages"
    git = ["git", "-C", Path(__file__).parents[1], "archive", "--prefix", "source/", "--output", archive]
    subprocess.run([*git, RELEASE], check=True)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", packages, archive]
    subprocess.run(pip, check=True)
    return packages


def measure(folder: Path) -> dict[str, Any]:
    shutil.rmtree(folder := folder / "starting", ignore_errors=True)
    images = shutil.copytree(COREL / "images", folder / "images", copy_function=shutil.copyfile)
    images.chmod(0o755)
    codes = {"release": {"PYTHONPATH": str(installed_release(folder))}, "today": {}}

    def seconds(code: str, *arguments: Any, status: int = 0) -> float:
        command = [sys.executable, "-m", "tagprop_flows.cli", "run", *arguments, "--store", code]
        environment = os.environ | {"PREFECT_HOME": str(folder / "prefect")} | codes[code]
        started = time.perf_counter()
        result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        return time.perf_counter() - started

    def best(status: int = 0, before: Any = lambda: None) -> dict[str, float]:
        rounds = [
            (before(), {code: seconds(code, status=status) for code in codes})[1] for _ in range(N_ROUNDS)
        ]
        found = {code: min(times[code] for times in rounds) for code in codes}
        return found | {"ratio": found["release"] / found["today"]}

    seconds("release", images, "--tags", COREL / "tags.csv")
    shutil.copytree(folder / "release", folder / "today")
    seconds("today")
    figures = {"no change": best(), "one file touched": best(before=next(images.rglob("*.jp*g")).touch)}
    images.rename(folder / "away")
    return figures | {"a missing folder": best(status=2)}
