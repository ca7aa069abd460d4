"""Queries on the stores that `tenfold` leaves. Each kind of query has a new process, or a new server.

These stores have no encoder. So a text is the real embedding of one of Corel's tags, cut down as the vectors
were, and the time of reading it is left out.
"""

import time
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import psutil
from sklearn.preprocessing import normalize

import tagprop

from . import mixed, tenfold
from .common import DATA, in_own_process
from .page import timed_requests

N_QUERIES, TOP = 20, 20


class Subject(NamedTuple):
    """What one query asks about."""

    tag: str
    other_tag: str
    path: str


CALLS: dict[str, Callable[[Any, Subject], Any]] = {
    "tag": lambda stored, subject: stored.search([subject.tag], TOP),
    "tag, untagged images": lambda stored, subject: stored.search([subject.tag], TOP, untagged=True),
    "two tags": lambda stored, subject: stored.search([subject.tag, subject.other_tag], TOP),
    "text": lambda stored, subject: stored.search_text(subject.tag, TOP),
    "image": lambda stored, subject: stored.similar(subject.path, TOP),
    "questions": lambda stored, subject: stored.questions(subject.tag),
}
REQUESTS = {"page": "/api/search", "queue": "/api/queue", "the page's queues": "/review"}


def measure(folder: Path, sizes: Sequence[int] = tenfold.SIZES) -> dict[Any, Any]:
    """The ratios are of the last size's medians to the first's."""
    stores = {n_images: tenfold.store_of(folder, n_images) for n_images in sizes}
    for n_images, store in stores.items():
        if not (store / "versions").exists():
            tenfold.of_size(folder, n_images)
    texts, sample = corel_texts(tenfold.LENGTH), mixed.draw(np.random.default_rng(1), 4096, tenfold.LENGTH)[0]
    vocabulary = tagprop.StoredCollection(stores[min(sizes)]).vocabulary
    subjects = draw_subjects([word for word in texts if word in vocabulary], min(sizes))
    figures: dict[Any, Any] = {n_images: {} for n_images in sizes}
    for n_images, store in stores.items():
        for name in CALLS:
            timed = in_own_process(timed_calls, store, name, subjects, texts, sample)
            figures[n_images][name] = summary(*timed)
        for name, path in REQUESTS.items():
            timed = timed_requests(store, path, [{"tag": subject.tag} for subject in subjects])
            figures[n_images][name] = summary(*timed)
    small, large = figures[sizes[0]], figures[sizes[-1]]
    return figures | {"ratios": {name: large[name]["median_ms"] / small[name]["median_ms"] for name in small}}


def corel_texts(length: int) -> dict[str, Any]:
    file = np.load(DATA / "embeddings/corel5k.npz")
    mean_of_prompts = np.mean([normalize(prompt) for prompt in file["texts"].astype(np.float32)], axis=0)
    vectors = normalize(mean_of_prompts) @ mixed.directions(length)
    return dict(zip(map(str, file["words"]), vectors, strict=True))


def draw_subjects(words: list[str], n_images: int) -> list[Subject]:
    random = np.random.default_rng(0)
    tags, other_tags = (random.choice(words, N_QUERIES, replace=False).tolist() for _ in range(2))
    paths = map(mixed.path_of, random.integers(n_images, size=N_QUERIES))
    return list(map(Subject, tags, other_tags, paths))


def timed_calls(
    store: Path, name: str, subjects: list[Subject], texts: dict[str, Any], sample: Any
) -> tuple[list[float], float]:
    """The seconds of each call, of which the first includes opening the store, and the memory in GB."""
    open_store, durations = tagprop.StoredCollection, []  # This imports it.
    started = time.perf_counter()
    stored = open_store(store)
    if name == "text":
        _stand_in_for_the_text_model(stored, texts, sample)
    for subject in subjects:
        CALLS[name](stored, subject)
        durations.append(time.perf_counter() - started)
        started = time.perf_counter()
    return durations, psutil.Process().memory_info().rss / 1e9


def _stand_in_for_the_text_model(stored: Any, texts: dict[str, Any], sample: Any) -> None:
    """No public name gives a text's vector, so this sets what the matcher would have read."""
    matcher, vectors = stored._answers.texts, np.stack(list(texts.values()))
    matcher._position, matcher._known, matcher._references = 0, (texts, vectors.mean(axis=0)), vectors
    if hasattr(type(matcher), "_sample"):  # An earlier release.
        matcher._sample = sample
    else:
        matcher.sample = import_module("tagprop.model.blending.names").Embeddings(sample, sample)
        matcher.scene_weight, snapshot = 1, matcher.snapshot

        def read_sample(which: str) -> Any:  # Only a store with regions needs it.
            return snapshot.descriptors().read(snapshot.catalog.sample("true", len(sample)), which)

        regions_of = import_module("tagprop.scoring.pictures").regions_of
        matcher.sample_regions = regions_of(snapshot.manifest, read_sample)


def summary(durations: list[float], gigabytes: float) -> dict[str, float]:
    first, *rest = (1000 * duration for duration in durations)
    return {"first_ms": first, "median_ms": float(np.median(rest)), "worst_ms": max(rest), "gb": gigabytes}
