"""Over 10,000 tags, drawn from 12,000, on 100,000 synthetic images, within a budget for each worker."""

from pathlib import Path
from typing import Any

from . import million

WORKER_GB = {"sigma-ml": 1.5, "sigma-kernel": 4}


def measure(folder: Path) -> dict[str, Any]:
    return {
        variant: million.measure(folder, 100_000, 12_000, gigabytes, variant)
        for variant, gigabytes in WORKER_GB.items()
    }
