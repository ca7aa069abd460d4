"""Queries on the stores that `tenfold` leaves, and how well a text's matches are found in that of `nights`.

These stores have no encoder. So a text is the real embedding of one of Corel's tags, cut down as the vectors
were, and the time of reading it is left out.
"""

import gc
import time
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, get_args

import numpy as np
import psutil

import tagprop
from tagprop.catalog.image_sets import ImageSet
from tagprop.model.names import Seen, unit
from tagprop.query.review.queues import Queue
from tagprop.query.search.criteria import Criteria
from tagprop.scoring.similarity.texts import TextMatcher
from tagprop.store import cache
from tagprop.store.snapshot import Snapshot

from . import mixed, nights, tenfold
from .common import DATA, in_own_process

N_QUERIES, TOP = 20, 20


class _TextsOfCorel(TextMatcher):
    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._position, self._length = 0, snapshot.manifest.descriptors[0].length

    @cached_property
    def _known(self) -> tuple[dict[str, Any], Any]:
        file = np.load(DATA / "embeddings/corel5k.npz")
        vectors = unit(unit(file["texts"]).mean(axis=0)) @ mixed.directions(self._length)
        return dict(zip(map(str, file["words"]), vectors, strict=True)), vectors.mean(axis=0)

    @cached_property
    def sample(self) -> Seen:
        vectors = unit(mixed.draw(np.random.default_rng(1), 4096, self._length)[0])
        return Seen(vectors, vectors)


def measure(folder: Path) -> dict[str, Any]:
    for n_images in tenfold.SIZES:
        if not (tenfold.store_of(folder, n_images) / "versions").exists():
            tenfold.of_size(folder, n_images)
    stores = [tenfold.store_of(folder, size) for size in tenfold.SIZES]
    small, large = (in_own_process(of_store, store, stand_ins_for(store)) for store in stores)
    ratios = {name: large["ms"][name]["median"] / small["ms"][name]["median"] for name in small["ms"]}
    figures = {"small": small, "large": large, "ratios": ratios}
    if (store := folder / f"mixed-{nights.SIZES[-1]}-{nights.LENGTH}" / "store").exists():
        figures["text_recall"] = text_recall(store)
    return figures


def stand_ins_for(store: Path) -> dict[str, Any]:
    """Made outside the process that is measured, as that takes more memory than the queries do."""
    texts = _TextsOfCorel(Snapshot.published(str(store)))
    return {"_known": texts._known, "sample": texts.sample}


def of_store(store: Path, stand_ins: dict[str, Any]) -> dict[str, Any]:
    """Each kind of query begins on a freshly opened store, so that its first includes the opening."""
    random, words = (
        np.random.default_rng(0),
        list(map(str, np.load(DATA / "embeddings/corel5k.npz")["words"])),
    )
    tags, others = (random.choice(words, N_QUERIES, replace=False).tolist() for _ in range(2))
    paths = [mixed.path_of(row) for row in random.integers(min(tenfold.SIZES), size=N_QUERIES)]
    queries: dict[str, Callable[[Any, int], Any]] = {
        "tag": lambda stored, n: stored.search([tags[n]], TOP),
        "tag, untagged images": lambda stored, n: stored.search([tags[n]], TOP, untagged=True),
        "two tags": lambda stored, n: stored.search([tags[n], others[n]], TOP),
        "text": lambda stored, n: stored.search_text(tags[n], TOP),
        "image": lambda stored, n: stored.similar(paths[n], TOP),
        "page": lambda stored, n: stored._answers.hits([tags[n]], Criteria(), slice(0, TOP), "likely"),
        "queue": lambda stored, n: stored._answers.queues(tags[n], ["proposals"]),
        "the page's queues": lambda stored, n: stored._answers.queues(tags[n], get_args(Queue)),
        "questions": lambda stored, n: stored.questions(tags[n]),
    }
    milliseconds, gigabytes = {}, {}
    for name, query in queries.items():
        stored = None
        cache.clear()
        gc.collect()
        times, started = [], time.perf_counter()
        stored = tagprop.StoredCollection(store)
        stored._answers.texts = _TextsOfCorel(stored._answers.snapshot)
        vars(stored._answers.texts).update(stand_ins)
        for number in range(N_QUERIES):
            query(stored, number)
            times.append(1000 * (time.perf_counter() - started))
            started = time.perf_counter()
        milliseconds[name] = {"first": times[0], "median": np.median(times[1:]), "worst": max(times[1:])}
        gigabytes[name] = psutil.Process().memory_info().rss / 1e9
    return {"ms": milliseconds, "gb": gigabytes}


def text_recall(store: Path) -> float:
    """The share of each text's best images that are among those which the index chooses."""
    texts = _TextsOfCorel(Snapshot.published(str(store)))
    matches = [texts.match(word) for word in list(texts._known[0])[::10]]
    everything = ImageSet(texts.snapshot.catalog)
    cosines = texts.cosines(np.stack([match.direction for match in matches], axis=1), everything.ids())
    best = everything.ids()[np.argpartition(-cosines, TOP, axis=0)[:TOP].T]
    return np.mean(
        [np.isin(ids, match.candidates(everything)) for ids, match in zip(best, matches, strict=True)]
    )
