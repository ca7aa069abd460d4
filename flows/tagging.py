"""The Prefect flows: one task for each stage."""

from collections.abc import Callable
from datetime import datetime
from functools import partial
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment, flow_run
from prefect.settings import PREFECT_API_URL, PREFECT_UI_ENABLED
from prefect.states import Cancelled

from tagprop.jobs import pipeline
from tagprop.jobs.opening import open_run
from tagprop.jobs.watch import after_crash
from tagprop.settings import Settings
from tagprop.store.files.locations import Location, printable
from tagprop.store.lock import BusyError

from .access import prepare_access
from .artifacts import FlowObserver
from .progress import ConsoleObserver
from .retrying import NOT_RETRIED, try_stage
from .watchdog import end_with_this_process
from .watching import salvaged_settings, watched_settings

# A flow reaches its server before its own code runs, so this cannot wait until one is called.
prepare_access()


def _should_retry(_task: Any, _run: Any, state: Any) -> bool:
    return not isinstance(state.result(raise_on_failure=False), NOT_RETRIED)


def _as_task(settings: Settings, observer: FlowObserver, name: str, work: Callable[[], Any]) -> Any:
    """A stage resumes from its finished chunks, so a retry repeats little."""

    @task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=settings.retries,
        retry_delay_seconds=settings.retry_seconds,
        retry_condition_fn=_should_retry,
    )
    def stage() -> Any:
        return try_stage(observer, name, work)

    return stage()


def _run(settings: Settings) -> int:
    has_server = bool(PREFECT_API_URL.value())
    if not has_server:  # A user's program has called the flow, and Prefect has started a server for it.
        from prefect.server.api.server import SubprocessASGIServer  # Slow to load, and only then in use.

        if temporary_server := SubprocessASGIServer().server_process:
            end_with_this_process(temporary_server.pid)
    with FlowObserver(settings.quiet) as observer, open_run(settings, observer) as context:
        # A temporary server has no page. A configured address may hold a password, which is not kept.
        if has_server and PREFECT_UI_ENABLED.value() and "@" not in (link := flow_run.ui_url or "@"):
            context.journal.record.links["Prefect"] = link
        published = pipeline.run_stages(context, partial(_as_task, settings, observer))
        observer.results(context.open(published))
        return published.version


def _run_name() -> str:
    """The store's name and the time, such as "photos-store 2026-03-01 02:00"."""
    parameters = flow_run.parameters
    store = salvaged_settings(parameters.get("config"), parameters.get("settings") or {}).store
    return f"{printable(Location(store).name) if store else 'no store'} {datetime.now():%Y-%m-%d %H:%M}"


def _run_watched(config: str | None, flags: dict[str, Any]) -> Any:
    try:
        with watched_settings(config, flags) as (settings, _):
            return _run(settings)
    except BusyError as error:
        if not deployment.id:
            raise
        # This scheduled run came due while the last one still works. The next will do its work too.
        return Cancelled(message=str(error))


def _on_crash(_flow: Any, run: Any, _state: Any) -> None:
    """The schedule's process calls this where a run's own was killed, as for lack of memory."""
    if run.deployment_id:
        began = run.start_time or run.expected_start_time
        settings = salvaged_settings(run.parameters.get("config"), run.parameters.get("settings") or {})
        after_crash(settings, began, ConsoleObserver().warn)


@flow(name="tagprop", flow_run_name=_run_name, persist_result=False, on_crashed=[_on_crash])
def tag_collection(config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """Bring a store up to date with its images, and give the version that is then published.

    `config` is a TOML file, read at each run. `settings` overrule it.
    """
    return _run_watched(config, settings or {})


@flow(name="tagprop-experiment", flow_run_name=_run_name, persist_result=False)
def reproduce(experiment: str, config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """As `tag_collection`, and then sweep the variants and K into the folder `experiment`."""
    return _run_watched(config, (settings or {}) | {"experiment": experiment})
