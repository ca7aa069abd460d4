"""The record of past runs."""

from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from tagprop.errors import DamagedError
from tagprop.store import records
from tagprop.store.locations import Location
from tagprop.store.root import Store

KEPT_RUNS = 400
KEPT_REPORTS = 30


class RunRecord(BaseModel):
    id: str
    started: str
    outcome: Literal["running", "published", "unchanged", "failed", "cancelled", "killed"] = "running"
    message: str = ""
    version: int = 0
    read: int = 0
    described: int = 0
    searched_pairs: int = 0
    trained: bool = False
    changes: dict[str, int] = {}
    seconds: dict[str, float] = {}
    warnings: list[str] = []
    links: dict[str, str] = {}
    measures: dict[str, float] = {}


def save(store: Store, record: RunRecord) -> None:
    (store.location / "runs" / f"{record.id}.json").write(records.encode(record.model_dump()))


def past_runs(store: Store, n_runs: int) -> list[RunRecord]:
    """The latest runs, oldest first."""
    runs = []
    for name in (store.location / "runs").names()[-n_runs:]:
        with suppress(DamagedError):
            runs.append(RunRecord.model_validate(records.read(store.location / "runs" / name)))
    return runs


def close_abandoned(store: Store, current_id: str) -> None:
    """Record as killed the runs that still count as running, which a new holder of the lock can tell."""
    for record in past_runs(store, 3):
        if record.outcome == "running" and record.id != current_id:
            save(store, record.model_copy(update={"outcome": "killed"}))


def report_location(store: Store, record: RunRecord) -> Location:
    return store.location / "reports" / f"{record.id}.html"


def trim(store: Store) -> None:
    for folder, kept in ((store.location / "runs", KEPT_RUNS), (store.location / "reports", KEPT_REPORTS)):
        for name in folder.names()[:-kept]:
            (folder / name).remove()
