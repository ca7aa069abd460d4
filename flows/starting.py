"""Prefect's temporary server and a local cluster each take seconds to start, so they start side by side."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar

from distributed import Client
from prefect.settings import PREFECT_API_URL, PREFECT_SERVER_ALLOW_EPHEMERAL_MODE

from tagprop.jobs.opening import local_client
from tagprop.jobs.pipeline import import_stages
from tagprop.settings import Settings

# For the flow, whose parameters must be plain data.
STARTED_CLIENT: ContextVar[Client | None] = ContextVar("client", default=None)


def has_server() -> bool:
    return bool(PREFECT_API_URL.value())


@contextmanager
def head_start(settings: Settings) -> Iterator[None]:
    with ExitStack() as stack:
        if not (has_server() or settings.scheduler) and PREFECT_SERVER_ALLOW_EPHEMERAL_MODE.value():
            from prefect.server.api.server import SubprocessASGIServer  # Slow to load, and only then in use.

            with ThreadPoolExecutor(1) as pool:
                starting = pool.submit(SubprocessASGIServer().start)
                client = stack.enter_context(local_client(settings))
                client.run(import_stages)
                starting.result()
            stack.callback(STARTED_CLIENT.reset, STARTED_CLIENT.set(client))
        yield
