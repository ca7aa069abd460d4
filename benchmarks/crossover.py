"""Exact beside approximate search, at the size where `auto` changes over. The images are synthetic."""

from pathlib import Path
from typing import Any

from tagprop.jobs.planning.search import APPROXIMATE_FROM

from . import growth, synthetic


def measure(folder: Path) -> dict[str, Any]:
    images = int(APPROXIMATE_FROM / synthetic.TAGGED_SHARE)
    return {
        search: growth.run_on(folder / "crossover", images, search)["stages"]["neighbours"]
        for search in ("approximate", "exact")
    }
