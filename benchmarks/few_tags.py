"""From no tags to all of them, beside the names alone and a regression. See docs/explanation/accuracy.md.

Flickr and Corel 5k use their recorded vectors, and a third of Open Clip Art is described. Needs `deep`.
"""

import json
import shutil
import sys
from dataclasses import dataclass, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.evaluation import measures
from tagprop.query.answers import Answers
from tagprop.sources.tables.tag_tables import read_table
from tagprop.store.artifacts.model import TagNames
from tagprop.store.files.locations import Location
from tagprop.store.manifest import text_descriptor
from tagprop.store.snapshot import Snapshot

from . import clipart, peers, recorded
from .common import DATA, all_images

NO_TAGS, FEW_IMAGES, ONE_TAG, ALL_TAGS = ROWS = ("no tags", "100 images", "one tag each", "all tags")
SEEDS = (0, 1, 2)
STRENGTHS = (0.03, 0.3, 3, 30)  # scikit-learn's C, on unit vectors.
CHECKS, LIKELY = 200, 0.8


@dataclass(frozen=True)
class Archive:
    """A collection with its full tags, and the folder for its stores."""

    folder: Path
    images: Path
    descriptors: str
    tags: dict[str, list[str]]
    test: set[str]
    absent_words: tuple[str, ...] = ()  # They are listed too.
    detail: str = "normal"

    @classmethod
    def of(cls, folder: Path, images: Path, table: Path, descriptors: str) -> "Archive":
        rows = list(read_table(Location(str(table)), tagprop.Settings()).rows)
        tags: dict[str, list[str]] = {}
        for path, of_row, *_ in sorted(rows, key=lambda row: row[0]):
            tags[path] = list(dict.fromkeys([*tags.get(path, ()), *of_row]))
        return cls(folder, images, descriptors, tags, {path for path, _, is_test, _ in rows if is_test})

    @classmethod
    def recorded(cls, folder: Path, name: str, client: Client) -> "Archive":
        client.run(import_module, recorded.__name__)
        return cls.of(folder / name, DATA / name / "images", DATA / name / "tags.csv", f"recorded:{name}")

    @property
    def words(self) -> list[str]:
        return sorted({tag for tags in self.tags.values() for tag in tags})

    def with_codes(self, client: Client) -> "Archive":
        """The same, with a meaningless code for each word."""
        numbers = np.random.default_rng(0).permutation(900)[: len(self.words)] + 100
        codes = {word: f"K-{number}" for word, number in zip(self.words, numbers, strict=True)}
        tags = {path: [codes[tag] for tag in image_tags] for path, image_tags in self.tags.items()}
        coded = replace(self, folder=self.folder / "codes", tags=tags)
        if not (coded.folder / "start").exists():
            self.run(NO_TAGS, 0, client)
            shutil.copytree(self.folder / "start", coded.folder / "start")
        return coded

    def thinned(self, row: str, seed: int) -> dict[str, list[str]]:
        random = np.random.default_rng(seed)
        training = [path for path, tags in self.tags.items() if tags and path not in self.test]
        if row == ONE_TAG:
            return {path: [str(random.choice(self.tags[path]))] for path in training}
        n_kept = {NO_TAGS: 0, FEW_IMAGES: 100, ALL_TAGS: len(training)}[row]
        return {path: self.tags[path] for path in random.permutation(training)[:n_kept].tolist()}

    def run(self, row: str, seed: int, client: Client) -> Path:
        """The store of one row. Each grows from the store without tags, so that images are described once."""
        store, table, words = self.folder / "start", self.folder / "tags.jsonl", self.folder / "words.txt"
        if row != NO_TAGS:
            start, store = self.run(NO_TAGS, 0, client), self.folder / "row"
            for folder in (store, self.folder / "row-decisions"):
                shutil.rmtree(folder, ignore_errors=True)
            shutil.copytree(start, store)
        given = self.thinned(row, seed) | {path: self.tags[path] for path in sorted(self.test)}
        lines = (
            {"path": path, "tags": tags, "split": "test" * (path in self.test)}
            for path, tags in given.items()
        )
        self.folder.mkdir(parents=True, exist_ok=True)
        table.write_text("".join(json.dumps(line) + "\n" for line in lines))
        words.write_text("".join(f"{word}\n" for word in (*self.words, *self.absent_words)))
        source = {"images": self.images, "tags": table, "vocabulary": words, "descriptors": self.descriptors}
        source["detail"] = self.detail
        # The folders of the other collections give their tags away.
        source["facts"] = self.images in (DATA / "flickr/images", DATA / "objects/images")
        tagprop.run(
            tagprop.Settings(store=store, **source, allow_loss=True, allow_worse=True, early_minutes=0),
            client,
        )
        return store

    def likely_tags(self, store: Path) -> dict[str, Any]:
        """The test images' proposals that reach the probability LIKELY, and the share that is right."""
        tables = Answers(Snapshot.published(str(store))).proposals(None, False, LIKELY)
        rows = [row for table in tables for row in table.to_pylist() if row["path"] in self.test]
        right = [row["tag"] in self.tags[row["path"]] for row in rows]
        return {"tags": len(right), "right": float(np.mean(right)) if right else None}

    def answer_checks(self, store: Path, n_checks: int = CHECKS, seed: int = 0) -> None:
        stored = tagprop.StoredCollection(store)
        if seed:  # The draw follows from the number of checks that wait.
            stored.checks(seed)
        asked = [(check["path"], check["tag"]) for check in stored.checks(n_checks)]
        stored.decide([(path, tag, "accept" if tag in self.tags[path] else "reject") for path, tag in asked])


def names_map(store: Path) -> float:
    snapshot = Snapshot.published(str(store))
    ids, position = all_images(snapshot).ids, text_descriptor(snapshot.manifest.descriptors)
    assert position is not None
    texts = snapshot[TagNames].texts.whole()[: len(snapshot.catalog.vocabulary)]
    scores = peers.names_alone(
        snapshot.descriptors().read(ids, position), texts, peers.joined_vectors(snapshot)
    )
    return _map_of(scores[_are_evaluated(snapshot)], snapshot)


def regression_figures(store: Path) -> dict[str, float]:
    """At the strength that cross-validation chooses."""
    snapshot = Snapshot.published(str(store))
    images, vectors = all_images(snapshot), peers.joined_vectors(snapshot)
    known = vectors[images.training], images.truth[images.training].toarray()
    strength = peers.cross_validate(STRENGTHS, *known)[0]
    [scores] = peers.regression(*known, vectors[_are_evaluated(snapshot)], [strength])
    return {"map": _map_of(scores, snapshot), "strength": strength}


def _are_evaluated(snapshot: Snapshot) -> Any:
    return snapshot.catalog.has(all_images(snapshot).ids, snapshot.catalog.evaluated)


def _map_of(scores: Any, snapshot: Snapshot) -> float:
    truth = all_images(snapshot).truth[_are_evaluated(snapshot)].toarray()
    return float(measures.by_tag(scores, truth)["map"].mean())


def measure_row(archive: Archive, row: str, seed: int, client: Client) -> dict[str, Any]:
    store = archive.run(row, seed, client)
    found = tagprop.StoredCollection(store).measures()
    figures = {"map": found["map"], "f1": found["f1"], "likely": archive.likely_tags(store)}
    figures |= {"names": names_map(store)} if row == NO_TAGS else {"regression": regression_figures(store)}
    if row == ONE_TAG:
        archive.answer_checks(store)
        figures["likely_after_checks"] = archive.likely_tags(store)
        figures["checks"] = tagprop.StoredCollection(store).status()["checks"]["thresholds"][1]
    return figures


def seeds_of(row: str) -> tuple[int, ...]:
    """Nothing is drawn at random in the first row or the last."""
    return SEEDS if row in (FEW_IMAGES, ONE_TAG) else SEEDS[:1]


def measure_archive(archive: Archive, client: Client) -> dict[str, list[dict[str, Any]]]:
    """Each row's figures, for each seed."""
    figures: dict[str, list[dict[str, Any]]] = {}
    coded = archive.with_codes(client)
    for row in ROWS:
        for seed in seeds_of(row):
            found = measure_row(archive, row, seed, client)
            if row != NO_TAGS and seed == SEEDS[0]:
                found["codes"] = tagprop.StoredCollection(coded.run(row, seed, client)).measures()["map"]
            figures.setdefault(row, []).append(found)
            print(archive.folder.name, row, seed, json.dumps(found), file=sys.stderr, flush=True)
    return figures


def measure(folder: Path) -> dict[str, Any]:
    stores = folder / "few-tags"
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        archives = [Archive.recorded(stores, name, cluster.client) for name in ("flickr", "corel5k")]
        archives.append(Archive.of(stores / "clipart", *clipart.prepare(folder, 3), "deep"))
        return {archive.folder.name: measure_archive(archive, cluster.client) for archive in archives}
