"""The record of past runs.

A clock may be wrong, so records are ordered by a sequence number, which leads the name of each one's file.
"""

import re
import uuid
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice
from typing import Literal, NamedTuple

from pydantic import BaseModel

from tagprop.store import records
from tagprop.store.files.locations import Location, printable
from tagprop.store.lock import BusyError, Lock
from tagprop.store.root import Store, now

KEPT_RUNS = 400
KEPT_REPORTS = 30
KILLED = "It was killed, or its machine went down."
MAX_CLOCK_SKEW = timedelta(minutes=5)
_ID = r"[0-9]{8}T[0-9.]+-[0-9a-f]+"
_FILE_NAME = rf"(?:([0-9]+)-)?({_ID})\.json"  # Records of earlier releases have no sequence number.

# A run is `skipped` where another held the store.
Outcome = Literal["running", "published", "unchanged", "failed", "cancelled", "killed", "skipped"]


class RunRecord(BaseModel):
    id: str
    started: str
    finished: str = ""  # Empty while it runs, where it was killed, and in the records of release 0.1.0.
    sequence: int = 0  # Its place among the store's runs, from 1. Records of earlier releases have 0.
    last_sequence: int = 0  # The highest in the store when it was last saved, which orders the runs' ends.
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
    files = _files(store)
    own = next((file for file in files if file.id == record.id), None)
    highest = files[-1].sequence if files else 0
    record.sequence = own.sequence if own else highest + 1
    if not (own and record.outcome == "killed"):  # Nobody knows when a killed run ended.
        record.last_sequence = max(highest, record.sequence)
    if record.outcome not in ("running", "killed"):
        record.finished = now()
    name = own.name if own else f"{record.sequence:08}-{record.id}.json"
    (store.location / "runs" / name).write(records.encode(record.model_dump()))


def find(store: Store, run_id: str) -> RunRecord | None:
    return next((_read(store, file) for file in _files(store) if file.id == run_id), None)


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


def trim(store: Store, n_reports: int = KEPT_REPORTS) -> int:
    """Remove the oldest records and reports. Gives the number of reports removed."""
    files, reports = _files(store), store.location / "reports"
    places = {f"{file.id}.html": place for place, file in enumerate(files)}
    newest_reports = sorted(reports.names(rf"{_ID}\.html"), key=lambda name: -places.get(name, -1))
    for name in newest_reports[n_reports:]:
        (reports / name).remove()
    for file in files[:-KEPT_RUNS]:
        (store.location / "runs" / file.name).remove()
    return len(newest_reports[n_reports:])


def is_in_the_future(time: datetime) -> bool:
    return time > datetime.now(UTC) + MAX_CLOCK_SKEW


class _File(NamedTuple):
    sequence: int
    id: str
    name: str


def _files(store: Store) -> list[_File]:
    """Oldest first. Among records with no sequence number, one from the future cannot be the newest."""
    matches = (re.fullmatch(_FILE_NAME, name) for name in (store.location / "runs").names())
    files = [_File(int(match[1] or 0), match[2], match[0]) for match in matches if match]
    latest_id = f"{datetime.now(UTC) + MAX_CLOCK_SKEW:%Y%m%dT%H%M%S}"
    return sorted(files, key=lambda file: (file.sequence, file.id < latest_id, file.id))


def _read(store: Store, file: _File) -> RunRecord | None:
    fields = records.read_or(store.location / "runs" / file.name, None)
    return fields and RunRecord.model_validate(fields)


def _as_stored(store: Store) -> Iterator[RunRecord]:
    return filter(None, (_read(store, file) for file in reversed(_files(store))))


def _as_killed(record: RunRecord) -> RunRecord:
    return record.model_copy(update={"outcome": "killed", "message": KILLED})
