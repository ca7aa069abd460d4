"""A million synthetic images with one 384-dimensional embedding and 1,000 tags, through `tagprop run`."""

import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np

import tagprop

from . import synthetic
from .common import peak_memory, seconds, size_on_disk

LENGTH, WORKER_GB = 384, 4
_ROWS_A_STEP = 4096


def write_collection(folder: Path, images: int, n_tags: int) -> list[Any]:
    """The flags that name it."""
    folder.mkdir(parents=True, exist_ok=True)
    vectors, table = folder / "embedding.npy", folder / "tags.csv"
    if not table.exists():
        matrix = np.lib.format.open_memmap(vectors, "w+", np.float32, (images, LENGTH))
        random, lines = np.random.default_rng(0), ["path,tags,split"]
        for first in range(0, images, _ROWS_A_STEP):
            points = synthetic.latents(random, min(_ROWS_A_STEP, images - first))
            matrix[first : first + len(points)] = synthetic.view(random, points, 0, LENGTH)
            lines += [
                f"{row:08}.jpg,{';'.join(image_tags)},{'test' if test else ''}"
                for row, (image_tags, test) in enumerate(
                    zip(*synthetic.tags(random, points, n_tags), strict=True), first
                )
            ]
        matrix.flush()
        vectors.with_suffix(".txt").write_text("\n".join(f"{row:08}.jpg" for row in range(images)))
        table.write_text("\n".join(lines))
    return ["--descriptors", "none", "--vectors", f"{vectors}:cosine", "--tags", table]


def measure(
    folder: Path,
    images: int = 1_000_000,
    n_tags: int = 1000,
    gigabytes: float = WORKER_GB,
    variant: str = "sigma-ml",
) -> dict[str, Any]:
    folder = folder / f"synthetic-{images}-{n_tags}"
    store = folder / "store"
    shutil.rmtree(store, ignore_errors=True)
    flags = [
        *write_collection(folder, images, n_tags),
        "--store",
        store,
        "--memory",
        gigabytes,
        "--variant",
        variant,
    ]
    command = [sys.executable, "-m", "tagprop_flows.cli", "run", *map(str, flags)]
    estimate = subprocess.run([*command, "--dry-run"], check=True, capture_output=True, text=True).stdout
    started = time.perf_counter()
    with subprocess.Popen(command, stdout=sys.stderr) as process, peak_memory(process.pid) as peaks:
        if process.wait():
            raise RuntimeError("The run failed.")
    elapsed, stored = time.perf_counter() - started, tagprop.StoredCollection(store)
    status = stored.status()
    return {
        "seconds": elapsed,
        "stages": status["last_run"]["seconds"],
        "peak_gb": peaks,
        "store_gb": size_on_disk(store) / 1e9,
        "estimate": estimate,
        **{name: status[name] for name in ("training", "words", "search_loss")},
        "map": status["measures"]["map"],
        **latencies(stored),
    }


def latencies(stored: Any) -> dict[str, Any]:
    """Each question is new. The first, which opens the store, is given apart."""
    random = np.random.default_rng(1)
    vectors = synthetic.view(random, synthetic.latents(random, 21), 0, LENGTH)
    tags = [stored.vocabulary[int(rank) - 1] for rank in np.geomspace(1, len(stored.vocabulary), 42)]
    times = {
        "search_ms": [seconds(stored.search, [tag]) for tag in tags[::2]],
        "search_two_tags_ms": [
            seconds(stored.search, pair) for pair in zip(tags[::2], tags[1::2], strict=True)
        ],
        "annotate_ms": [
            seconds(stored.annotate, ["new"], 5, {"embedding": vector[None]}) for vector in vectors
        ],
    }
    return {
        name: {
            "first": 1000 * durations[0],
            "median": 1000 * np.median(durations[1:]),
            "worst": 1000 * max(durations[1:]),
        }
        for name, durations in times.items()
    }
