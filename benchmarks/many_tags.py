"""Over 10,000 tags, drawn from 12,000, on 100,000 synthetic images, with workers of 1.5 GB."""

from pathlib import Path
from typing import Any

from . import million


def measure(folder: Path) -> dict[str, Any]:
    return million.measure(folder, 100_000, 12_000, 1.5)
