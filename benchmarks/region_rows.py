"""The mAP with regions and without, from no tags to all. See docs/explanation/inside.md. Needs `fast`."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer

from .described import described_with_fast
from .few_tags import NO_TAGS, ROWS, Archive, seeds_of

COLLECTIONS = ("flickr", "clipart", "garments", "corel5k")


def _mean_precision(archive: Archive, row: str, client: Any) -> float:
    stores = (tagprop.StoredCollection(archive.run(row, seed, client)) for seed in seeds_of(row))
    return 100 * fmean(stored.measures()["map"] for stored in stores)


def measure(folder: Path) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        archives = described_with_fast(folder)
        for name in COLLECTIONS:
            normal, low = archives[name], replace(archives[name], folder=folder / "low" / name, detail="low")
            start = normal.run(NO_TAGS, 0, cluster.client)
            if not low.folder.exists():
                shutil.copytree(start, low.folder / start.name)
            for row in ROWS:
                figures[f"{name}, {row}"] = found = {
                    one.detail: _mean_precision(one, row, cluster.client) for one in (low, normal)
                }
                print(name, row, found, file=sys.stderr, flush=True)
    return figures
