"""The default export on test images, from words alone to all tags. See docs/explanation/accuracy.md.

Each collection is measured with the names' constants that were fitted on the others. Needs `fast`.
"""

import json
import shutil
import sys
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from distributed import Client
from sklearn.metrics import precision_recall_curve

import tagprop
from tagprop.cluster.connection import connect
from tagprop.cluster.observer import Observer
from tagprop.model.probability import name_probabilities
from tagprop.model.probability.name_probabilities import Constants
from tagprop.scoring import tag_names
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot

from . import peers
from .common import all_images
from .described import described_with_fast
from .few_tags import ALL_TAGS, FEW_IMAGES, LIKELY, NO_TAGS, ONE_TAG, SEEDS, STRENGTHS, Archive, seeds_of
from .name_constants import fit_all

CHECKS = {NO_TAGS: (24, 96), ONE_TAG: (96, 200)}
MEANINGLESS = "K-471"


def figures_of(n_right: int, n_proposed: int, n_true: int) -> dict[str, float]:
    return {"precision": n_right / max(n_proposed, 1), "f1": 2 * n_right / (n_proposed + n_true)}


def default_export(archive: Archive, store: Path) -> dict[str, Any]:
    exported = tagprop.StoredCollection(store).proposals().to_pylist()
    rows = [row for row in exported if row["path"] in archive.test]
    is_right = np.array([row["tag"] in archive.tags[row["path"]] for row in rows], bool)
    is_sure = np.array([row["probability"] >= LIKELY for row in rows], bool)
    n_true = sum(len(archive.tags[path]) for path in archive.test)
    return figures_of(int(is_right.sum()), len(rows), n_true) | {
        "sure": int(is_sure.sum()),
        "sure_right": float(is_right[is_sure].mean()) if is_sure.any() else None,
        "with_absent_word": len({row["path"] for row in rows if row["tag"] in archive.absent_words})
        / len(archive.test),
    }


def at_best_threshold(known_scores: Any, known_truth: Any, scores: Any, truth: Any) -> dict[str, float]:
    """With the one threshold that gives the highest F1 on the known images."""
    precision, recall, thresholds = precision_recall_curve(known_truth.ravel(), known_scores.ravel())
    is_proposed = scores >= thresholds[np.argmax((precision * recall / (precision + recall + 1e-9))[:-1])]
    return figures_of(int(np.sum(is_proposed & truth)), int(is_proposed.sum()), int(truth.sum()))


def by_cosine(archive: Archive, snapshot: Snapshot) -> dict[str, float]:
    """Its threshold is tuned on all the training images' tags, which TagProp is not given here."""
    catalog, images = snapshot.catalog, all_images(snapshot)
    vectors = tag_names.seen(
        snapshot, lambda position: snapshot.descriptors().read(images.ids, position)
    ).vectors
    cosines = vectors @ snapshot[TagNames].texts.whole()[: len(catalog.vocabulary)].T
    truth = np.array(
        [np.isin(catalog.vocabulary, archive.tags.get(path, [])) for path in catalog.first_paths(images.ids)]
    )
    return at_best_threshold(
        cosines[~images.test], truth[~images.test], cosines[images.test], truth[images.test]
    )


def by_regression(snapshot: Snapshot) -> dict[str, float]:
    """Its strength and its threshold are chosen by cross-validation on the given tags."""
    images, vectors = all_images(snapshot), peers.joined_vectors(snapshot)
    known, given = vectors[images.training], images.truth[images.training].toarray()
    strength, held_out = peers.cross_validate(STRENGTHS, known, given)
    [scores] = peers.regression(known, given, vectors[images.test], [strength])
    return at_best_threshold(held_out, given, scores, images.truth[images.test].toarray())


def with_meaningless_tag(archive: Archive, client: Client) -> float:
    """The fraction of the test images that get a tag which one other image has, beside the words."""
    path = next(path for path in archive.tags if path not in archive.test)
    tags = {other: tags if other in archive.test else [] for other, tags in archive.tags.items()}
    store = replace(archive, tags=tags | {path: [MEANINGLESS]}).run(ALL_TAGS, 0, client)
    exported = tagprop.StoredCollection(store).proposals(tags=[MEANINGLESS])["path"].to_pylist()
    return len(archive.test.intersection(exported)) / len(archive.test)


def use_constants(constants: Constants) -> None:
    name_probabilities.CONSTANTS_WITH_REGIONS = constants


def measure_archive(archive: Archive, client: Client, with_peers: bool = True) -> dict[str, Any]:
    figures: dict[str, Any] = {}

    def note(name: str, found: Any) -> None:
        figures.setdefault(name, []).append(found)
        print(archive.folder.name, name, json.dumps(found), file=sys.stderr, flush=True)

    for row in (NO_TAGS, FEW_IMAGES, ONE_TAG, ALL_TAGS):
        for seed in seeds_of(row):
            store = archive.run(row, seed, client)
            note(row, default_export(archive, store))
            if with_peers and seed == 0:
                snapshot = Snapshot.published(str(store))
                note(
                    f"{row}, peer",
                    by_cosine(archive, snapshot) if row == NO_TAGS else by_regression(snapshot),
                )
            for n_checks, draw in product(CHECKS.get(row, ()), SEEDS if row == NO_TAGS else [seed]):
                checked = archive.folder / "checked"
                for folder in (checked, archive.folder / "checked-decisions"):
                    shutil.rmtree(folder, ignore_errors=True)
                archive.answer_checks(shutil.copytree(store, checked), n_checks, draw)
                note(f"{row}, {n_checks} checks", default_export(archive, checked))
    note("meaningless tag", with_meaningless_tag(archive, client))
    return figures


def measure(folder: Path) -> dict[str, Any]:
    with connect(tagprop.Settings(), Observer(), 6) as cluster:
        archives, client, figures = described_with_fast(folder), cluster.client, {}
        fitted = fit_all(archives, client)
        for name, archive in archives.items():
            constants = fitted.get(name, fitted["all"])
            use_constants(constants)
            client.run(use_constants, constants)
            figures[name] = measure_archive(archive, client, with_peers=name in ("flickr", "objects"))
        return figures
