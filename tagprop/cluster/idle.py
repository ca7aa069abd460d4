"""A cluster that was never started, for finding out whether a run needs one."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from tagprop.cluster.mapping import Cluster
from tagprop.cluster.observer import Observer
from tagprop.store.locations import Location


class WorkNeeded(Exception):
    """There is something for workers to do."""


class IdleCluster(Cluster):
    """It answers as a local cluster of that size would, until it is given a task."""

    is_idle = True

    def __init__(self, observer: Observer, n_workers: int, worker_bytes: float) -> None:
        self.observer, self._n_workers, self._worker_bytes = observer, n_workers, int(worker_bytes)

    @property
    def threads(self) -> int:
        return self._n_workers

    def worker_budget(self, gigabytes: float | None) -> tuple[float, int]:
        return self._worker_bytes, 1

    def for_encoders(self) -> Cluster:
        return self

    def on_every_worker(self, function: Callable[..., Any], *arguments: Any) -> dict[str, Any]:
        return {}

    def check_reach(self, what: str, location: Location, also_later: bool = True) -> None:
        pass

    def submit(self, label: str, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        if items:
            raise WorkNeeded
        return []
