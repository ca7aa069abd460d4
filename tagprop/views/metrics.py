"""A store's health and size, in Prometheus's text format."""

from contextlib import suppress
from datetime import datetime

from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, CollectorRegistry, Gauge, generate_latest

from tagprop.errors import InputError, RunError
from tagprop.query.status.health import Health
from tagprop.query.status.summary import count_files
from tagprop.store.artifacts.evaluation import Evaluation
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot

CONTENT_TYPE = CONTENT_TYPE_PLAIN_0_0_4


class _Gauges:
    def __init__(self, store: Store) -> None:
        self.registry, self._store = CollectorRegistry(), str(store.location)

    def add(self, name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"tagprop_{name}", meaning, ["store", *labels], registry=self.registry)

    def set(self, name: str, meaning: str, value: float | None) -> None:
        if value is not None:
            self.add(name, meaning).labels(self._store).set(value)


def metrics_of(store: Store, health: Health) -> bytes:
    gauges, last = _Gauges(store), health.last_run
    gauges.set(
        "last_run_failed", "1 if the last run or export failed, or was killed.", health.state == "failed"
    )
    gauges.set("running", "1 while a run is at work.", health.is_running)
    success = health.last_success.timestamp() if health.last_success and health.age_hours is not None else 0
    gauges.set("last_success_timestamp_seconds", "When a run last succeeded, or 0.", success)
    if last:
        started = datetime.fromisoformat(last.started).timestamp()
        gauges.set("last_run_timestamp_seconds", "When the last run began.", started)
        gauges.set("last_run_described_images", "The images that it described.", last.described)
        gauges.set("last_run_warnings", "The warnings that it gave.", len(last.warnings))
        stages = gauges.add("last_run_stage_seconds", "The time of each of its stages.", "stage")
        for stage, seconds in last.seconds.items():
            stages.labels(str(store.location), stage).set(seconds)
    with suppress(InputError, RunError, OSError):  # The figures above matter most where these cannot be had.
        _add_version(gauges, Snapshot(store, store.published()))
    return generate_latest(gauges.registry)


def _add_version(gauges: _Gauges, snapshot: Snapshot) -> None:
    catalog = snapshot.catalog
    gauges.set("version", "The published version.", snapshot.manifest.version)
    gauges.set("images", "Its image files.", count_files(catalog))
    gauges.set("skipped_files", "The files that it could not use.", count_files(catalog, "id < 0"))
    gauges.set("training_images", "The images that it learnt from.", catalog.n_training)
    gauges.set("tags", "The tags that it can propose.", len(catalog.vocabulary))
    measures = snapshot[Evaluation].summary.measures
    gauges.set("mean_average_precision", "Its mAP, from 0 to 1, where that is measured.", measures.get("map"))
