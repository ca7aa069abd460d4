"""Whether a store's runs go well. It needs only their records, and so answers where all else is damaged."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from tagprop.errors import InputError
from tagprop.store import history
from tagprop.store.history import RunRecord
from tagprop.store.root import Store

State = Literal["healthy", "failed", "stale"]


@dataclass(frozen=True)
class Health:
    last_run: RunRecord | None  # The last that succeeded or failed, and so was neither cancelled nor skipped.
    last_success: datetime | None
    is_running: bool
    max_age_hours: float

    @property
    def age_hours(self) -> float | None:
        return (datetime.now(UTC) - self.last_success).total_seconds() / 3600 if self.last_success else None

    @property
    def state(self) -> State:
        if self.last_run and self.last_run.has_failed:
            return "failed"
        return "stale" if self.age_hours is None or self.age_hours > self.max_age_hours else "healthy"

    @property
    def statement(self) -> str:
        if self.last_success is None:
            success = "No run has succeeded yet."
        else:
            limit = f", which is past the limit of {self.max_age_hours:g}" * (self.state == "stale")
            success = f"The last success was {self.age_hours:.1f} hours ago{limit}."
        return " ".join(
            filter(None, [failure_of(self.last_run), success, "A run is at work." * self.is_running])
        )

    def as_data(self) -> dict[str, Any]:
        return {
            "state": self.state,
            "statement": self.statement,
            "running": self.is_running,
            "last_success": self.last_success and self.last_success.isoformat(),
            "last_run": self.last_run and self.last_run.model_dump(),
        }


def health_of(store: Store, max_age_hours: float) -> Health:
    if not store.is_claimed and not store.versions():
        raise InputError(f"There is no store at {store.location}. If it is on a share, is that mounted?")
    runs = _since_a_success(store)
    success = next((run.finished or run.started for run in runs if run.has_succeeded), "")
    if not success and (published := store.latest()) and not published.to_come:
        success = published.created  # Its run's record has been dropped.
    is_running = any(run.outcome == "running" for run in runs)
    return Health(
        _last_to_end(runs), datetime.fromisoformat(success) if success else None, is_running, max_age_hours
    )


def last_verdict(store: Store, but_for: str = "") -> RunRecord | None:
    """The last run that succeeded or failed, but for the one with that id."""
    return _last_to_end(_since_a_success(store, but_for))


def _since_a_success(store: Store, but_for: str = "") -> list[RunRecord]:
    """Newest first, with that success."""
    runs = []
    for run in history.newest_first(store):
        if run.id != but_for:
            runs.append(run)
            if run.has_succeeded:
                break
    return runs


def _last_to_end(runs: list[RunRecord]) -> RunRecord | None:
    """A long run may succeed after a later one has been refused."""
    verdicts = (run for run in runs if run.has_failed or run.has_succeeded)
    return max(verdicts, key=lambda run: run.finished or run.started, default=None)


def failure_of(run: RunRecord | None) -> str:
    if not (run and run.has_failed):
        return ""
    cause, began = (run.message or history.KILLED).removesuffix("."), datetime.fromisoformat(run.started)
    return (
        f"The last run failed: {cause}{'.' * (cause[-1:] != '?')} It began at {began:%H:%M UTC on %Y-%m-%d}."
    )
