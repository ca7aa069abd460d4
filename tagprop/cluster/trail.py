"""Opening users' files in a task: finding the one that kills its worker, and stopping when cancelled."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from tagprop.sources.decoding.images import Undecodable
from tagprop.store.files.locations import Location

# One death may be chance.
DEATHS_TO_BLAME = 2
ENDS_ITS_WORKER = "it ends the worker that opens it, by a crash or by using all its memory"


@dataclass(frozen=True)
class Trail:
    """A record of the file that a task has open. It outlasts a crash, and so shows which file caused it."""

    location: Location | None  # With None, nothing is recorded.
    stop_if_cancelled: Callable[[], None] = lambda: None

    @property
    def is_recording(self) -> bool:
        return self.location is not None

    def deaths(self) -> dict[str, int]:
        """For each path, how often a worker died while that file was open."""
        return json.loads(self.location.read()) if self.location and self.location.exists() else {}

    def remove(self) -> None:
        if self.location:
            self.location.remove()

    @contextmanager
    def at(self, path: str) -> Iterator[None]:
        """Wrap all work on one file. A file that has killed too many workers is refused as undecodable."""
        self.stop_if_cancelled()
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
