"""What a run shows in Prefect: its log, its progress, its measures and its skipped files."""

import time
from typing import Any

from prefect import get_run_logger
from prefect.artifacts import (
    create_link_artifact,
    create_progress_artifact,
    create_table_artifact,
    update_progress_artifact,
)

from tagprop.evaluation.measures import TITLES
from tagprop.jobs.pipeline import STAGES
from tagprop.query.status.summary import measures_of
from tagprop.store.snapshot import Snapshot
from tagprop.views.pages import basis, figure

from .progress import ConsoleObserver

_UPDATE_SECONDS = 5
_MAX_SKIPPED_SHOWN = 500


class FlowObserver(ConsoleObserver):
    def __init__(self, quiet: bool) -> None:
        super().__init__(quiet)
        self._artifact: Any = create_progress_artifact(0, key="tagprop-progress", description="Starting")
        self._stages_done, self._updated = 0, 0.0

    def stage(self, name: str) -> None:
        super().stage(name)
        self._stages_done = list(STAGES).index(name) if name in STAGES else len(STAGES) - 1
        self._update(0, name)

    def progress(self, label: str, done: int, total: int) -> None:
        super().progress(label, done, total)
        if time.monotonic() - self._updated > _UPDATE_SECONDS:
            self._update(done / total, f"{label}: {done} of {total}")

    def note(self, text: str) -> None:
        super().note(text)
        get_run_logger().info(text)

    def warn(self, text: str) -> None:
        super().warn(text)
        get_run_logger().warning(text)

    def dashboard(self, link: str) -> None:
        super().dashboard(link)
        create_link_artifact(link, "Dask dashboard", key="tagprop-dashboard")

    def results(self, snapshot: Snapshot) -> None:
        measures, skipped = measures_of(snapshot), snapshot.catalog.skipped()
        row = {title: figure(name, measures[name]) for name, title in TITLES.items()}
        create_table_artifact([row], key="tagprop-measures", description=basis(measures))
        create_table_artifact(
            skipped[:_MAX_SKIPPED_SHOWN],
            key="tagprop-skipped",
            description=f"Skipped files: {len(skipped):,}",
        )
        self._update(len(STAGES) - self._stages_done, "Finished")

    def _update(self, stages_more: float, description: str) -> None:
        self._updated = time.monotonic()
        update_progress_artifact(
            self._artifact, 100 * (self._stages_done + stages_more) / len(STAGES), description
        )
