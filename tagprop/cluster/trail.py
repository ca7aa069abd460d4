"""Opening users' files in a task: finding the one that kills its worker, and stopping when cancelled."""

import hashlib
import json
from collections.abc import Iterator
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import dataclass

from distributed import get_worker

from tagprop.collection.images import Undecodable
from tagprop.store.locations import Place

# One death may be chance.
DEATHS_TO_BLAME = 2


@dataclass(frozen=True)
class Trail:
    """Counts how often each file was opened and never closed. With no place, it records nothing."""

    place: Place | None

    def marks(self) -> dict[str, int]:
        return json.loads(self.place.read()) if self.place and self.place.exists() else {}

    def remove(self) -> None:
        if self.place:
            self.place.remove()

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        _stop_if_cancelled()
        if self.place is None:
            yield
            return
        marks = self.marks()
        deaths = marks.pop(path, 0)
        if deaths >= DEATHS_TO_BLAME:
            raise Undecodable("it ends the worker that opens it, by a crash or by using all its memory")
        self.place.write(json.dumps({**marks, path: deaths + 1}).encode())
        try:
            yield
        finally:
            self.place.write(json.dumps(marks).encode())


class Unavailable(Exception):
    """A file could not be read this time, which says nothing about the next."""


def content_hash(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def read_image_file(place: Place, expected_hash: str | None = None) -> bytes:
    try:
        content = place.read()
    except OSError as error:
        raise Unavailable(f"cannot be read: {error.strerror or type(error).__name__}") from None
    if expected_hash is not None and content_hash(content) != expected_hash:
        raise Unavailable("changed during the run")
    return content


def _stop_if_cancelled() -> None:
    """Dask cannot interrupt a running task, so a long one has to look."""
    worker = get_worker()
    task = worker.state.tasks.get(worker.get_current_task())
    if task is None or task.state == "cancelled":
        raise CancelledError
