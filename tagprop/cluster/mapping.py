"""The interface through which the stages run their tasks, on Dask or in this process."""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from copy import copy
from functools import partial
from itertools import chain
from typing import Any, Self

from tagprop.cluster.observer import Observer
from tagprop.cluster.trail import Trail
from tagprop.store.arrays import in_batches
from tagprop.store.artifact_folder import ArtifactFolder, TaskOutput
from tagprop.store.files.locations import Location

Task = Callable[[Any], Any]  # Takes one item, and gives its result.
FileTask = Callable[[Trail, Any], Any]  # Opens each of its item's files inside `Trail.at`.

_FAN_IN = 4
_MAX_TASKS, _MAX_TASKS_PER_THREAD = 512, 16


class Cluster(ABC):
    """Runs a function on each of many items. A `label` names the tasks, as on the dashboard.

    A task works on a pickled copy of its function and item, and may be run more than once.
    """

    n_decoders = 1  # Threads that decode images for one task.

    def __init__(self, observer: Observer) -> None:
        self.observer = observer
        self._n_earlier, self._n_all = 0, 0

    @property
    @abstractmethod
    def threads(self) -> int:
        """How many tasks to split work into, so that each worker's thread has one."""

    @abstractmethod
    def worker_budget(self, gigabytes: float | None) -> tuple[float, int]:
        """The bytes of the smallest worker, at most `gigabytes`, and the most threads of any worker."""

    @abstractmethod
    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        """Call a function once on each worker, and give the results by worker."""

    @abstractmethod
    def check_reach(self, what: str, location: Location, also_later: bool = True) -> None:
        """Refuse the run unless every worker sees a location. `also_later` covers workers that join later."""

    @abstractmethod
    def submit(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        """Start a task for each item, and give their futures. Items may hold futures of earlier tasks."""

    @abstractmethod
    def results(self, futures: Sequence[Any], label: str | None = None) -> list[Any]:
        """Wait for futures, and give their results. With a label, the progress is shown."""

    @abstractmethod
    def map_files(self, label: str, function: FileTask, items: Sequence[Any], scratch: Location) -> list[Any]:
        """As `map`, for tasks that open users' files, any of which may crash the process that decodes it."""

    def for_encoders(self) -> Self:
        """The cluster to use for tasks that run a neural network."""
        return self

    def reporting_to(self, observer: Observer) -> Self:
        cluster = copy(self)
        cluster.observer = observer
        return cluster

    def counting_from(self, n_earlier: int, n_all: int) -> Self:
        """The cluster for one batch of a job's tasks, so that the progress shown is the whole job's."""
        cluster = copy(self)
        cluster._n_earlier, cluster._n_all = n_earlier, n_all
        return cluster

    def map(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        """Run a task for each item, and give the results in the items' order."""
        return self.results(self.submit_opaque(label, function, items), label)

    def submit_opaque(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        """As `submit`, for items that hold no futures, which spares Dask its search for them."""
        return self.submit(label, _call_a_copy, [partial(function, item) for item in items])

    def reduce(self, label: str, combine: Callable[[list[Any]], Any], futures: list[Any]) -> Any:
        """Combine results in a tree, so that no task holds many of them. Gives one future."""
        while len(futures) > 1:
            futures = self.submit(label, combine, in_batches(futures, _FAN_IN))
        return futures[0]

    def fill(
        self, label: str, artifact: ArtifactFolder, n_outputs: int, write: Callable[[TaskOutput], Any]
    ) -> list[Any]:
        """Write the task outputs that an artifact still lacks, and give the result of every one."""
        return self.fill_from(label, artifact, range(n_outputs), partial(_without_item, write))

    def fill_from(
        self,
        label: str,
        artifact: ArtifactFolder,
        items: Sequence[Any],
        write: Callable[[TaskOutput, Any], Any],
    ) -> list[Any]:
        """As `fill`, with an output for each item. Only its own task is sent an item."""
        # New images are in the last outputs, which therefore take longest and should start first.
        missing = sorted(set(range(len(items))) - artifact.finished_outputs(), reverse=True)
        if not missing:  # Counting the threads would start a worker on a cluster that has scaled to zero.
            return [artifact.result(number) for number in range(len(items))]
        # A task writes several outputs where there are many, which keeps the scheduler's work small.
        step = -(-len(missing) // max(_MAX_TASKS, _MAX_TASKS_PER_THREAD * self.threads))
        batches = in_batches([(number, items[number]) for number in missing], step)
        results = self.map(label, partial(_write_outputs, artifact, write), batches)
        fresh = dict(zip(missing, chain.from_iterable(results), strict=True))
        return [fresh[number] if number in fresh else artifact.result(number) for number in range(len(items))]

    def _show_progress(self, label: str | None, n_done: int, n_tasks: int) -> None:
        if label and n_tasks:
            self.observer.progress(label, self._n_earlier + n_done, self._n_all or n_tasks)


def pickled(value: Any) -> bytes:
    """Pickle a value as Dask does, which also handles closures."""
    from distributed.protocol.pickle import dumps  # Commands that only read must not load Dask.

    return dumps(value)


def _call_a_copy(call: Callable[[], Any]) -> Any:
    """Dask keeps a task's arguments as long as its result. What a copy has read is freed at once."""
    return pickle.loads(pickled(call))()


def _without_item(write: Callable[[TaskOutput], Any], output: TaskOutput, item: int) -> Any:
    return write(output)


def _write_outputs(
    artifact: ArtifactFolder, write: Callable[[TaskOutput, Any], Any], items: list[tuple[int, Any]]
) -> list[Any]:
    results = []
    for number, item in items:
        output, is_written = artifact.output(number), artifact.has_output(number)
        results.append(artifact.result(number) if is_written else output.finish(write(output, item)))
    return results
