"""Opening users' files in a task: finding the one that kills its worker, and stopping when cancelled."""

import json
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

from tagprop.sources.decoding.images import Undecodable
from tagprop.store.locations import Location

# One death may be chance.
DEATHS_TO_BLAME = 2
ENDS_ITS_WORKER = "it ends the worker that opens it, by a crash or by using all its memory"


@dataclass(frozen=True)
class Trail:
    """Counts how often each file was opened and never closed. With no location, it records nothing."""

    location: Location | None

    @property
    def is_recording(self) -> bool:
        return self.location is not None

    def deaths(self) -> dict[str, int]:
        return json.loads(self.location.read()) if self.location and self.location.exists() else {}

    def remove(self) -> None:
        if self.location:
            self.location.remove()

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        _stop_if_cancelled()
        if self.location is None:
            yield
            return
        others = self.deaths()
        deaths = others.pop(path, 0)
        if deaths >= DEATHS_TO_BLAME:
            raise Undecodable(ENDS_ITS_WORKER)
        self.location.write(json.dumps({**others, path: deaths + 1}).encode())
        try:
            yield
        finally:
            self.location.write(json.dumps(others).encode())


def _stop_if_cancelled() -> None:
    """Dask cannot interrupt a running task, so a long one has to look."""
    from distributed import get_worker

    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise CancelledError
