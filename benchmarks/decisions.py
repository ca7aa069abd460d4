"""The processor time of one `tagprop accept`, start included, after few decisions and after many.

All options have their defaults, so each command also writes the table of current proposals. The decisions are
first new to the store, and then a run has learnt from them. They are put into the log directly, so the first
command finds no checkpoint, as after an import: its time is given apart.
"""

import os
import subprocess
import sys
import uuid
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.observer import Observer
from tagprop.sources.files import sha256_of
from tagprop.store.files.locations import Location

N_IMAGES, N_TAGS, LENGTH = 5000, 50, 16
N_DECISIONS = (10_000, 100_000)
_DECISIONS_PER_STEP, _REPEATS = 250, 3


def measure(folder: Path) -> dict[str, Any]:
    random = np.random.default_rng(0)
    settings, store = _small_collection(folder / "decisions", random), folder / "decisions" / "store"
    tagprop.run(settings, InProcessCluster(Observer()))
    log = DecisionLog(Location(str(store)), None)
    seconds: dict[str, dict[int, float]] = {"first": {}, "unlearnt": {}, "learnt": {}}
    images = (image for image in range(N_IMAGES) if image % 5)
    for n_decisions in N_DECISIONS:
        while len(log.read()) < n_decisions:
            log.record([_random_decision(random) for _ in range(_DECISIONS_PER_STEP)], uuid.uuid4().hex)
        seconds["first"][n_decisions] = _seconds_to_accept(store, next(images))
        for case in ("unlearnt", "learnt"):
            if case == "learnt":
                tagprop.run(settings, InProcessCluster(Observer()))
            seconds[case][n_decisions] = min(_seconds_to_accept(store, next(images)) for _ in range(_REPEATS))
    ratios = {case: times[N_DECISIONS[-1]] / times[N_DECISIONS[0]] for case, times in seconds.items()}
    return {"seconds": seconds, "ratios": ratios, "ratio": max(ratios["unlearnt"], ratios["learnt"])}


def _random_decision(random: np.random.Generator) -> dict[str, Any]:
    image = random.integers(N_IMAGES)
    return {
        "action": "accept" if random.random() < 0.5 else "reject",
        "content": sha256_of(f"{image}.jpg".encode()),
        "path": f"{image}.jpg",
        "tag": f"tag {random.integers(N_TAGS)}",
        "untagged": bool(image % 5),
    }


def _small_collection(folder: Path, random: np.random.Generator) -> tagprop.Settings:
    """Each tag is a cluster of vectors, and a fifth of the images are tagged."""
    folder.mkdir(parents=True)
    tags = random.integers(N_TAGS, size=N_IMAGES)
    np.save(
        folder / "v.npy", random.normal(size=(N_TAGS, LENGTH))[tags] + random.normal(size=(N_IMAGES, LENGTH))
    )
    (folder / "v.txt").write_text("\n".join(f"{image}.jpg" for image in range(N_IMAGES)))
    rows = [f"{image}.jpg,tag {tags[image]}" for image in range(0, N_IMAGES, 5)]
    (folder / "tags.csv").write_text("\n".join(["path,tags", *rows]))
    return tagprop.Settings(
        store=folder / "store",
        tags=folder / "tags.csv",
        descriptors="none",
        vectors={"v": {"file": folder / "v.npy", "distance": "l2"}},
        neighbours=20,
        allow_worse=True,  # Random decisions make the model worse.
    )


def _seconds_to_accept(store: Path, image: int) -> float:
    command = [sys.executable, "-m", "tagprop_flows.cli", "accept", "tag 0", f"{image}.jpg", "--store", store]
    before = os.times()
    subprocess.run(command, check=True, capture_output=True)
    after = os.times()
    return after.children_user + after.children_system - before.children_user - before.children_system
