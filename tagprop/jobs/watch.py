"""Reporting how a run ended, wherever it failed: in its record, in the metrics, and in a notice."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from datetime import datetime
from functools import partial

from tagprop.errors import InputError, RunError
from tagprop.jobs.journal import RUN_ID
from tagprop.jobs.notices import check_addresses, send_notice
from tagprop.query.status.health import Health, health_of, last_finished_run
from tagprop.settings import Settings
from tagprop.store import history
from tagprop.store.failed_exports import failed_exports, note_export
from tagprop.store.files.locations import Location
from tagprop.store.files.replacing import replacing
from tagprop.store.history import RunRecord
from tagprop.store.root import Store, now
from tagprop.views.metrics import metrics_of

Warn = Callable[[str], None]
_OUT_OF_REACH = (InputError, RunError, OSError)


@contextmanager
def watched(settings: Settings, warn: Warn) -> Iterator[str]:
    """Wrap a whole run, and give its id. Where a command and its flow both do so, only the outer one acts."""
    if RUN_ID.get():
        yield RUN_ID.get()
        return
    record = RunRecord(id=history.new_id(), started=now())
    token = RUN_ID.set(record.id)
    try:
        check_addresses(settings)
        yield record.id
    except BaseException as error:
        record.end_with(error)
        raise
    finally:
        RUN_ID.reset(token)
        _conclude(settings, record, warn)


def after_crash(settings: Settings, began: datetime, warn: Warn) -> None:
    """Report a run whose process was killed, unless that run had reported its end itself."""
    record = RunRecord(id=history.new_id(), started=now(), outcome="killed", message=history.KILLED)
    with suppress(*_OUT_OF_REACH):
        runs = history.newest_first(Store(Location(settings.require_store())))
        last = next((run for run in runs if run.outcome not in ("skipped", "running")), None)
        if last and _started_since(last, began):
            if last.outcome != "killed":
                return
            record = last
    _conclude(settings, record, warn)


def _started_since(run: RunRecord, began: datetime) -> bool:
    started = datetime.fromisoformat(run.started)
    return started >= began.replace(microsecond=0) and not history.is_in_the_future(started)


def after_export(settings: Settings, format_name: str, folder: str, failure: str, warn: Warn) -> None:
    """Report an export that was made outside a run. `failure` is empty if the export skipped nothing."""
    store = Store(Location(settings.require_store()))
    failed_before = failed_exports(store)
    with _warning_on_failure("leave the export's record", warn):
        note_export(store, format_name, folder, failure)
    has_recovered = failed_before and not failed_exports(store)
    if (failure or has_recovered) and settings.metrics_file:
        with _warning_on_failure("write the metrics", warn):
            health = health_of(store, settings.max_age_hours)
            _save_metrics(settings, replace(health, faults=(failure,)) if failure else health)
    with _warning_on_failure("notify", warn):
        if failure:
            send_notice(settings, "an export failed", failure, True)
        elif has_recovered:
            text = f"An export succeeded. Before it: {failed_before[-1]}"
            send_notice(settings, "exports have recovered", text, False)


@contextmanager
def _warning_on_failure(purpose: str, warn: Warn) -> Iterator[None]:
    try:
        yield
    except _OUT_OF_REACH as error:
        warn(f"Could not {purpose}: {error}")


def _conclude(settings: Settings, record: RunRecord, warn: Warn) -> None:
    """The outcome is still `running` if the run went well. A step that fails here only gives a warning."""
    steps = {"leave the run's record": _keep_record, "write the metrics": _write_metrics, "notify": _notify}
    for purpose, step in steps.items():
        with _warning_on_failure(purpose, warn):
            step(settings, record)


def _store_in_reach(settings: Settings) -> Store | None:
    """The store, unless its drive is not mounted, its folder is not ours, or its format is newer."""
    with suppress(InputError, OSError):
        store = Store(Location(settings.require_store()))
        with suppress(RunError):  # A damaged manifest is a failure to record.
            store.latest()
        return store if store.is_claimed else None
    return None


def _keep_record(settings: Settings, record: RunRecord) -> None:
    if record.outcome == "running" or not (store := _store_in_reach(settings)):
        return
    stored = history.find(store, record.id) or record
    history.save(store, stored.model_copy(update=record.model_dump(include={"outcome", "message"})))
    history.trim(store)


def _write_metrics(settings: Settings, record: RunRecord) -> None:
    if not (settings.metrics_file and settings.store):
        return
    health = Health(record, None, False, settings.max_age_hours)
    with suppress(*_OUT_OF_REACH):
        health = health_of(Store(Location(settings.store)), settings.max_age_hours)
    if record.has_failed and health.state != "failed":  # A store that is full has not taken the record.
        health = replace(health, last_run=record)
    _save_metrics(settings, health)


def _save_metrics(settings: Settings, health: Health) -> None:
    with replacing(Location(settings.metrics_file or "")) as file:
        file.write(metrics_of(Store(Location(settings.require_store())), health))


def _notify(settings: Settings, record: RunRecord) -> None:
    send = partial(send_notice, settings)
    if record.has_failed:
        send("a run failed", record.message, True)
    elif record.outcome == "running" and settings.notify and (store := _store_in_reach(settings)):
        before = last_finished_run(store, but_for=record.id)
        if before and before.has_failed:
            send("runs have recovered", f"A run succeeded. The one before failed: {before.message}", False)
