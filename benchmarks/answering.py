"""In the synthetic million: a round of teaching beside a search, and the first search or queue after a
decision, with 100,000 decisions beside none."""

import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

import tagprop
from tagprop.catalog.image_sets import ImageSet, is_among
from tagprop.query.answers import Answers
from tagprop.query.review.deciding import Choice
from tagprop.query.search.criteria import Criteria
from tagprop.store.snapshot import Snapshot

from . import million
from .common import seconds

N_DECISIONS, A_FILE, REPEATS = 100_000, 250, 15


def opened(store: Path) -> Answers:
    """With an empty log."""
    snapshot = Snapshot.published(str(store))
    shutil.rmtree(store.with_name("store-decisions"), ignore_errors=True)
    snapshot.store.log_mark.remove()
    return Answers(snapshot)


def round_of_teaching(answers: Answers) -> dict[str, Any]:
    """A tag of the truth is taught under a new name, from five examples."""
    catalog, tag_id = answers.catalog, int(np.argsort(-answers.catalog.training_counts)[20])
    having = catalog.select(f"SELECT id FROM labels WHERE truth AND tag_id = {tag_id}")
    ids = catalog.sample_of(having[~catalog.at(having).test], 5).tolist()

    def one_round() -> None:
        answers.deciding.decide(
            [Choice(image, "accept" if image in having else "reject", "new") for image in ids]
        )
        asked = answers.teaching("new", 12, 12)["questions"]
        ids[:] = catalog.ids_of([question["image"] for question in asked]).values()

    rounds = [seconds(one_round) for _ in range(9)]
    tags = catalog.vocabulary[:: len(catalog.vocabulary) // 20]
    search = float(np.median([seconds(answers.find, [tag], Criteria(), 20) for tag in tags]))
    finds = catalog.ids_of([find["image"] for find in answers.teaching("new", 1, 100)["finds"]])
    return {
        "first_round_ms": 1000 * rounds[0],
        "round_ms": 1000 * np.median(rounds[1:]),
        "search_ms": 1000 * search,
        "ratio": np.median(rounds[1:]) / search,
        "right_of_100_finds": int(is_among(np.array(list(finds.values())), having).sum()),
        "frequency": len(having) / catalog.n_images,
    }


def after_a_decision(answers: Answers, n_decisions: int) -> dict[str, float]:
    """Decisions fall on the tags as often as those are used, and lie in files of the page's size."""
    catalog, random = answers.catalog, np.random.default_rng(0)
    shares = catalog.training_counts / catalog.training_counts.sum()
    all_ids = ImageSet(catalog).ids()

    def decide(count: int) -> None:
        ids, tags = (
            random.choice(all_ids, count),
            random.choice(catalog.vocabulary, count, p=shares),
        )
        actions = random.choice(["accept", "reject"], count)
        answers.deciding.decide(list(map(Choice, ids.tolist(), actions.tolist(), tags.tolist())))

    for _ in range(n_decisions // A_FILE):
        decide(A_FILE)
    tag = catalog.vocabulary[int(np.argsort(-catalog.training_counts)[20])]
    questions: dict[str, Callable[[], object]] = {
        "search_ms": lambda: answers.hits([tag], Criteria(), slice(0, 24)),
        "queue_ms": lambda: answers.queue(tag, *answers.queues(tag, ["proposals"])[0], slice(0, 24)),
    }
    times: dict[str, list[float]] = {name: [] for name in questions}
    for _ in range(REPEATS):
        for name, question in questions.items():
            decide(1)
            times[name].append(seconds(question))
    return {name: 1000 * float(np.median(durations)) for name, durations in times.items()}


def measure(folder: Path, images: int = 1_000_000, n_tags: int = 1000) -> dict[str, Any]:
    store = folder / f"synthetic-{images}-{n_tags}" / "store"
    if not (store / "versions").exists():
        million.measure(folder, images, n_tags)
    figures = {
        "images": len(tagprop.StoredCollection(store).paths),
        "teaching": round_of_teaching(opened(store)),
    }
    with_none, with_many = (after_a_decision(opened(store), count) for count in (0, N_DECISIONS))
    opened(store)
    ratios = {name.replace("_ms", "_ratio"): with_many[name] / with_none[name] for name in with_none}
    return figures | {"no_decisions": with_none, "many_decisions": with_many} | ratios
