"""The record of past runs."""

import uuid
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Literal

from pydantic import BaseModel

from tagprop.errors import DamagedError
from tagprop.store import records
from tagprop.store.locations import Location, printable
from tagprop.store.lock import BusyError, Lock
from tagprop.store.root import Store, now

KEPT_RUNS = 400
KEPT_REPORTS = 30
KILLED = "It was killed, or its machine went down."
_FILE_NAME = r"[0-9]{8}T[0-9.]+-[0-9a-f]+\.(json|html)"

# A run is `skipped` where another held the store.
Outcome = Literal["running", "published", "unchanged", "failed", "cancelled", "killed", "skipped"]


class RunRecord(BaseModel):
    id: str
    started: str
    finished: str = ""  # Empty while it runs, where it was killed, and in the records of release 0.1.0.
    outcome: Outcome = "running"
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

    @property
    def has_succeeded(self) -> bool:
        return self.outcome in ("published", "unchanged")

    @property
    def has_failed(self) -> bool:
        return self.outcome in ("failed", "killed")

    def end_with(self, error: BaseException) -> None:
        if isinstance(error, Exception):
            self.outcome = "skipped" if isinstance(error, BusyError) else "failed"
            self.message = printable(str(error)) or type(error).__name__
        else:
            self.outcome = "cancelled"


def new_id() -> str:
    return f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}"


def save(store: Store, record: RunRecord) -> None:
    if record.outcome not in ("running", "killed"):
        record.finished = now()
    (store.location / "runs" / f"{record.id}.json").write(records.encode(record.model_dump()))


def find(store: Store, run_id: str) -> RunRecord | None:
    with suppress(DamagedError):
        return RunRecord.model_validate(records.read(store.location / "runs" / f"{run_id}.json"))
    return None


def newest_first(store: Store) -> Iterator[RunRecord]:
    """A run that is stored as running, but cannot be the one that holds the lock, is given as killed."""
    may_run = True
    for record in _as_stored(store):
        if record.outcome == "running":
            if not (may_run and Lock(store.location).is_taken()):
                again = find(store, record.id) or record  # It may have finished just now.
                record = _as_killed(again) if again.outcome == "running" else again
            may_run = False
        yield record


def past_runs(store: Store, n_runs: int) -> list[RunRecord]:
    """The latest runs, oldest first."""
    return list(islice(newest_first(store), n_runs))[::-1]


def close_abandoned(store: Store, current_id: str) -> None:
    """Record as killed the runs that still count as running, which a new holder of the lock can tell."""
    for record in _as_stored(store):
        if record.has_succeeded:
            return
        if record.outcome == "running" and record.id != current_id:
            save(store, _as_killed(record))


def report_location(store: Store, record: RunRecord) -> Location:
    return store.location / "reports" / f"{record.id}.html"


def trim(store: Store) -> None:
    for folder, kept in ((store.location / "runs", KEPT_RUNS), (store.location / "reports", KEPT_REPORTS)):
        for name in folder.names(_FILE_NAME)[:-kept]:
            (folder / name).remove()


def _as_stored(store: Store) -> Iterator[RunRecord]:
    names = reversed((store.location / "runs").names(_FILE_NAME))
    return filter(None, (find(store, name.removesuffix(".json")) for name in names))


def _as_killed(record: RunRecord) -> RunRecord:
    return record.model_copy(update={"outcome": "killed", "message": KILLED})
