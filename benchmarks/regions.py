"""What regions give on Objects, and what they cost. See docs/explanation/inside.md. Needs `fast`."""

from collections import Counter, defaultdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.features.describing import describe_files
from tagprop.features.extractors import extractors
from tagprop.scoring.similarity.texts import TextMatcher
from tagprop.store.manifest import CROPS, REGIONS
from tagprop.store.snapshot import Snapshot

from .common import DATA, all_images, best_ms, size_on_disk
from .inside import Truth, mean_precision, rows_of, run, write_table

IMAGES = DATA / "objects/images"
MIN_PHOTOS, N_TIMED = 5, 32


def objects() -> tuple[dict[str, list[str]], set[str], list[str]]:
    """Each photo's tags, the training photos, and the tags that are measured. Every photo shows a person."""
    rows = rows_of("objects/tags.csv")
    truth = {row["path"]: row["tags"].split(";") for row in rows}
    counts = Counter(tag for tags in truth.values() for tag in tags)
    measured = sorted(tag for tag, count in counts.items() if count >= MIN_PHOTOS and tag != "person")
    return truth, {row["path"] for row in rows if row["split"] == "train"}, measured


def centres_on_things(stored: tagprop.StoredCollection, truth: Truth, tags: list[str]) -> float:
    """The per cent of the true tags whose box has its centre in one of the annotators' boxes."""
    boxes, hits = defaultdict(list), []
    for row in rows_of("objects/boxes.csv"):
        boxes[row["path"], row["tag"]].append([float(row[side]) for side in ("x0", "y0", "x1", "y1")])
    for path, its_tags in truth.items():
        for tag in set(its_tags).intersection(tags):
            centre = np.reshape(stored.explain(path, tag)["box"], (2, 2)).mean(axis=0)
            corners = np.array(boxes[path, tag])
            hits.append(((corners[:, :2] <= centre) & (centre <= corners[:, 2:])).all(axis=1).any())
    return 100 * float(np.mean(hits))


def costs(snapshot: Snapshot) -> dict[str, Any]:
    """The time to describe and to compare with a text, over the same without regions, and the bytes."""
    manifest, ids = snapshot.manifest, all_images(snapshot).ids
    paths = snapshot.catalog.first_paths(ids[:N_TIMED])
    versions = {"with": snapshot, "without": snapshot.changed(items=[])}
    direction = TextMatcher(snapshot).match("a red kite").direction

    def describe(version: Snapshot) -> None:
        describe_files(
            extractors(version.manifest, {}, {}), paths, lambda row: (IMAGES / paths[row]).read_bytes()
        )

    with threadpool_limits(1):
        describing = best_ms(
            {name: partial(describe, version) for name, version in versions.items()}, N_TIMED
        )
        comparing = best_ms(
            {
                name: partial(TextMatcher(version).stored_cosines, direction, ids)
                for name, version in versions.items()
            },
            len(ids),
        )
    names = [
        segment.artifact_name(key)
        for segment in manifest.segments
        for key in manifest.item_hashes(REGIONS, CROPS)
    ]
    return {
        "describing": describing["with"] / describing["without"],
        "comparing_with_a_text": comparing["with"] / comparing["without"],
        "bytes": sum(size_on_disk(Path(snapshot.store.artifact(name).location.url)) for name in names)
        / len(ids),
    }


def measure(folder: Path) -> dict[str, Any]:
    (folder := folder / "regions").mkdir(exist_ok=True)
    truth, training, measured = objects()
    of_tests = {path: tags for path, tags in truth.items() if path not in training}
    (words := folder / "words.txt").write_text("\n".join(sorted(set().union(*truth.values()))))
    table = write_table(folder / "tags.csv", ((path, truth[path], "train") for path in sorted(training)))
    figures = {}
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        for detail in ("normal", "high", "low"):  # In this order, each kind of item is computed once.
            run_with = partial(
                run, folder / "store", cluster.client, images=IMAGES, vocabulary=words, detail=detail
            )
            stored = run_with(tags=None)
            figures[detail] = found = {"names": mean_precision(stored, truth, measured)}
            if detail != "low":
                found["centres"] = centres_on_things(stored, truth, measured)
                found |= costs(Snapshot.published(str(folder / "store")))
            found["with_tags"] = mean_precision(run_with(tags=table), of_tests, measured)
    return figures
