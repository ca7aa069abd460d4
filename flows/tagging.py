"""The Prefect flows: one task for each stage."""

from collections.abc import Callable
from functools import partial
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import deployment, flow_run
from prefect.states import Cancelled

from tagprop.errors import DamagedError, InputError
from tagprop.jobs import pipeline
from tagprop.jobs.context import Context
from tagprop.jobs.opening import open_run
from tagprop.settings import Settings
from tagprop.store.lock import BusyError, LockedError
from tagprop.store.manifest import Manifest

from .access import prepare_access
from .artifacts import FlowObserver
from .starting import STARTED_CLIENT, has_server
from .watchdog import end_with_this_process
from .watching import tell_of_crash, watched_settings

# A flow reaches its server before its own code runs, so this cannot wait until one is called.
prepare_access()


def _is_transient(_task: Any, _run: Any, state: Any) -> bool:
    """Bad input and a lost lock would fail again. Damage has its own remedy, in `run_stages`."""
    return not isinstance(state.result(raise_on_failure=False), InputError | LockedError | DamagedError)


def _as_task(context: Context, name: str, work: Callable[[], Manifest]) -> Manifest:
    """A stage resumes from its finished chunks, so a retry repeats little."""

    @task(
        name=name,
        task_run_name=name,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=context.settings.retries,
        retry_delay_seconds=context.settings.retry_seconds,
        retry_condition_fn=_is_transient,
    )
    def attempt() -> Manifest:
        try:
            return work()
        except Exception as error:
            if not isinstance(error, InputError | LockedError | DamagedError):
                context.cluster.observer.warn(f"The {name} stage failed: {error}")
            raise

    return attempt()


def _run(settings: Settings) -> int:
    if not has_server():
        from prefect.server.api.server import SubprocessASGIServer  # Slow to load, and only then in use.

        if temporary_server := SubprocessASGIServer().server_process:
            end_with_this_process(temporary_server.pid)
    with (
        FlowObserver(settings.quiet) as observer,
        open_run(settings, observer, STARTED_CLIENT.get()) as context,
    ):
        # The temporary server has no page. A configured address may hold a password, which is not kept.
        if has_server() and "@" not in (link := flow_run.ui_url or "@"):
            context.journal.record.links["Prefect"] = link
        published = pipeline.run_stages(context, partial(_as_task, context))
        observer.results(context.open(published))
        return published.version


def _run_watched(config: str | None, flags: dict[str, Any]) -> Any:
    try:
        with watched_settings(config, flags) as (settings, _):
            return _run(settings)
    except BusyError as error:
        if not deployment.id:
            raise
        # It came due while the last still works. The next one does its work as well.
        return Cancelled(message=str(error))


def _on_crash(_flow: Any, run: Any, _state: Any) -> None:
    """The schedule's process calls this where a run's own was killed, as for lack of memory."""
    if run.deployment_id:
        began = run.start_time or run.expected_start_time
        tell_of_crash(run.parameters.get("config"), run.parameters.get("settings") or {}, began)


@flow(name="tagprop", persist_result=False, on_crashed=[_on_crash])
def tag_collection(config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """Bring a store up to date with its images, and give the version that is then published.

    `config` is a TOML file, read at each run. `settings` overrule it.
    """
    return _run_watched(config, settings or {})


@flow(name="tagprop-experiment", persist_result=False)
def reproduce(experiment: str, config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """As `tag_collection`, and then sweep the variants and K into the folder `experiment`."""
    return _run_watched(config, (settings or {}) | {"experiment": experiment})
