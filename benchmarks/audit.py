"""The audit on spoilt tags: Corel 5k with the recorded vectors of `deep`. Needs the `deep` extra."""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.store.snapshot import Snapshot

from .few_tags import ALL_TAGS, Archive

SPOILT_SHARE = 0.05


def measure(folder: Path) -> dict[str, Any]:
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        store = Archive.recorded(folder / "few-tags", "corel5k", cluster.client).run(
            ALL_TAGS, 0, cluster.client
        )
        return audit(store, folder, cluster.client)


def audit(store: Path, folder: Path, client: Any) -> dict[str, Any]:
    """Remove 5 % of the training tags, and add as many false ones, drawn by the words' frequencies."""
    catalog, random = Snapshot.published(str(store)).catalog, np.random.default_rng(0)
    truth, paths = catalog.truth.toarray(), catalog.row_paths.to_pylist()
    present = np.argwhere(truth & catalog.training[:, None])
    n_spoilt = int(SPOILT_SHARE * len(present))
    false = np.unique(np.stack([random.choice(column, 2 * n_spoilt) for column in present.T], axis=1), axis=0)
    spoilt = {
        "missing": random.permutation(present)[:n_spoilt],
        "wrong": random.permutation(false[~truth[tuple(false.T)]])[:n_spoilt],
    }
    for pairs in spoilt.values():
        truth[tuple(pairs.T)] ^= True
    rows = [
        {
            "path": path,
            "tags": [catalog.vocabulary[tag_id] for tag_id in np.flatnonzero(image_truth)],
            "split": "test" if test else "train",
        }
        for path, image_truth, test in zip(paths, truth, catalog.test, strict=True)
    ]
    (folder / "spoilt.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(folder / "spoilt", ignore_errors=True)
    shutil.copytree(store, folder / "spoilt")
    lists = tagprop.run(
        tagprop.Settings(store=folder / "spoilt", tags=folder / "spoilt.jsonl", allow_worse=True), client
    ).audit(n_spoilt)
    figures: dict[str, Any] = {"spoilt_of_each": n_spoilt}
    for kind, pairs in spoilt.items():
        planted = {(paths[row], catalog.vocabulary[tag_id]) for row, tag_id in pairs}
        hits = np.cumsum([(entry["path"], entry["tag"]) in planted for entry in lists[kind]])
        figures[kind] = {f"in_top_{top}": int(hits[top - 1]) for top in (100, n_spoilt)}
    return figures
