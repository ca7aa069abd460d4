"""Running tasks on a Dask cluster, whose workers may join, die or stall at any time."""

import asyncio
import concurrent.futures
import math
import threading
import time
import uuid
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import count
from typing import Any, Self

import dask
from dask.system import CPU_COUNT
from distributed import Client, Future, KilledWorker, get_worker

import tagprop
from tagprop.cluster.mapping import Cluster, FileTask, Task
from tagprop.cluster.observer import Observer
from tagprop.cluster.requirements import Place, require_on_this_worker, require_version, version_probe
from tagprop.cluster.trail import Trail
from tagprop.cluster.worker_setup import set_up_worker
from tagprop.errors import InputError, RunError
from tagprop.store.files.locations import Location

GPU = "GPU"  # The name of a worker's resource.
_POLL_SECONDS = 0.25
_TASKS_PER_GRAPH = 32  # Tasks may list their files, and one message with all would stall the scheduler.
_USUAL_GRAPH = "100 MB"  # So many tasks with their rows' labels. Dask would warn users of a tenth of that.


class DaskCluster(Cluster):
    def __init__(self, client: Client, observer: Observer, worker_wait: float) -> None:
        """A run fails once the cluster has had no usable worker for `worker_wait` seconds."""
        super().__init__(observer)
        self.client = client
        self._worker_wait = worker_wait
        self._resources: dict[str, int] | None = None
        self._places: dict[str, Place] = {}

    def check_versions(self) -> None:
        """The scheduler needs TagProp too, as it unpacks the tasks."""
        for worker, found in self.on_every_worker(version_probe()).items():
            require_version(f"Worker {worker}", found)
        require_version("The Dask scheduler", self.client.run_on_scheduler(version_probe()))

    def check_reach(self, what: str, location: Location, also_later: bool = True) -> None:
        place = Place(what, location)
        for worker, fault in self.on_every_worker(place.fault).items():
            if fault:
                raise place.refusal(worker, fault)
        if also_later:
            self._places[what] = place

    def for_encoders(self) -> Self:
        """Where some workers have a GPU, only those are used. They divide their host's cores for decoding."""
        workers = self.wait_for_workers()
        hosts = {
            address: worker["host"] for address, worker in workers.items() if worker["resources"].get(GPU)
        }
        if not hosts:
            return self
        restricted, n_gpus = copy(self), Counter(hosts.values())
        cores = self.on_every_worker(_cores)
        cores_each = [cores[address] // n_gpus[host] for address, host in hosts.items() if address in cores]
        restricted._resources = {GPU: 1}
        restricted.n_decoders = max(1, min(cores_each, default=1) - 1)
        return restricted

    @property
    def threads(self) -> int:
        return sum(worker["nthreads"] for worker in self.wait_for_workers().values())

    def worker_budget(self, gigabytes: float | None) -> tuple[float, int]:
        workers = self.wait_for_workers().values()
        limits = [worker["memory_limit"] for worker in workers] + [gigabytes and gigabytes * 1e9]
        return min(filter(None, limits), default=math.inf), max(worker["nthreads"] for worker in workers)

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """A worker that leaves meanwhile gives no result."""

        # Dask reports a lost connection as an OSError, so the function's own must come back another way.
        # Nested, so that it travels by value and runs where TagProp is not installed.
        def attempt() -> tuple[Any, OSError | None]:
            try:
                return function(*arguments), None
            except OSError as error:
                return None, error

        self.wait_for_workers()
        results: dict[str, Any] = {}
        for worker, reply in self.client.run(attempt, on_error="return").items():
            if isinstance(reply, OSError):
                continue
            results[worker], error = (None, reply) if isinstance(reply, Exception) else reply
            if error is not None:
                raise error
        return results

    def wait_for_workers(self) -> dict[str, dict[str, Any]]:
        """Give what the scheduler knows of each worker, by address. Dask itself would wait for ever."""
        deadline, demand = time.monotonic() + self._worker_wait, None
        while all(map(_is_stalled, (workers := self._workers()).values())):
            if time.monotonic() > deadline:
                if workers:
                    raise RunError(
                        f"Every worker has been paused for {self._worker_wait:g} seconds, as its memory is "
                        "nearly full. Give them more, or set `memory` to less than they have."
                    )
                wanted = "workers with a GPU" if self._resources else "workers"
                raise RunError(
                    f"The Dask cluster has had no {wanted} for {self._worker_wait:g} seconds. If some did "
                    "join, see their logs: one that lacks TagProp ends at its first task."
                )
            # An adaptive cluster starts a worker only while a task waits for one.
            if demand is None or demand.done():
                key = f"ask-for-a-worker-{uuid.uuid4().hex}"
                demand = self.client.submit(time.sleep, 2 * _POLL_SECONDS, key=key, resources=self._resources)
            time.sleep(_POLL_SECONDS)
        return workers

    def _workers(self) -> dict[str, dict[str, Any]]:
        workers = self.client.scheduler_info(n_workers=-1)["workers"]
        return {
            address: worker
            for address, worker in workers.items()
            if not self._resources or worker["resources"].get(GPU)
        }

    def submit(self, label: str, function: Task, items: Sequence[Any]) -> list[Future]:
        # Keys never repeat, as files change between calls.
        keys = [f"{label}-{uuid.uuid4().hex}" for _ in items]
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": _USUAL_GRAPH}):
            return self.client.map(
                partial(_on_worker, tagprop.__version__, tuple(self._places.values()), function),
                items,
                key=keys,
                pure=False,  # Or Dask would hash every item, though the keys are given.
                batch_size=_TASKS_PER_GRAPH,
                resources=self._resources,
            )

    def results(
        self, futures: Sequence[Future], label: str | None = None, keep_killed: bool = False
    ) -> list[Any]:
        """Finished tasks are held to the end, as the dashboard's bars count only those that are held.

        With `keep_killed`, a task that keeps killing its worker gives Dask's error as its result.
        """
        pending, finished = dict(enumerate(futures)), _when_finished(futures)
        results: list[Any] = [None] * len(futures)
        try:
            while pending:
                self._show_progress(label, len(futures) - len(pending), len(futures))
                if not finished.wait(_POLL_SECONDS):
                    self.wait_for_workers()
                finished.clear()  # A finished task is pending again once its worker has died.
                done = {number: future for number, future in pending.items() if future.done()}
                for number, result in zip(done, self._gather(list(done.values()), keep_killed), strict=True):
                    results[number] = result
                    del pending[number]
        except BaseException as error:
            with suppress(Exception):  # The scheduler may be what has failed.
                self.client.cancel(list(pending.values()))
            if isinstance(error, Exception) and not isinstance(error, InputError):
                self._blame_a_late_worker()
            raise
        self._show_progress(label, len(futures), len(futures))
        return results

    def _blame_a_late_worker(self) -> None:
        """A worker that joined with another version may fail before it gets as far as our check."""
        versions = {}
        with suppress(Exception):
            versions = self.client.run(version_probe(), on_error="ignore")
        for worker, found in versions.items():
            require_version(f"Worker {worker}", found)

    def _gather(self, futures: list[Future], keep_killed: bool) -> list[Any]:
        try:
            return self._fetch(futures)
        except KilledWorker as killed:
            if not keep_killed:
                raise RunError(
                    f"Workers keep dying in {killed.task}, most likely for lack of memory. "
                    "Give them more, or set `memory` to less than they have."
                ) from None
            if len(futures) == 1:
                return [killed]
            return [result for future in futures for result in self._gather([future], keep_killed)]

    def _fetch(self, futures: list[Future]) -> list[Any]:
        """Where a result has died with the last worker, Dask itself would wait for ever."""
        gathering = self.client.gather(futures, asynchronous=True)
        loop: Any = self.client.loop  # Tornado's, around one of asyncio's.
        fetching = asyncio.run_coroutine_threadsafe(gathering, loop.asyncio_loop)
        try:
            while concurrent.futures.wait([fetching], _POLL_SECONDS).not_done:
                self.wait_for_workers()
            return fetching.result()
        finally:
            fetching.cancel()

    def map_files(self, label: str, function: FileTask, items: Sequence[Any], scratch: Location) -> list[Any]:
        """Where a file crashes its worker, Dask blames every task of that worker.

        Those tasks run again one at a time, and leave a trail that shows which file was open at each death.
        """
        futures = self.submit_opaque(label, partial(function, Trail(None, _stop_if_cancelled)), items)
        results = self.results(futures, label, keep_killed=True)
        for number in range(len(results)):
            trail, last_seen = Trail(scratch / f"trail-{uuid.uuid4().hex}.json", _stop_if_cancelled), None
            while isinstance(results[number], KilledWorker):
                has_found_more = trail.deaths() != last_seen
                last_seen = trail.deaths()
                futures = self.submit_opaque(label, partial(function, trail), [items[number]])
                [results[number]] = self.results(futures, keep_killed=has_found_more)
            if last_seen is not None:
                trail.remove()
        return results


def _when_finished(futures: Sequence[Future]) -> threading.Event:
    """Dask's own `wait` would leave a coroutine behind for each future, whenever it times out."""
    finished, n_left = threading.Event(), count(len(futures) - 1, -1)

    def note(future: Future) -> None:
        if next(n_left) == 0:
            finished.set()

    for future in futures:
        future.add_done_callback(note)
    return finished


def _is_stalled(worker: dict[str, Any]) -> bool:
    """A paused worker that still runs a task may yet free that task's memory."""
    return worker["status"] == "paused" and not worker["metrics"].get("task_counts", {}).get("executing")


def _cores() -> int:
    return CPU_COUNT


def _on_worker(version: str, places: Sequence[Place], function: Task, item: Any) -> Any:
    require_version("A worker that joined", tagprop.__version__, version)
    for place in places:
        require_on_this_worker(place)
    set_up_worker()
    return function(item)


def _stop_if_cancelled() -> None:
    """Dask cannot interrupt a running task, so a long task has to check."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise concurrent.futures.CancelledError
