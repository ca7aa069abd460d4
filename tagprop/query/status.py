"""What a version holds and how well it measures, as plain data."""

from copy import deepcopy
from datetime import datetime
from typing import Any

import numpy as np

from tagprop.errors import InputError
from tagprop.heads.completeness import is_partial
from tagprop.heads.registry import open_head
from tagprop.query.advice import baselines_of
from tagprop.query.answers import Answers
from tagprop.query.checks import checked_precision
from tagprop.query.health import current_failure
from tagprop.query.scorer import Scorer
from tagprop.store import history
from tagprop.store.artifacts.evaluation import Evaluation, Reliability, SearchLoss
from tagprop.store.manifest import NOT_RECORDED, Manifest
from tagprop.store.snapshot import Snapshot

_RUNS_SHOWN = 20
_OF_EACH_TAG = ("tag", "examples", "trust", "map", "name_trust")
LEAST_MEASURED = 5
_GOOD, _FAIR = 0.7, 0.4  # Average precisions.


def status_of(answers: Answers) -> dict[str, Any]:
    snapshot, catalog, to_come = answers.snapshot, answers.catalog, answers.snapshot.manifest.to_come
    try:
        scorer = answers.now()
    except (InputError, OSError):  # The status must be at hand also when the log is not.
        scorer = Scorer.of_run(open_head(snapshot))
    runs = [record.model_dump() for record in history.past_runs(snapshot.store, _RUNS_SHOWN)]
    finished = [run for run in runs if run["version"]]
    return {
        "version": snapshot.manifest.version,
        "versions": snapshot.store.versions(),
        "images": int(np.count_nonzero(catalog.file_ids >= 0)),
        "tagged": int(np.isin(catalog.file_ids, catalog.ids[catalog.complete]).sum()),
        "training": catalog.n_references,
        "test": int(catalog.test.sum()),
        "words": len(catalog.vocabulary),
        "to_come": to_come and to_come.model_dump() | {"statement": still_to_come(snapshot.manifest)},
        "encoders": _encoders(snapshot.manifest),
        "skipped": catalog.skipped(),
        "measures": measures_of(snapshot),
        "baselines": baselines_of(snapshot),
        "probabilities": {"basis": scorer.basis(), "statement": scorer.statement()},
        "checks": checked_precision(scorer),
        "tags": [{name: row.get(name) for name in _OF_EACH_TAG} for row in tag_figures(snapshot)],
        "reliability": reliability_of(snapshot),
        "search_loss": search_loss_of(snapshot),
        "settings": snapshot.manifest.settings,
        "last_run": (finished or runs)[-1] if runs else None,
        "runs": runs,
        "failure": current_failure(snapshot.store),
    }


def still_to_come(manifest: Manifest) -> str:
    if not manifest.to_come:
        return ""
    expected = datetime.fromisoformat(manifest.to_come.expected).astimezone()
    return (
        f"This is an early version: {manifest.to_come.images:,} more images are still to come, at about "
        f"{expected:%H:%M %Z on %Y-%m-%d}. If the run was stopped, the next one goes on from there."
    )


def _encoders(manifest: Manifest) -> list[dict[str, Any]]:
    models = {
        descriptor.recipe: descriptor.encoder for descriptor in manifest.descriptors if descriptor.encoder
    }
    runtimes = {recipe: provenance.runtimes for recipe, provenance in manifest.provenance.items()}
    return [
        {"model": source.model, "revision": source.revision, "runtimes": runtimes.get(recipe, [NOT_RECORDED])}
        for recipe, source in models.items()
    ]


def measures_of(snapshot: Snapshot) -> dict[str, Any]:
    summary = snapshot[Evaluation].summary
    lower_bound = summary.measured_on == "folds" and is_partial(snapshot)
    return (
        summary.measures | summary.model_dump(exclude={"measures", "by_tag"}) | {"lower_bound": lower_bound}
    )


def reliability_of(snapshot: Snapshot) -> dict[str, Any]:
    if Reliability not in snapshot:
        return {"images": 0, "curve": [], "thresholds": []}
    return deepcopy(snapshot[Reliability].summary)


def search_loss_of(snapshot: Snapshot) -> dict[str, Any] | None:
    return deepcopy(snapshot[SearchLoss].summary) if SearchLoss in snapshot else None


def tag_figures(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each tag's examples and measures, and how far to trust it, with the most used tag first."""
    columns, catalog = snapshot[Evaluation].summary.by_tag, snapshot.catalog
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    measured, n_examples = {row["word"]: row for row in rows}, catalog.examples.sum(axis=0).tolist()
    name_trust = dict(enumerate(open_head(snapshot).learnt().name_trust))
    figures = [
        {
            "tag": tag,
            "examples": n_examples[tag_id],
            "name_trust": name_trust.get(tag_id),
            **measured.get(tag_id, {}),
        }
        for tag_id, tag in enumerate(catalog.vocabulary)
    ]
    lower_bound = measures_of(snapshot)["lower_bound"]
    return sorted(
        (row | {"trust": _trust(row, lower_bound)} for row in figures), key=lambda row: -row["examples"]
    )


def _trust(figures: dict[str, Any], lower_bound: bool) -> str:
    if figures.get("present", 0) < LEAST_MEASURED:
        return "unmeasured" if figures["examples"] else "name only" if figures["name_trust"] else "no example"
    if figures["map"] >= _FAIR:
        return "good" if figures["map"] >= _GOOD else "fair"
    return "unmeasured" if lower_bound else "poor"
