"""Teaching each of Flickr's tags, twelve answers at a time, beside random and likeliest-first questions.

The answers come from the truth, and the mAP is that of `search` on the test images. Needs `deep`.
"""

import json
import shutil
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from sklearn.metrics import average_precision_score

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer

from .few_tags import LIKELY, NO_TAGS, Archive

A_ROUND, ROUNDS, EXAMPLES = 12, 8, 5

# From the collection, a tag and the training images that are left, in a random order.
Asking = Callable[[Any, str, list[str]], list[str]]


def least_certain(stored: Any, tag: str, _: list[str]) -> list[str]:
    return [question["path"] for question in stored.questions(tag, A_ROUND)]


def likeliest(stored: Any, tag: str, unasked: list[str]) -> list[str]:
    left = set(unasked)
    return [hit["path"] for hit in stored.search([tag], len(stored.paths)) if hit["path"] in left][:A_ROUND]


def at_random(stored: Any, tag: str, unasked: list[str]) -> list[str]:
    return unasked[:A_ROUND]


def fresh_store(archive: Archive, client: Client) -> Path:
    """It has the list of words, and no tagged image."""
    start, store = archive.run(NO_TAGS, 0, client), archive.folder / "taught"
    for folder in (store, archive.folder / "taught-decisions"):
        shutil.rmtree(folder, ignore_errors=True)
    return shutil.copytree(start, store)


def teach(archive: Archive, store: Path, ask: Asking, n_examples: int, seed: int = 0) -> None:
    stored, random = tagprop.StoredCollection(store), np.random.default_rng(seed)
    for tag in archive.words:
        unasked = random.permutation([path for path in archive.tags if path not in archive.test]).tolist()
        asked = [path for path in unasked if tag in archive.tags[path]][:n_examples]
        for number in range(ROUNDS + 1):
            stored.decide(
                [(path, tag, "accept" if tag in archive.tags[path] else "reject") for path in asked]
            )
            unasked = [path for path in unasked if path not in asked]
            asked = ask(stored, tag, unasked) if number < ROUNDS else []


def searched_map(archive: Archive, store: Path) -> float:
    stored, precisions = tagprop.StoredCollection(store), []
    for tag in archive.words:
        hits = [hit["path"] for hit in stored.search([tag], len(stored.paths)) if hit["path"] in archive.test]
        precisions.append(
            average_precision_score([tag in archive.tags[path] for path in hits], -np.arange(len(hits)))
        )
    return float(np.mean(precisions))


def measure_start(archive: Archive, n_examples: int, client: Client) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for ask in (at_random, likeliest, least_certain):
        teach(archive, store := fresh_store(archive, client), ask, n_examples)
        figures[ask.__name__] = searched_map(archive, store)
    figures[f"at_{LIKELY}"] = archive.likely_tags(store)
    stored = tagprop.run(tagprop.Settings(store=store, allow_worse=True), client)
    figures |= {"after_a_run": searched_map(archive, store), "the_runs_own_model": stored.measures()["map"]}
    print(json.dumps(figures), file=sys.stderr, flush=True)
    return figures


def measure(folder: Path) -> dict[str, Any]:
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        archive = Archive.recorded(folder / "few-tags", "flickr", cluster.client)
        return {
            "from_the_name": measure_start(archive, 0, cluster.client),
            "from_examples": measure_start(archive.with_codes(cluster.client), EXAMPLES, cluster.client),
        }
