"""What the benchmarks of regions, faces and films share: runs with `fast`, and rankings by every tag."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.metrics import average_precision_score

import tagprop

from .common import DATA

Truth = Mapping[str, Sequence[str]]  # Each path's tags.


def rows_of(table: str) -> list[dict[str, str]]:
    with (DATA / table).open(newline="") as file:
        return list(csv.DictReader(file))


def write_table(path: Path, rows: Iterable[tuple[str, Sequence[str], str]]) -> Path:
    with path.open("w", newline="") as file:
        csv.writer(file).writerows(
            [("path", "tags", "split"), *((name, ";".join(tags), split) for name, tags, split in rows)]
        )
    return path


def run(store: Path, client: Any, **settings: Any) -> tagprop.StoredCollection:
    given = {"descriptors": "fast", "allow_loss": True, "allow_worse": True, "early_minutes": 0} | settings
    return tagprop.run(tagprop.Settings(store=store, **given), client)


def mean_precision(stored: tagprop.StoredCollection, truth: Truth, tags: Sequence[str]) -> float:
    """The mAP in per cent over the paths of `truth`, for those of the tags that some of them have."""
    rows = stored.proposals(top="all", include_tagged=True, tags=tags).to_pylist()
    scores = {(row["path"], row["tag"]): row["score"] for row in rows}
    precisions = [
        average_precision_score(labels, [scores.get((path, tag), 0) for path in truth])
        for tag in tags
        if any(labels := [tag in truth[path] for path in truth])
    ]
    return 100 * float(np.mean(precisions))
