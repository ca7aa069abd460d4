"""What a version holds and how well it measures, as plain data."""

from copy import deepcopy
from typing import Any

import numpy as np

from tagprop.store import history
from tagprop.store.artifacts.evaluation import Evaluation, Reliability, SearchLoss
from tagprop.store.snapshot import Snapshot

_RUNS_SHOWN = 20


def status_of(snapshot: Snapshot) -> dict[str, Any]:
    catalog = snapshot.catalog
    runs = [record.model_dump() for record in history.past_runs(snapshot.store, _RUNS_SHOWN)]
    finished = [run for run in runs if run["version"]]
    return {
        "version": snapshot.manifest.version,
        "versions": snapshot.store.versions(),
        "images": int(np.count_nonzero(catalog.file_ids >= 0)),
        "tagged": int(np.isin(catalog.file_ids, catalog.ids[catalog.complete]).sum()),
        "training": len(catalog.reference_ids),
        "test": int(catalog.test.sum()),
        "words": len(catalog.vocabulary),
        "skipped": catalog.skipped(),
        "measures": measures_of(snapshot),
        "reliability": deepcopy(snapshot[Reliability].summary),
        "search_loss": search_loss_of(snapshot),
        "settings": snapshot.manifest.settings,
        "last_run": (finished or runs)[-1] if runs else None,
        "runs": runs,
    }


def measures_of(snapshot: Snapshot) -> dict[str, Any]:
    summary = snapshot[Evaluation].summary
    return summary.measures | summary.model_dump(exclude={"measures", "by_tag"})


def search_loss_of(snapshot: Snapshot) -> dict[str, Any] | None:
    return deepcopy(snapshot[SearchLoss].summary) if SearchLoss in snapshot else None


def tag_figures(snapshot: Snapshot) -> list[dict[str, Any]]:
    """Each tag's training images and measures, with the most used tag first."""
    columns, catalog = snapshot[Evaluation].summary.by_tag, snapshot.catalog
    rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
    measured = {row["word"]: row for row in rows}
    figures = [
        {"tag": tag, "trained": int(catalog.n_examples[tag_id]), **measured.get(tag_id, {})}
        for tag_id, tag in enumerate(catalog.vocabulary)
    ]
    return sorted(figures, key=lambda row: -row["trained"])
