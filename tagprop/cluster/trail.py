"""Opening users' files in a task: finding the one that kills its worker, and stopping when cancelled."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

from distributed import get_worker

from tagprop.collection.images import Undecodable
from tagprop.store.locations import Location

# One death may be chance.
DEATHS_TO_BLAME = 2


@dataclass(frozen=True)
class Trail:
    """Counts how often each file was opened and never closed. With no place, it records nothing."""

    location: Location | None

    def marks(self) -> dict[str, int]:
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
        marks = self.marks()
        deaths = marks.pop(path, 0)
        if deaths >= DEATHS_TO_BLAME:
            raise Undecodable("it ends the worker that opens it, by a crash or by using all its memory")
        self.location.write(json.dumps({**marks, path: deaths + 1}).encode())
        try:
            yield
        finally:
            self.location.write(json.dumps(marks).encode())


class Unavailable(Exception):
    """A file could not be read this time, which says nothing about the next."""


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image_file(location: Location, expected_sha256: str | None = None) -> bytes:
    try:
        data = location.read()
    except OSError as error:
        raise Unavailable(f"cannot be read: {error.strerror or type(error).__name__}") from None
    if expected_sha256 is not None and sha256_of(data) != expected_sha256:
        raise Unavailable("changed during the run")
    return data


def _stop_if_cancelled() -> None:
    """Dask cannot interrupt a running task, so a long one has to look."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise CancelledError
