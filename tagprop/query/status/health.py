"""Whether a store's runs go well. Their records are enough, so it answers where all else is damaged."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, Literal

from tagprop.errors import InputError, RunError
from tagprop.store import history
from tagprop.store.failed_exports import failed_exports
from tagprop.store.history import RunRecord
from tagprop.store.root import Store
from tagprop.store.snapshot import damaged_versions

State = Literal["healthy", "failed", "stale"]


@dataclass(frozen=True)
class Health:
    last_run: RunRecord | None  # The last that succeeded or failed, and so was neither cancelled nor skipped.
    last_success: datetime | None
    is_running: bool
    max_age_hours: float
    faults: tuple[str, ...] = ()  # Failures other than a run's, each as a statement.

    @property
    def age_hours(self) -> float | None:
        """The age of the last success. None where there is none, or a wrong clock has hidden its age."""
        if not self.last_success or history.is_in_the_future(self.last_success):
            return None
        return max(0, (datetime.now(UTC) - self.last_success).total_seconds() / 3600)

    @property
    def state(self) -> State:
        if self.faults or (self.last_run and self.last_run.has_failed):
            return "failed"
        return "stale" if self.age_hours is None or self.age_hours > self.max_age_hours else "healthy"

    @property
    def statement(self) -> str:
        if self.last_success is None:
            success = "No run has succeeded yet."
        elif self.age_hours is None:
            success = (
                f"The last success is dated in the future, {self.last_success:%H:%M UTC on %Y-%m-%d}, so its "
                "age is unknown. Check the machines' clocks."
            )
        else:
            limit = f", which is past the limit of {self.max_age_hours:g}" * (self.state == "stale")
            success = f"The last success was {self.age_hours:.1f} hours ago{limit}."
        sentences = [failure_of(self.last_run), *self.faults, success, "A run is at work." * self.is_running]
        return " ".join(filter(None, sentences))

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
    last_success = datetime.fromisoformat(success) if success else None
    return Health(_last_to_end(runs), last_success, is_running, max_age_hours, _faults_of(store))


def _faults_of(store: Store) -> tuple[str, ...]:
    faults = failed_exports(store)
    with suppress(InputError, RunError):  # A run meets these too, and records them.
        for version in damaged_versions(store):
            faults.append(f"Version {version} is not whole. The next `tagprop run` mends it.")
    return tuple(faults)


def current_failure(store: Store) -> str:
    """What `status` and every page say of a failed run or export, until one succeeds."""
    return " ".join(filter(None, [failure_of(last_finished_run(store)), *failed_exports(store)]))


def last_finished_run(store: Store, but_for: str = "") -> RunRecord | None:
    """The last run that succeeded or failed, but for the one with that id."""
    return _last_to_end(_since_a_success(store, but_for))


def _since_a_success(store: Store, but_for: str = "") -> list[RunRecord]:
    """List the runs back to the last success, newest first."""
    runs = []
    for run in history.newest_first(store):
        if run.id != but_for:
            runs.append(run)
            if run.has_succeeded:
                break
    return runs


def _last_to_end(runs: list[RunRecord]) -> RunRecord | None:
    """Find the run that ended last. A long run may succeed after a later one has been refused."""

    def end_of(run: RunRecord) -> tuple[int, int, str]:
        """Of two that ended with no run begun in between, the one that began first was the long one."""
        time = run.finished or run.started  # This decides only among the records of earlier releases.
        is_believable = not history.is_in_the_future(datetime.fromisoformat(time))
        return run.last_sequence, -run.sequence, time if is_believable else ""

    return max((run for run in runs if run.has_failed or run.has_succeeded), key=end_of, default=None)


def failure_of(run: RunRecord | None) -> str:
    if not (run and run.has_failed):
        return ""
    cause, began = (run.message or history.KILLED).removesuffix("."), datetime.fromisoformat(run.started)
    stop = "" if cause.endswith("?") else "."
    return f"The last run failed: {cause}{stop} It began at {began:%H:%M UTC on %Y-%m-%d}."
