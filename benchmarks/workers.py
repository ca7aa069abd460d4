"""Corel's description and neighbours on two workers, beside one."""

import shutil
from pathlib import Path
from typing import Any

import tagprop

from .common import corel_settings


def measure(folder: Path) -> dict[str, Any]:
    times = []
    for workers in (1, 2):
        shutil.rmtree(folder / "scaling", ignore_errors=True)
        times.append(
            tagprop.run(corel_settings(folder / "scaling", workers=workers)).status()["last_run"]["seconds"]
        )
    return {
        stage: {"one": times[0][stage], "two": times[1][stage], "ratio": times[0][stage] / times[1][stage]}
        for stage in ("describe", "neighbours")
    }
