"""Fits the constants of tagprop/model/probability/name_probabilities.py, on training images. Needs `fast`.

Besides each whole collection, it takes parts of it with short lists, few subjects or few images, and adds
words that no image shows. It prints the constants from all collections, and those without each in turn.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.features.encoders.registry import ENCODERS
from tagprop.model.blending.names import Embeddings, sample_neighbour_weights
from tagprop.model.probability.name_probabilities import (
    CONSTANTS,
    CONSTANTS_WITH_REGIONS,
    NONSENSE,
    Constants,
    Matches,
)
from tagprop.model.regions import Regions
from tagprop.scoring import tag_names
from tagprop.scoring.pictures import regions_of
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot

from .common import all_images
from .described import described_with_fast
from .few_tags import NO_TAGS, Archive

ABSENT = ["submarine", "igloo", "volcano", "astronaut", "kangaroo", "microscope", "bagpipes", "octopus"]
ABSENT += ["chandelier", "tuba", "lawn mower", "walrus", "pyramid", "sewing machine", "totem pole"]
ABSENT += ["K-114", "zxq", "Project Nimbus", "Aunt May", "misc", "2019 favourites"]
ABSENT += ["best of", "Sam", "job 12", "blorp", "rejects", "tbd", "important", "B52x", "unsorted"]
# Owners use broad words too. These follow COCO's own groups.
BROAD = {
    "vehicle": "bicycle,car,motorcycle,airplane,bus,train,truck,boat",
    "animal": "bird,cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe",
    "food": "banana,apple,sandwich,orange,broccoli,carrot,hot dog,pizza,donut,cake",
    "furniture": "chair,couch,bed,dining table,bench",
    "sports": "frisbee,skis,snowboard,sports ball,baseball bat,skateboard,surfboard,tennis racket",
    "tableware": "wine glass,cup,fork,knife,spoon,bowl",
    "electronics": "tv,laptop,mouse,remote,keyboard,cell phone",
    "appliance": "microwave,oven,toaster,refrigerator",
    "bag": "backpack,handbag,suitcase",
}
# Cards and flags are few. The crops are cut from Objects, so neither is measured with the other's help.
WEIGHTS = {"flickr": 1, "objects": 1, "crops": 0.4, "garments": 0.4, "cards": 0.1, "flags": 0.1}
RELATED = {"objects": "crops", "crops": "objects"}
MAX_IMAGES, ROUNDS, WEAK_MATCH, KEPT_OF_WEAK, RIDGE = 1000, 3, 1.0, 0.1, 3e-5


@dataclass(frozen=True)
class Labelled:
    images: Embeddings
    regions: Regions
    words: np.ndarray
    truth: np.ndarray  # Images × words. Words past its last column are listed, but their truth is unknown.

    def output(self, rows: Any = slice(None), columns: Any = slice(None)) -> "Labelled":
        regions = self.regions.take(np.arange(len(self.truth))[rows])
        return Labelled(
            self.images.of_images(rows), regions, self.words[columns], self.truth[rows][:, columns]
        )

    def with_absent(self, n_words: int, random: np.random.Generator) -> "Labelled":
        words = np.append(self.words, random.choice(ABSENT, n_words, replace=False))
        return replace(self, words=words, truth=np.pad(self.truth, ((0, 0), (0, n_words))))

    def with_everyday_words(self) -> "Labelled":
        """The built-in list, of which only the words that this collection has can be judged."""
        everyday = tag_names.reference_texts()[: -len(NONSENSE)]
        known = self.output(columns=np.isin(self.words, everyday))
        return replace(known, words=np.append(known.words, np.setdiff1d(everyday, known.words)))

    def broadened(self, people_on_all: bool) -> "Labelled":
        columns = {
            word: self.truth[:, np.isin(self.words, kinds.split(","))].any(axis=1)
            for word, kinds in BROAD.items()
        }
        columns |= {"people": np.ones(len(self.truth), bool)} if people_on_all else {}
        return replace(self, words=np.array(list(columns)), truth=np.stack(list(columns.values()), axis=1))


def labelled(snapshot: Snapshot, tags: dict[str, list[str]], test: set[str]) -> Labelled:
    """The images that `tags` has, less those for testing."""
    ids = all_images(snapshot).ids
    paths = snapshot.catalog.first_paths(ids)
    rows = [row for row, path in enumerate(paths) if path in tags and path not in test][:MAX_IMAGES]
    words = np.array(sorted({tag for row in rows for tag in tags[paths[row]]}))
    read = partial(snapshot.descriptors().read, ids[rows])
    images, regions = tag_names.seen(snapshot, read), regions_of(snapshot.manifest, read)
    return Labelled(images, regions, words, np.array([np.isin(words, tags[paths[row]]) for row in rows]))


def cards_and_flags(paths: list[str]) -> dict[str, dict[str, list[str]]]:
    """Two lists of many similar names, from the file names of Open Clip Art."""
    suits = {"c": "clubs", "d": "diamonds", "h": "hearts", "s": "spades"}
    ranks = {"a": "ace", "j": "jack", "q": "queen", "k": "king"}
    cards = {path: re.search(r"cards/.*_([cdhs])_(\w+)\.png", path) for path in paths}
    flags = {path: re.search(r"flags/(?:africa|asia|america)/([a-z_]+)\.png", path) for path in paths}
    return {
        "cards": {
            path: [f"{ranks.get(card[2], card[2])} of {suits[card[1]]}"]
            for path, card in cards.items()
            if card
        },
        "flags": {path: [flag[1].replace("_", " ")] for path, flag in flags.items() if flag},
    }


def parts_of(whole: Labelled, random: np.random.Generator) -> Iterator[Labelled]:
    """Collections that an owner might have: with a short list, on a few subjects, or small."""
    counts, n_words = whole.truth.sum(axis=0), len(whole.words)
    for length in (4, 12):
        chances = counts**0.5 / np.sum(counts**0.5)
        chosen = random.choice(n_words, min(length, np.count_nonzero(counts)), replace=False, p=chances)
        yield whole.output(columns=chosen).with_absent(length // 4, random)
    common = np.flatnonzero(counts >= 7)
    for n_subjects in (1, 2, 4, 6):
        subjects = random.choice(common, min(n_subjects, len(common)), replace=False)
        rows = [random.permutation(np.flatnonzero(whole.truth[:, subject]))[:80] for subject in subjects]
        output = whole.output(np.unique(np.concatenate(rows)))
        commonest = np.argsort(random.random(n_words) - output.truth.sum(axis=0))[: random.integers(6, 20)]
        yield output.output(columns=np.union1d(subjects, commonest)).with_absent(2, random)
    for n_images in (6, 40):
        yield whole.output(random.permutation(len(whole.truth))[:n_images]).with_absent(2, random)


def observations(collection: Labelled, read: Any, references: Any, random: np.random.Generator) -> list[Any]:
    """Both lists of features, the labels, and weights that count the true tags as 1 in all."""
    texts, images, truth = np.stack(list(map(read, collection.words))), collection.images, collection.truth
    nearest = sample_neighbour_weights(images, images)
    matches = Matches(images.vectors, collection.regions, nearest, texts, references)
    features = matches.features(np.arange(truth.shape[1]))
    chances = np.where(truth | (features.shown[1] > WEAK_MATCH), 1, KEPT_OF_WEAK)
    is_kept = random.random(truth.shape) < chances
    inputs = [
        np.stack([np.broadcast_to(values, truth.shape)[is_kept] for values in part], axis=1)
        for part in features
    ]
    return [*inputs, truth[is_kept], 1 / chances[is_kept] / max(truth.sum(), 20)]


def joined(parts: list[list[Any]], weights: list[float]) -> list[Any]:
    weighted = ([*part[:3], weight * part[3]] for part, weight in zip(parts, weights, strict=True))
    return list(map(np.concatenate, zip(*weighted, strict=True)))


def fit(shown: Any, unrivalled: Any, labels: Any, weights: Any) -> Constants:
    """The product of the two sigmoids with the highest likelihood."""
    weights, split = weights / weights[labels].sum(), shown.shape[1]

    def loss(point: Any) -> tuple[float, Any]:
        first, second = shown @ point[:split], unrivalled @ point[split:]
        logs = np.minimum(log_expit(first) + log_expit(second), -1e-9)
        slopes = weights * np.where(labels, -1, np.exp(logs) / -np.expm1(logs))
        gradient = np.append((slopes * expit(-first)) @ shown, (slopes * expit(-second)) @ unrivalled)
        value = -weights @ np.where(labels, logs, np.log(-np.expm1(logs)))
        return value + RIDGE * point @ point, gradient + 2 * RIDGE * point

    start = np.concatenate([CONSTANTS_WITH_REGIONS.shown[:split], CONSTANTS_WITH_REGIONS.unrivalled])
    point = minimize(loss, start, jac=True, method="BFGS", tol=1e-4).x.round(2).tolist()
    return Constants(tuple(point[:split]), tuple(point[split:]))


def fit_all(archives: dict[str, Archive], client: Client) -> dict[str, Constants]:
    """Those from all collections, and under each collection's name those from the others."""
    names = ["flickr", "objects", "crops", "garments", "clipart"]
    snapshots = {name: Snapshot.published(str(archives[name].run(NO_TAGS, 0, client))) for name in names}
    wholes = {
        name: labelled(snapshots[name], archives[name].tags, archives[name].test) for name in names[:-1]
    }
    for name, tags in cards_and_flags(list(archives["clipart"].tags)).items():
        wholes[name] = labelled(snapshots["clipart"], tags, archives["clipart"].test)
    descriptor, references = (
        snapshots["flickr"].manifest.descriptors[0],
        snapshots["flickr"][TagNames].references.whole(),
    )
    reader = ENCODERS[descriptor.source].text_reader(descriptor.encoder.model, descriptor.encoder.revision)
    read, random, found = (
        cache(lambda word: tag_names.mean_of_prompts(reader, [word])[0]),
        np.random.default_rng(0),
        {},
    )
    for name, whole in wholes.items():
        lists = [whole, whole.broadened(name == "objects")] if name in RELATED else [whole]
        whole_lists = [listed.with_absent(max(3, len(listed.words) // 10), random) for listed in lists]
        whole_lists += [whole.with_everyday_words()] if name in ("flickr", "objects") else []
        parts = [part for listed in lists * ROUNDS * (name in snapshots) for part in parts_of(listed, random)]
        weights = [0.4 / len(whole_lists)] * len(whole_lists) + [0.6 / max(len(parts), 1)] * len(parts)
        observed = [observations(part, read, references, random) for part in whole_lists + parts]
        found[name] = joined(observed, np.divide(weights, sum(weights)))

    def without(*left_out: str | None, n_shown: int | None = None) -> Constants:
        kept = [name for name in found if name not in left_out]
        shown, *others = joined([found[name] for name in kept], [WEIGHTS[name] for name in kept])
        return fit(shown[:, :n_shown], *others)

    others = {name: without(name, RELATED.get(name)) for name in names[:-1]}
    others["clipart"] = without("cards", "flags")
    return {"all": without(), "all, without regions": without(n_shown=len(CONSTANTS.shown)), **others}


def measure(folder: Path) -> dict[str, Any]:
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        return fit_all(described_with_fast(folder), cluster.client)
