"""When teaching says to stop, and what further answers would still have gained. Needs `fast`.

Each tag is taught from the truth for a fixed number of rounds. Only the training images are counted, as
those are the ones that an owner is asked about.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from distributed import Client

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.heads.probabilities import LIKELY
from tagprop.query.answers import Answers
from tagprop.query.deciding import Choice
from tagprop.store.snapshot import Snapshot

from .described import described_with_fast
from .few_tags import Archive
from .teaching import A_ROUND, fresh_store

ROUNDS, EXAMPLES = 16, 2
# Tags by the number of training images that have them.
GROUPS = {"absent": range(1), "1 to 10": range(1, 11), "11 to 50": range(11, 51), "more": range(51, 10**6)}


class Taught(NamedTuple):
    n_photos: int
    stop: int | None  # The rounds that were answered when it first said to stop.
    f1: list[float]  # After each round, of the images that are accepted or probably have the tag.


def teach(answers: Answers, tag: str, truth: np.ndarray, examples: list[int]) -> Taught:
    is_counted, stop, f1 = ~answers.catalog.test, None, []
    n_photos, asked = int(np.count_nonzero(truth & is_counted)), examples
    n_accepted = 0
    for n_rounds in range(ROUNDS + 1):
        answers.deciding.decide([Choice(row, "accept" if truth[row] else "reject", tag) for row in asked])
        n_accepted += int(truth[asked].sum())
        found = answers.teaching(tag, A_ROUND)
        likely = likely_rows(answers, tag) if n_rounds or examples else np.empty(0, int)
        n_right, n_given = n_accepted + truth[likely].sum(), n_accepted + len(likely)
        f1.append(float(2 * n_right / max(n_given + n_photos, 1)))
        if stop is None and found["progress"]["settled"]:
            stop = n_rounds
        asked = [answers.pictures.row_of(question["image"]) for question in found["questions"]]
    return Taught(n_photos, stop, f1)


def likely_rows(answers: Answers, tag: str) -> np.ndarray:
    [(rows, probabilities)] = answers.queues(tag, ["proposals"])
    return rows[(probabilities >= LIKELY) & ~answers.catalog.test[rows]]


def summary(tags: list[Taught]) -> dict[str, Any]:
    stopped = [(tag.stop, tag.f1[tag.stop], tag.f1[-1]) for tag in tags if tag.stop is not None]
    if not stopped:
        return {"tags": len(tags), "stopped": 0}
    rounds, at_the_stop, at_the_end = np.array(stopped).T
    return {
        "tags": len(tags),
        "stopped": len(stopped),
        "median_rounds": np.median(rounds),
        "f1_at_the_stop": at_the_stop.mean(),
        "f1_at_the_end": at_the_end.mean(),
    }


def measure_start(archive: Archive, store: Path, n_examples: int) -> dict[str, Any]:
    """With examples, the tags get meaningless names."""
    answers, random, taught = Answers(Snapshot.published(str(store))), np.random.default_rng(0), []
    paths = answers.catalog.row_paths.to_pylist()
    for number, word in enumerate([*archive.words, *archive.absent_words]):
        truth = np.array([word in archive.tags[path] for path in paths])
        examples = random.permutation(np.flatnonzero(truth & ~answers.catalog.test))[:n_examples].tolist()
        if len(examples) == n_examples:
            taught.append(teach(answers, f"K-{100 + number}" if n_examples else word, truth, examples))
    groups = {name: [tag for tag in taught if tag.n_photos in sizes] for name, sizes in GROUPS.items()}
    return {name: summary(tags) for name, tags in groups.items() if tags}


def measure_archive(archive: Archive, client: Client) -> dict[str, Any]:
    return {
        start: measure_start(archive, fresh_store(archive, client), n_examples)
        for start, n_examples in {"from_the_name": 0, "from_examples": EXAMPLES}.items()
    }


def measure(folder: Path) -> dict[str, Any]:
    archives = described_with_fast(folder)
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        return {name: measure_archive(archives[name], cluster.client) for name in ("objects", "flickr")}
