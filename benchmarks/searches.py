"""Where searches end: by several tags, by words and by likeness. See docs/explanation/accuracy.md.

Needs `fast`.
"""

import json
import shutil
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from PIL import Image, ImageDraw

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.scoring.similarity.search_end import SearchEnd, cutoff_for

from .common import DATA
from .few_tags import ALL_TAGS, FEW_IMAGES, NO_TAGS, Archive

N_TAGS, N_QUERIES, N_PHOTOS = 24, 300, 100
ENOUGH = 3  # A search that has this many right images is wrongly empty if it lists none.
SAME_KIND = 1 / 3  # Two photos are of a kind if this fraction of their tags is common to both.

# From the number of tags to a cutoff.
RULES = {
    "product 0.5": lambda n: SearchEnd(0.5, 0.5),
    "product 0.25": lambda n: SearchEnd(0.25, 0.25),
    "each 0.5": lambda n: SearchEnd(0.5, 0.5**n),
    "product 0.5^n": lambda n: SearchEnd(0.5**n, 0.5**n),
    "product 0.5^n, each 0.25": cutoff_for,
}

# These are model-written. A phrase is right on the photos that have all of its tags.
PHRASES = {
    "flickr": {
        "a dog": ["dog"],
        "a sunset over the sea": ["sunset", "sea"],
        "a car at night": ["car", "night"],
        "trees by a lake": ["tree", "lake"],
        "a portrait of a woman": ["portrait", "female"],
        "a bird in the sky": ["bird", "sky"],
        "buildings under a cloudy sky": ["structures", "clouds"],
        "a baby indoors": ["baby", "indoor"],
    },
    "objects": {
        "someone riding a horse": ["horse"],
        "a pizza on a table": ["pizza", "dining table"],
        "a dog with a frisbee": ["dog", "frisbee"],
        "a tennis player hitting a ball": ["tennis racket", "sports ball"],
        "people under an umbrella": ["umbrella"],
        "a bus in city traffic": ["bus", "car"],
        "a surfer on a wave": ["surfboard"],
        "working on a laptop": ["laptop"],
    },
}
ABSENT = ["platypus", "an x-ray of a knee", "a submarine under ice", "a rhinoceros in a library", "walrus"]
ABSENT += ["an astronaut on the moon", "a combine harvester", "a volcano erupting"]
NONSENSE = ["xqzv", "blorptang", "asdf ghjkl", "K-114", "the of and", "12345", "zzzz", "wibble frob"]


def summary(results: Iterable[tuple[set[str], set[str]]]) -> dict[str, Any]:
    """From each search's listed images and its right ones."""
    n_listed, n_right, n_both = np.array([(len(a), len(b), len(a & b)) for a, b in results]).T
    return {
        "precision": n_both.sum() / max(1, n_listed.sum()),
        "recall": n_both.sum() / max(1, n_right.sum()),
        "f1": 2 * n_both.sum() / max(1, n_listed.sum() + n_right.sum()),
        "wrongly_empty": f"{np.sum(n_listed[n_right >= ENOUGH] == 0)} of {np.sum(n_right >= ENOUGH)}",
        "wrongly_filled": f"{np.sum(n_listed[n_right == 0] > 0)} of {np.sum(n_right == 0)}",
    }


def queries_of(archive: Archive, n_tags: int) -> list[tuple[str, ...]]:
    """Sets of the most frequent tags. One that every photo has would make a search no narrower."""
    counts = Counter(tag for tags in archive.tags.values() for tag in tags)
    frequent = [tag for tag, count in counts.most_common() if count < len(archive.tags)][:N_TAGS]
    queries = list(combinations(frequent, n_tags))
    return [queries[number] for number in np.random.default_rng(0).permutation(len(queries))[:N_QUERIES]]


def having(archive: Archive, tags: Sequence[str], among: Iterable[str]) -> set[str]:
    return {path for path in among if set(tags) <= set(archive.tags[path])}


def paths_of(hits: Iterable[dict[str, Any]]) -> set[str]:
    return {hit["path"] for hit in hits}


def compare_rules(archive: Archive, stored: Any, n_tags: int) -> dict[str, Any]:
    """Each rule's figures on the training images whose tags the store was not given."""
    rows = [row for row in stored.proposals(top="all").to_pylist() if row["path"] not in archive.test]
    paths, probabilities = sorted(paths_of(rows)), {(r["path"], r["tag"]): r["probability"] for r in rows}
    logs = {tag: np.log([probabilities[path, tag] + 1e-12 for path in paths]) for tag in archive.words}
    right = {query: having(archive, query, paths) for query in queries_of(archive, n_tags)}
    return {
        name: summary(
            (set(np.compress(rule(n_tags).is_reached([logs[tag] for tag in query]), paths)), right[query])
            for query in right
        )
        for name, rule in RULES.items()
    }


def by_tags(archive: Archive, stored: Any, n_tags: int) -> dict[str, Any]:
    return summary(
        (paths_of(stored.search(query)) & archive.test, having(archive, query, archive.test))
        for query in queries_of(archive, n_tags)
    )


def by_words(archive: Archive, stored: Any, phrases: dict[str, list[str]]) -> dict[str, Any]:
    return {
        "phrases": summary(
            (paths_of(stored.search_text(phrase)) & archive.test, having(archive, tags, archive.test))
            for phrase, tags in phrases.items()
        ),
        "absent": {text: len(stored.search_text(text)) for text in ABSENT},
        "nonsense": {text: len(stored.search_text(text)) for text in NONSENSE},
    }


def by_likeness(truth: dict[str, list[str]], stored: Any, not_photos: Sequence[Path]) -> dict[str, Any]:
    on_all = set.intersection(*map(set, truth.values()))
    tags = {path: set(image_tags) - on_all for path, image_tags in truth.items()}

    def fraction_of_a_kind(pairs: Iterable[tuple[str, str]]) -> float:
        return np.mean(
            [len(tags[a] & tags[b]) >= SAME_KIND * max(1, len(tags[a] | tags[b])) for a, b in pairs]
        )

    photos = np.random.default_rng(0).permutation(sorted(tags))[:N_PHOTOS].tolist()
    found = {path: paths_of(stored.similar(path)) for path in photos}
    return {
        "median_matches": np.median(list(map(len, found.values()))),
        "empty": f"{sum(not matches for matches in found.values())} of {len(found)}",
        "same_kind": fraction_of_a_kind((path, other) for path in found for other in found[path]),
        "by_chance": fraction_of_a_kind((path, other) for path in found for other in tags if other != path),
        "not_photos": {file.stem: len(stored.similar(file)) for file in not_photos},
    }


def draw_not_photos(folder: Path) -> list[Path]:
    """Synthetic images of kinds that the collections lack."""
    random, page, chart = np.random.default_rng(0), *(Image.new("RGB", (600, 800), "white") for _ in range(2))
    words = ["invoice", "total", "amount", "is", "due", "within", "thirty", "days", "to", "our", "account"]
    for line in range(40):
        ImageDraw.Draw(page).text(
            (30, 20 + 19 * line), " ".join(random.choice(words, 14)), "black", font_size=14
        )
    for bar, top in enumerate(random.integers(100, 700, 8).tolist()):
        ImageDraw.Draw(chart).rectangle((40 + 66 * bar, top, 85 + 66 * bar, 760), "steelblue")
    noise = Image.fromarray(random.integers(0, 256, (300, 400, 3), np.uint8))
    for name, image in {"noise": noise, "page": page, "chart": chart}.items():
        image.save(folder / f"{name}.png")
    return sorted(folder.glob("*.png"))


def corel_by_likeness(folder: Path, not_photos: Sequence[Path], client: Client) -> dict[str, Any]:
    """Every fifth of Corel's images, under the paper's descriptors and under DINOv2's as own vectors."""
    recorded, images = np.load(DATA / "embeddings/corel5k.npz"), folder / "corel-images"
    paths, is_given = recorded["paths"][::5].tolist(), recorded["tags"][::5].astype(bool)
    tags = {path: recorded["words"][row].tolist() for path, row in zip(paths, is_given, strict=True)}
    for path in paths:
        (images / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(DATA / "corel5k/images" / path, images / path)
    table = folder / "corel.jsonl"
    table.write_text("".join(json.dumps({"path": path, "tags": tags[path]}) + "\n" for path in paths))
    np.save(folder / "own.npy", recorded["dinov2-base"][::5].astype(np.float32))
    (folder / "own.txt").write_text("\n".join(paths))
    own = {"descriptors": "none", "vectors": {"own": {"file": folder / "own.npy", "distance": "cosine"}}}
    figures = {}
    for name, source, files in [("paper", {"descriptors": "paper"}, not_photos), ("own", own, [])]:
        settings = tagprop.Settings(store=folder / name, images=images, tags=table, variant="jec", **source)
        figures[name] = by_likeness(tags, tagprop.run(settings, client), files)
    return figures


def archive_of(folder: Path, name: str, descriptors: str) -> Archive:
    return Archive.of(
        folder / f"{name}-{descriptors}", DATA / name / "images", DATA / name / "tags.csv", descriptors
    )


def measure_archive(
    archive: Archive, phrases: dict[str, list[str]], not_photos: Sequence[Path], client: Client
) -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for row in (NO_TAGS, FEW_IMAGES, ALL_TAGS):
        stored = tagprop.StoredCollection(archive.run(row, 0, client))
        for n_tags in (2, 3):
            figures[f"{row}, {n_tags} tags"] = {
                "training": {} if row == ALL_TAGS else compare_rules(archive, stored, n_tags),
                "test": by_tags(archive, stored, n_tags),
            }
        if row == NO_TAGS:
            figures["words"] = by_words(archive, stored, phrases)
            figures["likeness"] = by_likeness(archive.tags, stored, not_photos)
    return figures


def measure(folder: Path) -> dict[str, Any]:
    folder = folder / "searches"
    folder.mkdir(parents=True, exist_ok=True)
    not_photos, archives = (
        draw_not_photos(folder),
        {name: archive_of(folder, name, "fast") for name in PHRASES},
    )
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        client = cluster.client
        figures = {
            name: measure_archive(archives[name], PHRASES[name], not_photos, client) for name in PHRASES
        }
        figures["corel5k"] = corel_by_likeness(folder, not_photos, client)
    return figures
