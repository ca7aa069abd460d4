"""Starting a local cluster or joining one, and checking that its workers can do the job."""

import logging
import os
import warnings
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import dask
from dask.system import CPU_COUNT
from distributed import Client, LocalCluster, Security, performance_report
from distributed.system import MEMORY_LIMIT

from tagprop.cluster.dashboard import only_our_origins
from tagprop.cluster.observer import Observer
from tagprop.cluster.on_dask import GPU, DaskCluster
from tagprop.errors import InputError, RunError
from tagprop.features.encoders.devices import THREADS, VISIBLE_GPUS
from tagprop.settings import Settings
from tagprop.store.files.locations import Location

# Dask gives up a local worker for good if it is away 15 seconds after any of its deaths. A file that crashes
# its decoder kills a worker several times in a row, so that worker is often away just then.
KEEP_LOST_WORKERS = {"distributed.deploy.lost-worker-timeout": "52w"}


@contextmanager
def connect(
    settings: Settings,
    observer: Observer,
    usual_worker_gb: float,
    client: Client | None = None,
    find_gpus: Callable[[], list[str]] = list,
) -> Iterator[DaskCluster]:
    """The given client's cluster, else the configured scheduler's, else a new one on this machine."""
    with ExitStack() as stack:
        if client is None:
            client = stack.enter_context(
                _join(settings) if settings.scheduler else start_local(settings, usual_worker_gb, find_gpus())
            )
        cluster = DaskCluster(client, observer, settings.worker_wait)
        observer.dashboard(client.dashboard_link)
        cluster.check_versions()
        if settings.performance_report:
            if not Location(settings.performance_report).parent.exists():
                raise InputError(
                    f"There is no folder for the performance report {settings.performance_report}."
                )
            stack.enter_context(client.as_current())
            stack.enter_context(performance_report(settings.performance_report, mode="inline"))
        yield cluster


def local_workers(settings: Settings, usual_worker_gb: float) -> tuple[int, float]:
    """How many workers, and the bytes of each. By default one for each core, where the memory suffices."""
    usual = (settings.memory or usual_worker_gb) * 1e9
    workers = settings.workers or max(1, min(CPU_COUNT, int(MEMORY_LIMIT // usual)))
    return workers, min(settings.memory * 1e9, MEMORY_LIMIT) if settings.memory else MEMORY_LIMIT / workers


@contextmanager
def start_local(settings: Settings, usual_worker_gb: float, gpus: list[str]) -> Iterator[Client]:
    """Each GPU goes to one worker, and the other workers see none."""
    workers, memory = local_workers(settings, usual_worker_gb)
    # Where the memory allows fewer workers than there are cores, `fast` computes on those that are left.
    environment = {} if settings.workers else {THREADS: os.environ.get(THREADS) or str(CPU_COUNT // workers)}
    with only_our_origins(settings.dashboard), dask.config.set(KEEP_LOST_WORKERS), ExitStack() as stack:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Port .* is already in use")
            local = LocalCluster(
                n_workers=0 if gpus else workers,
                memory_limit=int(memory),
                threads_per_worker=1,
                env=environment,
                host="127.0.0.1",
                # Whoever reaches a cluster can run code, and every user of the machine reaches loopback.
                # So the cluster admits only the holders of a key that Dask generates for it.
                protocol="tls://",
                security=True,
                dashboard_address=settings.dashboard,
                worker_dashboard_address="127.0.0.1:0",
                # A failed task reaches the user through the driver.
                silence_logs=logging.CRITICAL,
            )
        client = stack.enter_context(Client(stack.enter_context(local), set_as_default=False))
        if gpus:
            for number in range(workers):
                gpu = gpus[number] if number < len(gpus) else ""
                options = {
                    "env": environment | {VISIBLE_GPUS: gpu or "-1"},
                    "resources": {GPU: 1} if gpu else None,
                }
                local.worker_spec[number] = local.new_spec | {"options": local.new_spec["options"] | options}
            local.scale(workers)
            client.wait_for_workers(workers, settings.worker_wait)
        yield client


class _ClosingClient(Client):
    """Closes at once if it cannot start.

    Dask leaves that to the garbage collector, which may then wait for a lock that the next client holds.
    """

    def start(self, **options: Any) -> None:
        try:
            super().start(**options)
        except BaseException:
            self.close()
            raise


def _join(settings: Settings) -> Client:
    security = None
    if settings.tls_ca or settings.tls_certificate or settings.tls_key:
        for name in ("tls_ca", "tls_certificate"):
            if not (path := getattr(settings, name)) or not Location(path).exists():
                raise InputError(f"TLS needs `{name}` to name a file.")
        if not (settings.scheduler or "").startswith("tls://"):
            raise InputError("With TLS settings, the scheduler's address must start with tls://.")
        security = Security(
            require_encryption=True,
            tls_ca_file=settings.tls_ca,
            tls_client_cert=settings.tls_certificate,
            tls_client_key=settings.tls_key,
        )
    try:
        return _ClosingClient(
            settings.scheduler, security=security, timeout=settings.worker_wait, set_as_default=False
        )
    except (ValueError, TypeError) as error:
        raise InputError(f"Cannot use the scheduler address {settings.scheduler}: {error}") from None
    except OSError as error:
        raise RunError(f"Cannot reach the Dask scheduler at {settings.scheduler}: {error}") from None
