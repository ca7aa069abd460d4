"""The Prefect flows: one task for each stage."""

from collections.abc import Mapping
from typing import Any

from prefect import flow, task
from prefect.cache_policies import NO_CACHE
from prefect.runtime import flow_run
from prefect.settings import PREFECT_API_URL

from tagprop.errors import DamagedError, InputError
from tagprop.jobs import pipeline
from tagprop.jobs.state import Run, open_run
from tagprop.settings import Settings
from tagprop.store.lock import LockedError

from .artifacts import FlowObserver
from .watchdog import end_with_this_process


def _is_transient(_task: Any, _run: Any, state: Any) -> bool:
    """Bad input and a lost lock would fail again. Damage has its own remedy, in `run_stages`."""
    return not isinstance(state.result(raise_on_failure=False), InputError | LockedError | DamagedError)


def _as_task(name: str, stage: pipeline.Stage, settings: Settings) -> pipeline.Stage:
    """A stage resumes from its finished chunks, so a retry repeats little."""

    def call(run: Run) -> None:
        @task(
            name=name,
            task_run_name=name,
            cache_policy=NO_CACHE,
            persist_result=False,
            retries=settings.retries,
            retry_delay_seconds=settings.retry_seconds,
            retry_condition_fn=_is_transient,
        )
        def attempt() -> None:
            try:
                stage(run)
            except Exception as error:
                if not isinstance(error, InputError | LockedError | DamagedError):
                    run.cluster.observer.warn(f"The {name} stage failed: {error}")
                raise

        attempt()

    return call


def _run(settings: Settings) -> int:
    def as_tasks(stages: Mapping[str, pipeline.Stage]) -> dict[str, pipeline.Stage]:
        return {name: _as_task(name, stage, settings) for name, stage in stages.items()}

    if not PREFECT_API_URL.value():
        from prefect.server.api.server import SubprocessASGIServer  # Slow to load, and only then in use.

        if temporary_server := SubprocessASGIServer().server_process:
            end_with_this_process(temporary_server.pid)
    with FlowObserver() as observer, open_run(settings, observer) as run:
        # The temporary server has no page. A configured address may hold a password, which is not kept.
        if PREFECT_API_URL.value() and "@" not in (link := flow_run.ui_url or "@"):
            run.record.links["Prefect"] = link
        pipeline.run_stages(run, as_tasks(pipeline.STAGES))
        for stage in as_tasks(pipeline.extra_stages(settings)).values():
            stage(run)
        observer.results(run.snapshot)
        return run.record.version


@flow(name="tagprop", persist_result=False)
def tag_collection(config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """Bring a store up to date with its images, and give the version that is then published.

    `config` is a TOML file, read at each run. `settings` overrule it.
    """
    return _run(Settings.load(config, **settings or {}))


@flow(name="tagprop-experiment", persist_result=False)
def reproduce(experiment: str, config: str | None = None, settings: dict[str, Any] | None = None) -> int:
    """As `tag_collection`, and then sweep the variants and K into the folder `experiment`."""
    return _run(Settings.load(config, **(settings or {}) | {"experiment": experiment}))
