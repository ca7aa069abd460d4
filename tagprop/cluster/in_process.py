"""Running tasks one after another in this process."""

import math
import pickle
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from tagprop.cluster.mapping import Cluster, FileTask, Task, pickled
from tagprop.cluster.observer import Observer
from tagprop.cluster.trail import Trail
from tagprop.store.files.locations import Location


class InProcessCluster(Cluster):
    """Splits work as a Dask cluster of the given size would, and so gives the same results.

    A task runs as soon as it is submitted, so a future is simply its task's result.

    >>> cluster = InProcessCluster(Observer())
    >>> squares = cluster.submit("square", lambda number: number**2, range(5))
    >>> cluster.results([cluster.reduce("add", sum, squares)])
    [30]
    """

    def __init__(self, observer: Observer, n_workers: int = 1, worker_bytes: float = math.inf) -> None:
        super().__init__(observer)
        self._n_workers, self._worker_bytes = n_workers, worker_bytes

    @property
    def threads(self) -> int:
        return self._n_workers

    def worker_budget(self, gigabytes: float | None) -> tuple[float, int]:
        return min(self._worker_bytes, (gigabytes or math.inf) * 1e9), 1

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        return {"this process": function(*arguments)}

    def check_reach(self, what: str, location: Location, also_later: bool = True) -> None:
        """The tasks see whatever the driver sees."""

    def submit(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        function = pickle.loads(pickled(function))
        return [self._run(partial(function, item)) for item in items]

    def submit_opaque(self, label: str, function: Task, items: Sequence[Any]) -> list[Any]:
        results: list[Any] = []
        for item in items:
            self._show_progress(label, len(results), len(items))
            results += super().submit_opaque(label, function, [item])
        return results

    def results(self, futures: Sequence[Any], label: str | None = None) -> list[Any]:
        self._show_progress(label, len(futures), len(futures))
        return pickle.loads(pickled(list(futures)))

    def map_files(self, label: str, function: FileTask, items: Sequence[Any], scratch: Location) -> list[Any]:
        return self.map(label, partial(function, Trail(None)), items)

    def _run(self, call: Callable[[], Any]) -> Any:
        return call()
