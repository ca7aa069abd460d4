"""Starting a run: as a Prefect flow, or without Prefect. Prefect is slow to import, so it loads late."""

import os
from functools import partial
from pathlib import Path

from tagprop.jobs.opening import may_be_small, open_run
from tagprop.jobs.pipeline import run_stages
from tagprop.settings import Settings

from .progress import ConsoleObserver
from .retrying import with_retries


def start_run(settings: Settings, always_as_flow: bool = False) -> int:
    """Run the stages, and give the published version. A configured server sees every run."""
    observer = ConsoleObserver(settings.quiet)
    if _has_configured_server():
        return _run_as_flow(settings)
    if always_as_flow or not may_be_small(settings):
        from httpx import HTTPError
        from prefect.exceptions import PrefectException

        from .servers import ServerError, temporary_server

        observer.note("Starting Prefect and Dask.")
        try:
            with temporary_server():
                return _run_as_flow(settings)
        except Exception as error:
            server_errors = ServerError, HTTPError, PrefectException
            if not (isinstance(error, server_errors) or isinstance(error.__cause__, server_errors)):
                raise
            observer.warn("Prefect's temporary server is not available, so this run goes on without it.")
    with observer, open_run(settings, observer) as context:
        return run_stages(context, partial(with_retries, settings, observer)).version


def _run_as_flow(settings: Settings) -> int:
    from .tagging import reproduce, tag_collection

    if settings.experiment:
        return reproduce(settings.experiment, settings=settings.as_flags())
    return tag_collection(settings=settings.as_flags())


def _has_configured_server() -> bool:
    """Prefect is asked only if one of the places that it reads a server's address from exists."""
    home = Path(os.environ.get("PREFECT_HOME", "~/.prefect")).expanduser()
    files = home / "profiles.toml", Path(".env"), Path("prefect.toml"), Path("pyproject.toml")
    if not (
        {"PREFECT_API_URL", "PREFECT_PROFILES_PATH"} & set(os.environ) or any(map(os.path.exists, files))
    ):
        return False
    from prefect.settings import PREFECT_API_URL

    return bool(PREFECT_API_URL.value())
