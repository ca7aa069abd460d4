"""`sigma-kernel` beside what an engineer would otherwise build, on the same embeddings and split.

Also the precision of `--min-precision 0.8`, and the audit on spoilt tags. Needs the `deep` extra.
"""

import json
import shutil
from pathlib import Path
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit

import tagprop
from tagprop.evaluation import measures
from tagprop.store.artifacts.evaluation import Evaluation
from tagprop.store.snapshot import Snapshot

from .clipart import prepare
from .common import corel_settings

SMALL = "facebook/dinov2-small"
FOLDS = 3
STRENGTHS = (0.3, 1, 3, 10, 30, 100)  # scikit-learn's C, on unit vectors.
NEIGHBOURS = (5, 10, 20, 50)
SPOILT_SHARE = 0.05


def stores(folder: Path) -> dict[str, Any]:
    images, table = prepare(folder)
    clipart = {"images": images, "tags": table}
    small = {"descriptors": [SMALL], "variant": "sigma-kernel"}
    return {
        "corel, deep": corel_settings(folder / "corel-deep", descriptors="deep"),
        "corel, small": corel_settings(folder / "corel-small", **small),
        "clipart, deep": tagprop.Settings(store=folder / "clipart-deep", descriptors="deep", **clipart),
        "clipart, small": tagprop.Settings(store=folder / "clipart-small", **clipart, **small),
    }


def measure(folder: Path) -> dict[str, Any]:
    runs = stores(folder)
    return {name: compare(settings) for name, settings in runs.items()} | {
        "audit": audit(runs["corel, deep"], folder)
    }


def compare(settings: Any) -> dict[str, Any]:
    status = tagprop.run(settings).status()
    snapshot = Snapshot.published(settings.store)
    catalog, reader = snapshot.catalog, snapshot.descriptors()
    parts = [reader.read(catalog.ids, position) for position in range(len(reader.metrics))]
    parts = [part - part[catalog.training].mean(axis=0) for part in parts]
    vectors = (
        np.hstack([part / np.linalg.norm(part, axis=1, keepdims=True) for part in parts]) / len(parts) ** 0.5
    )
    truth = catalog.truth.toarray()
    ours = {name: np.array(values) for name, values in snapshot[Evaluation].summary.by_tag.items()}
    figures: dict[str, Any] = {
        "ours": measures.summarise(ours),
        "at_0.8": status["reliability"]["thresholds"][7],
    }
    for name, method, grid in (("vote", _vote, NEIGHBOURS), ("regression", _regression, STRENGTHS)):
        known = vectors[catalog.training], truth[catalog.training]
        choice = _choose(method, grid, *known)
        [scores] = method(*known, vectors[catalog.evaluated], [choice])
        theirs = measures.by_tag(scores, truth[catalog.evaluated])
        leads = measures.intervals(ours, theirs)
        figures[name] = {
            "choice": choice,
            **measures.summarise(theirs),
            "our_lead": {key: leads[key] for key in ("f1", "map")},
        }
    return figures


def _choose(method: Any, grid: Any, vectors: Any, truth: Any) -> Any:
    """By F1 plus mAP, in cross-validation on the training images."""
    folds, scores = (
        np.random.default_rng(0).permutation(len(vectors)) % FOLDS,
        np.empty((len(grid), *truth.shape)),
    )
    for fold in range(FOLDS):
        scores[:, folds == fold] = method(
            vectors[folds != fold], truth[folds != fold], vectors[folds == fold], grid
        )
    results = [measures.summarise(measures.by_tag(grid_scores, truth)) for grid_scores in scores]
    return grid[int(np.argmax([result["f1"] + result["map"] for result in results]))]


def _vote(known: Any, truth: Any, queries: Any, counts: Any) -> list[Any]:
    """Each of the k nearest votes with the inverse of its cosine distance."""
    distances = 1 - queries @ known.T
    nearest = np.argsort(distances, axis=1)[:, : max(counts)]
    weights = 1 / np.maximum(np.take_along_axis(distances, nearest, axis=1), 1e-3)
    return [
        np.einsum("ik,ikw->iw", weights[:, :k], truth[nearest[:, :k]])
        / weights[:, :k].sum(axis=1, keepdims=True)
        for k in counts
    ]


def _regression(known: Any, truth: Any, queries: Any, strengths: Any) -> list[Any]:
    """scikit-learn's class-balanced logistic regression, for all words at once to save time."""
    known, queries = (np.hstack([side, np.ones((len(side), 1), np.float32)]) for side in (known, queries))
    present = truth.sum(axis=0)
    costs = np.where(
        truth, len(truth) / 2 / np.maximum(present, 1), len(truth) / 2 / (len(truth) - present)
    ).astype(np.float32)
    signs, point, results = (
        np.where(truth, 1, -1).astype(np.float32),
        np.zeros(known.shape[1] * truth.shape[1]),
        [],
    )

    def loss(flat: Any, strength: float) -> tuple[float, Any]:
        weights = flat.reshape(known.shape[1], -1)
        margins = signs * (known @ weights.astype(np.float32))
        gradient = (known.T @ (-costs * signs * expit(-margins))).astype(float)
        gradient[:-1] += weights[:-1] / strength
        return (weights[:-1] ** 2).sum() / 2 / strength - (costs * log_expit(margins)).sum(
            dtype=float
        ), gradient.ravel()

    for strength in strengths:
        point = minimize(
            loss, point, (strength,), "L-BFGS-B", jac=True, options={"ftol": 1e-5, "maxcor": 5}
        ).x
        results.append(queries @ point.reshape(known.shape[1], -1))
    return results


def audit(settings: Any, folder: Path) -> dict[str, Any]:
    """Remove 5 % of the training tags, and add as many false ones, drawn by the words' frequencies."""
    catalog, random = Snapshot.published(settings.store).catalog, np.random.default_rng(0)
    truth, paths = catalog.truth.toarray(), catalog.row_paths.to_pylist()
    present = np.argwhere(truth & catalog.training[:, None])
    n_spoilt = int(SPOILT_SHARE * len(present))
    false = np.unique(np.stack([random.choice(column, 2 * n_spoilt) for column in present.T], axis=1), axis=0)
    spoilt = {
        "missing": random.permutation(present)[:n_spoilt],
        "wrong": random.permutation(false[~truth[tuple(false.T)]])[:n_spoilt],
    }
    for pairs in spoilt.values():
        truth[tuple(pairs.T)] ^= True
    rows = [
        {
            "path": path,
            "tags": [catalog.vocabulary[tag_id] for tag_id in np.flatnonzero(image_truth)],
            "split": "test" if test else "train",
        }
        for path, image_truth, test in zip(paths, truth, catalog.test, strict=True)
    ]
    (folder / "spoilt.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    shutil.rmtree(folder / "spoilt", ignore_errors=True)
    shutil.copytree(settings.store, folder / "spoilt")
    lists = tagprop.run(
        tagprop.Settings(store=folder / "spoilt", tags=folder / "spoilt.jsonl", allow_worse=True)
    ).audit(n_spoilt)
    figures: dict[str, Any] = {"spoilt_of_each": n_spoilt}
    for kind, pairs in spoilt.items():
        planted = {(paths[row], catalog.vocabulary[tag_id]) for row, tag_id in pairs}
        hits = np.cumsum([(entry["path"], entry["tag"]) in planted for entry in lists[kind]])
        figures[kind] = {f"in_top_{top}": int(hits[top - 1]) for top in (100, n_spoilt)}
    return figures
