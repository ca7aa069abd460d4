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


def metrics_of(store: Store, health: Health) -> bytes:
    registry, last, location = CollectorRegistry(), health.last_run, str(store.location)

    def gauge(name: str, meaning: str, value: float | None) -> None:
        if value is not None:
            Gauge(name, meaning, ["store"], "tagprop", registry=registry).labels(location).set(value)

    gauge("last_run_failed", "1 if the last run or export failed, or was killed.", health.state == "failed")
    gauge("running", "1 while a run is at work.", health.is_running)
    success = health.last_success.timestamp() if health.last_success and health.age_hours is not None else 0
    gauge("last_success_timestamp_seconds", "When a run last succeeded, or 0.", success)
    if last:
        started = datetime.fromisoformat(last.started).timestamp()
        gauge("last_run_timestamp_seconds", "When the last run began.", started)
        gauge("last_run_described_images", "The images that it described.", last.described)
        gauge("last_run_warnings", "The warnings that it gave.", len(last.warnings))
        meaning = "The time of each of its stages."
        stages = Gauge("last_run_stage_seconds", meaning, ["store", "stage"], "tagprop", registry=registry)
        for stage, seconds in last.seconds.items():
            stages.labels(location, stage).set(seconds)
    with suppress(InputError, RunError, OSError):  # The figures above matter most where these cannot be had.
        snapshot = Snapshot(store, store.published())
        catalog = snapshot.catalog
        gauge("version", "The published version.", snapshot.manifest.version)
        gauge("images", "Its image files.", count_files(catalog))
        gauge("skipped_files", "The files that it could not use.", count_files(catalog, "id < 0"))
        gauge("training_images", "The images that it learnt from.", catalog.n_training)
        gauge("tags", "The tags that it can propose.", len(catalog.vocabulary))
        measures = snapshot[Evaluation].summary.measures
        gauge("mean_average_precision", "Its mAP, from 0 to 1, where that is measured.", measures.get("map"))
    return generate_latest(registry)
