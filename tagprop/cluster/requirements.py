"""What the scheduler and each worker must have: our version, and the files that the driver sees."""

import uuid
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache

from distributed import get_worker

import tagprop
from tagprop.errors import InputError
from tagprop.store.files.locations import Location


@dataclass(frozen=True)
class Place:
    """A location that every worker must reach, and what messages call it."""

    what: str
    location: Location
    run: str = field(default_factory=lambda: uuid.uuid4().hex)  # Each run checks anew.

    def fault(self) -> str:
        try:
            return "" if self.location.exists() else f"it finds nothing at {self.location}"
        except Exception as error:  # Each file system has errors of its own.
            return f"{type(error).__name__}: {error}"

    def refusal(self, worker: str, fault: str) -> InputError:
        return InputError(
            f"Worker {worker} cannot reach {self.what} ({fault}). Workers need the same paths as the "
            "driver, or URLs with credentials in their own environment."
        )


@lru_cache(maxsize=64)
def require_on_this_worker(place: Place) -> None:
    """A worker that joins during a run and lacks the store would make a new folder in its place."""
    if fault := place.fault():
        raise place.refusal(get_worker().address, fault)


def version_probe() -> Callable[[], str]:
    # Nested, so that it travels by value and runs where TagProp is not installed.
    def version() -> str:
        try:
            from tagprop import __version__
        except ImportError:
            return "none"
        return __version__

    return version


def require_version(who: str, found: str, needed: str = tagprop.__version__) -> None:
    if found != needed:
        raise InputError(f"{who} has TagProp version {found}, and needs {needed}.")
