"""The Prefect servers that we start: a temporary one for a run, or a full one for a schedule."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

import httpx
from prefect.events.worker import EventsWorker
from prefect.logging.handlers import APILogWorker
from prefect.settings import PREFECT_API_URL, PREFECT_UI_ENABLED, get_current_settings, temporary_settings

from tagprop.errors import InputError, RunError

from .access import prepare_access, protect_server
from .watchdog import end_with_this_process

_STOP_SECONDS = 10


class ServerError(RunError):
    """A Prefect server of ours did not start."""


@contextmanager
def temporary_server() -> Iterator[str]:
    """A server with no page and no schedules.

    Prefect could start it too, but then prints the server's tracebacks, and restarts a failing one for ever.
    """
    if not get_current_settings().server.ephemeral.enabled:
        raise ServerError("Prefect's settings allow no temporary server.")
    prepare_access()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    arguments = ["uvicorn", "--factory", "prefect.server.api.server:create_app", "--host", "127.0.0.1"]
    environment = {"PREFECT_UI_ENABLED": "0", "PREFECT__SERVER_EPHEMERAL": "1"}
    api = f"http://127.0.0.1:{port}/api"
    server = _running([*arguments, "--port", str(port)], api, environment, stderr=subprocess.DEVNULL)
    with server, temporary_settings({PREFECT_UI_ENABLED: False}):
        try:
            yield api
        finally:  # Prefect sends these in the background, and at exit would wait for a server that is gone.
            EventsWorker.drain_all()
            APILogWorker.drain_all()


@contextmanager
def server_for_schedule(port: int) -> Iterator[str]:
    """The configured server, or else a new one at this port. Gives the address of its API."""
    if configured := PREFECT_API_URL.value():
        yield configured.rpartition("@")[2]
        return
    api = f"http://127.0.0.1:{port}/api"
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except OSError:
        raise InputError(
            f"Port {port} is in use. If a Prefect server is there, set PREFECT_API_URL={api}. "
            "Otherwise choose another `prefect_port`."
        ) from None
    protect_server(api)
    with _running(["tagprop_flows.prefect_server", "127.0.0.1", str(port)], api, {"PREFECT_API_URL": api}):
        yield api


@contextmanager
def _running(
    arguments: list[str], api: str, environment: dict[str, str], stderr: int | None = None
) -> Iterator[None]:
    """Start `python -m` with these arguments, and point Prefect at that server once it answers."""
    command, quiet = [sys.executable, "-m", *arguments], subprocess.DEVNULL
    # In its own session the server outlasts Ctrl-C, and can record that a run or a schedule was stopped.
    process = subprocess.Popen(
        command,
        env=os.environ | environment,
        stdin=quiet,
        stdout=quiet,
        stderr=stderr,
        start_new_session=True,
    )
    end_with_this_process(process.pid)
    try:
        _wait_until_up(api, process)
        with temporary_settings({PREFECT_API_URL: api}):
            yield
    finally:
        process.terminate()
        try:
            process.wait(_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            process.kill()


def _wait_until_up(api: str, process: "subprocess.Popen[bytes]") -> None:
    deadline = time.monotonic() + get_current_settings().server.ephemeral.startup_timeout_seconds
    with httpx.Client(trust_env=False) as client:
        while process.poll() is None and time.monotonic() < deadline:
            try:
                client.get(f"{api}/health").raise_for_status()
                return
            except httpx.HTTPError:
                time.sleep(0.1)
    raise ServerError("Prefect's server did not start. Run `prefect server start` to see why.")
