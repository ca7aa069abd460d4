"""Running a job's chunks on Dask.

The heads import this, and the commands that only read import the heads. So Dask loads only once it is used.
"""

from __future__ import annotations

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
from itertools import chain, count
from typing import TYPE_CHECKING, Any

import tagprop
from tagprop.cluster.observer import Observer
from tagprop.cluster.requirements import Place, require_on_this_worker, require_version, version_probe
from tagprop.cluster.trail import Trail
from tagprop.cluster.worker_setup import set_up_worker
from tagprop.errors import InputError, RunError
from tagprop.store.locations import Location
from tagprop.store.pieces import Part, Piece

if TYPE_CHECKING:
    from distributed import Client, Future

GPU = "GPU"  # The name of a worker's resource.
_POLL_SECONDS = 0.25
_FAN_IN = 4
_MAX_TASKS_A_PIECE, _MAX_TASKS_A_THREAD = 512, 16
_TASKS_A_GRAPH = 32  # Tasks may list their files, and one message with all of them would stall the scheduler.
_USUAL_GRAPH = "100 MB"  # So many tasks with their rows' labels. Dask would warn users of a tenth of that.


class Cluster:
    n_decoders = 1  # Threads that decode images for one task.
    is_idle = False
    _earlier_and_all: tuple[int, int] | None = None

    def __init__(self, client: Client, observer: Observer, worker_wait: float) -> None:
        self.client = client
        self.observer = observer
        self._worker_wait = worker_wait
        self._resources: dict[str, int] | None = None
        self._places: dict[str, Place] = {}

    def check_versions(self) -> None:
        """The scheduler needs TagProp too, as it unpacks the tasks."""
        for worker, found in self.on_every_worker(version_probe()).items():
            require_version(f"Worker {worker}", found)
        require_version("The Dask scheduler", self.client.run_on_scheduler(version_probe()))

    def check_reach(self, what: str, location: Location, also_later: bool = True) -> None:
        """Every worker must see what the driver sees, and so must those that join later."""
        place = Place(what, location)
        for worker, fault in self.on_every_worker(place.fault).items():
            if fault:
                raise place.refusal(worker, fault)
        if also_later:
            self._places[what] = place

    def for_encoders(self) -> Cluster:
        """Where any workers have a GPU, only those, each with its share of its host's cores to feed it."""
        workers = self.wait_for_workers()
        hosts = {
            address: worker["host"] for address, worker in workers.items() if worker["resources"].get(GPU)
        }
        if not hosts:
            return self
        restricted, n_gpus = copy(self), Counter(hosts.values())
        cores = self.on_every_worker(_cores)
        shares = [cores[address] // n_gpus[host] for address, host in hosts.items() if address in cores]
        restricted._resources = {GPU: 1}
        restricted.n_decoders = max(1, min(shares, default=1) - 1)
        return restricted

    def counting_from(self, n_earlier: int, n_all: int) -> Cluster:
        """For one batch of a job's tasks, so that the progress shown is the whole job's."""
        batch = copy(self)
        batch._earlier_and_all = n_earlier, n_all
        return batch

    @property
    def threads(self) -> int:
        return sum(worker["nthreads"] for worker in self.wait_for_workers().values())

    def worker_budget(self, gigabytes: float | None) -> tuple[float, int]:
        """The bytes and the threads of a worker, at their worst. Dask's own limit holds where it is lower."""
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
        """What the scheduler knows of each, by its address. Dask itself would wait for ever."""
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

    def submit(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Future]:
        """The label names the tasks on the dashboard. Keys never repeat, as files change between calls."""
        import dask

        keys = [f"{label}-{uuid.uuid4().hex}" for _ in items]
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": _USUAL_GRAPH}):
            return self.client.map(
                partial(_on_worker, tagprop.__version__, tuple(self._places.values()), function),
                items,
                key=keys,
                pure=False,  # Or Dask would hash every item, though the keys are given.
                batch_size=_TASKS_A_GRAPH,
                resources=self._resources,
            )

    def reduce(self, label: str, combine: Callable[[list[Any]], Any], futures: list[Future]) -> Future:
        """Combine results in a tree, so that no task holds many results."""
        while len(futures) > 1:
            batches = [futures[first : first + _FAN_IN] for first in range(0, len(futures), _FAN_IN)]
            futures = self.submit(label, combine, batches)
        return futures[0]

    def results(
        self, futures: Sequence[Future], label: str | None = None, keep_killed: bool = False
    ) -> list[Any]:
        """Finished tasks are held to the end, as the dashboard's bars count only those that are held.

        So Dask runs them again if their worker dies, and a task looks for its own receipt first.
        """
        pending, finished = dict(enumerate(futures)), _when_finished(futures)
        results: list[Any] = [None] * len(futures)
        n_earlier, n_all = self._earlier_and_all or (0, len(futures))
        try:
            while pending:
                if label:
                    self.observer.progress(label, n_earlier + len(results) - len(pending), n_all)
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
        if label and results:
            self.observer.progress(label, n_earlier + len(results), n_all)
        return results

    def _blame_a_late_worker(self) -> None:
        """One with another version may fail before it gets as far as our check."""
        versions = {}
        with suppress(Exception):
            versions = self.client.run(version_probe(), on_error="ignore")
        for worker, found in versions.items():
            require_version(f"Worker {worker}", found)

    def _gather(self, futures: list[Future], keep_killed: bool) -> list[Any]:
        from distributed import KilledWorker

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

    def map(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        return self.results(self.submit_opaque(label, function, items), label)

    def map_light(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        """As `map`, for what every run does, changed or not. An idle cluster does it in this process."""
        return list(map(function, items)) if self.is_idle else self.map(label, function, items)

    def submit_opaque(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Future]:
        """As `submit`, for items without futures: Dask would search every list and dataclass for some."""
        return self.submit(label, _unwrap, [partial(function, item) for item in items])

    def fill(self, label: str, piece: Piece, n_parts: int, write: Callable[[Part], Any]) -> list[Any]:
        """Write the parts that a piece still lacks, and give every part's result."""
        return self.fill_from(label, piece, n_parts, lambda number: None, partial(_without_item, write))

    def fill_from(
        self,
        label: str,
        piece: Piece,
        n_parts: int,
        item_of: Callable[[int], Any],
        write: Callable[[Part, Any], Any],
    ) -> list[Any]:
        """As `fill`, where each part has an item of its own, which only its task is sent."""
        # New images are in the last parts, which therefore take longest and should start first.
        missing = sorted(set(range(n_parts)) - piece.finished_parts(), reverse=True)
        if not missing:  # Counting the threads would start a worker on a cluster that has scaled to zero.
            return [piece.result(number) for number in range(n_parts)]
        # Sharing out small parts by the handful keeps the graph, and the scheduler's work, small.
        step = -(-len(missing) // max(_MAX_TASKS_A_PIECE, _MAX_TASKS_A_THREAD * self.threads))
        items = [(number, item_of(number)) for number in missing]
        shares = [items[first : first + step] for first in range(0, len(items), step)]
        results = self.map(label, partial(_write_parts, piece, write), shares)
        fresh = dict(zip(missing, chain.from_iterable(results), strict=True))
        return [fresh[number] if number in fresh else piece.result(number) for number in range(n_parts)]

    def map_files(
        self, label: str, function: Callable[[Trail, Any], Any], items: Sequence[Any], scratch: Location
    ) -> list[Any]:
        """As `map`, for tasks that open users' files, one of which may crash its worker.

        Dask then blames every task of that worker. Those run again one at a time, leaving a trail that shows
        which file was open at each death.
        """
        from distributed import KilledWorker

        futures = self.submit_opaque(label, partial(function, Trail(None)), items)
        results = self.results(futures, label, keep_killed=True)
        for number in range(len(results)):
            trail, last_seen = Trail(scratch / f"trail-{uuid.uuid4().hex}.json"), None
            while isinstance(results[number], KilledWorker):
                progress = trail.deaths() != last_seen
                last_seen = trail.deaths()
                futures = self.submit_opaque(label, partial(function, trail), [items[number]])
                [results[number]] = self.results(futures, keep_killed=progress)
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
    from dask.system import CPU_COUNT

    return CPU_COUNT


def _on_worker(version: str, places: Sequence[Place], function: Callable[[Any], Any], item: Any) -> Any:
    require_version("A worker that joined", tagprop.__version__, version)
    for place in places:
        require_on_this_worker(place)
    set_up_worker()
    return function(item)


def _unwrap(call: Callable[[], Any]) -> Any:
    """Dask keeps a task's arguments as long as its result. So a copy works, and what it has read is freed."""
    from distributed.protocol.pickle import dumps, loads

    return loads(dumps(call))()


def _without_item(write: Callable[[Part], Any], part: Part, item: None) -> Any:
    return write(part)


def _write_parts(piece: Piece, write: Callable[[Part, Any], Any], items: list[tuple[int, Any]]) -> list[Any]:
    return [
        piece.result(part.number) if piece.has_part(part.number) else part.finish(write(part, item))
        for part, item in ((piece.part(number), item) for number, item in items)
    ]
