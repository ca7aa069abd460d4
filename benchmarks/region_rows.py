"""The mAP with regions and without, from no tags to all. See docs/explanation/inside.md. Needs `fast`."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import Any

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer

from .described import described_with_fast
from .few_tags import NO_TAGS, ROWS

COLLECTIONS = ("flickr", "clipart", "garments", "corel5k")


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
                    one.detail: tagprop.StoredCollection(one.run(row, 0, cluster.client)).measures()["map"]
                    for one in (low, normal)
                }
                print(name, row, found, file=sys.stderr, flush=True)
    return figures
