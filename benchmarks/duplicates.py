"""The list of duplicates among 20,000 and 200,000 vectors, and what finding them adds to a first run.

The vectors have 64 numbers, 200 are tagged, and one in a hundred is a near-copy. All runs in one process.
"""

from pathlib import Path

import numpy as np

import tagprop
from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.observer import Observer
from tagprop.scoring.duplicates import find_pairs
from tagprop.store.snapshot import Snapshot

from . import synthetic
from .common import seconds

SIZES, N_TAGGED, LENGTH = (20_000, 200_000), 200, 64


def measure_size(folder: Path, n_images: int) -> dict[str, float]:
    random, n_copies = np.random.default_rng(0), n_images // 100
    vectors = synthetic.view(random, synthetic.latents(random, n_images), 0, LENGTH)
    vectors[-n_copies:] = vectors[:n_copies] + 0.1 * random.standard_normal((n_copies, LENGTH))
    folder.mkdir(parents=True)
    np.save(folder / "vectors.npy", vectors)
    (folder / "vectors.txt").write_text("\n".join(map(str, range(n_images))))
    rows = (f"{row},tag{vectors[row, :10].argmax()}" for row in range(N_TAGGED))
    (folder / "tags.csv").write_text("\n".join(["path,tags", *rows]))
    source = {"vectors": {"file": folder / "vectors.npy", "distance": "cosine"}}
    settings = tagprop.Settings(
        descriptors="none", vectors=source, tags=folder / "tags.csv", store=folder / "store"
    )

    cluster = InProcessCluster(Observer())
    run_seconds = seconds(tagprop.run, settings, cluster)
    groups = {frozenset(group["paths"]) for group in tagprop.StoredCollection(folder / "store").duplicates()}
    planted = {frozenset([str(row), str(n_images - n_copies + row)]) for row in range(n_copies)}
    return {
        "first run s": run_seconds,
        "finding s": seconds(find_pairs, cluster.map, Snapshot.published(str(folder / "store"))),
        "query s": seconds(lambda: tagprop.StoredCollection(folder / "store").duplicates(), repeats=3),
        "copies found": len(groups & planted) / n_copies,
        "other groups": len(groups - planted),
    }


def measure(folder: Path) -> dict[int, dict[str, float]]:
    return {n_images: measure_size(folder / f"duplicates-{n_images}", n_images) for n_images in SIZES}
