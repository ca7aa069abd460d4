"""Running a small night without Dask, and noticing when a night is not small after all."""

import multiprocessing
import pickle
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection
from typing import Any

import psutil

from tagprop.cluster.in_process import InProcessCluster
from tagprop.cluster.mapping import FileTask, pickled
from tagprop.cluster.observer import Observer
from tagprop.cluster.trail import Trail
from tagprop.cluster.worker_setup import set_up_worker
from tagprop.store.files.locations import Location

MAX_SECONDS = 30  # A few times what Dask takes to start.
MAX_FILE_TASKS = 2  # By default, a small night's task has 32 files.
_POLL_SECONDS, _ENDING_SECONDS = 0.1, 5


class NeedsDask(Exception):
    """The stage must be run again on Dask. The message gives the reason."""


class SmallNightCluster(InProcessCluster):
    """Raises NeedsDask once the run is past its time or a worker's memory, or has many files to read.

    Users' files are decoded in a child process. If one crashes the child or fills its memory, Dask takes
    over too, and finds and skips that file.
    """

    def __init__(self, observer: Observer, n_workers: int, worker_bytes: float) -> None:
        super().__init__(observer, n_workers, int(worker_bytes))
        self._deadline = time.monotonic() + MAX_SECONDS
        spawning = multiprocessing.get_context("spawn")
        self._connection, self._childs_end = spawning.Pipe()
        self._child = spawning.Process(target=_run_calls, args=[self._childs_end])

    def close(self) -> None:
        """An idle child ends by itself. A killed one leaves Blosc's lock behind, and Python warns of that."""
        self._connection.close()
        if self._child.is_alive():
            self._child.join(_ENDING_SECONDS)
            self._child.kill()
            self._child.join()

    def map_files(self, label: str, function: FileTask, items: Sequence[Any], scratch: Location) -> list[Any]:
        if len(items) > MAX_FILE_TASKS:
            raise NeedsDask("there are many files to read")
        return [self._run_in_child(partial(function, Trail(None), item)) for item in items]

    def _run(self, call: Callable[[], Any]) -> Any:
        self._check_limits(psutil.Process())
        return call()

    def _run_in_child(self, call: Callable[[], Any]) -> Any:
        if self._child.pid is None:
            self._child.start()
            self._childs_end.close()  # From now on, the child's death closes the pipe.
        try:
            self._connection.send_bytes(pickled(call))
            while not self._connection.poll(_POLL_SECONDS):
                self._check_limits(psutil.Process(self._child.pid))
            result = self._connection.recv()
        except (EOFError, OSError, psutil.Error):
            raise NeedsDask("the process that reads the files has died") from None
        if isinstance(result, Exception):
            raise result
        return result

    def _check_limits(self, process: psutil.Process) -> None:
        if time.monotonic() > self._deadline:
            raise NeedsDask(f"this run takes more than {MAX_SECONDS} seconds")
        if process.memory_info().rss > self._worker_bytes:
            raise NeedsDask("one process has too little memory for this run")


def _run_calls(connection: Connection) -> None:
    """The child's loop, which ends when its parent does."""
    set_up_worker()
    with suppress(EOFError, ConnectionError, KeyboardInterrupt):
        while call := connection.recv_bytes():
            try:
                result = pickle.loads(call)()
            except Exception as error:
                result = error
            connection.send(result)
