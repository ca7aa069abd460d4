"""Writing a file that other programs read, and that may be too large to hold."""

import os
import shutil
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

from tagprop.store.locations import Location, as_os_errors


@contextmanager
def replacing(location: Location, confirm: Callable[[], None] = lambda: None) -> Iterator[IO[bytes]]:
    """It takes the place of an older file only once it is whole. `confirm` may raise just before.

    A link keeps pointing at the file, and a pipe or a device is written to as it is.
    """
    with as_os_errors(), (_on_disk if location.is_local else _at_url)(location, confirm) as sink:
        yield sink


@contextmanager
def _on_disk(location: Location, confirm: Callable[[], None]) -> Iterator[IO[bytes]]:
    given = Path(location.url)
    if given.exists() and not given.is_file():
        with given.open("wb") as sink:
            yield sink
        return
    target = Path(os.path.realpath(given))
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(_partial_name())
    try:
        with partial.open("wb") as sink:
            yield sink
            sink.flush()
            os.fsync(sink.fileno())  # Or a power cut could leave an empty file in the old one's place.
        with suppress(OSError):  # A new file has no mode to keep, and some shares have no modes.
            shutil.copymode(target, partial)
        confirm()
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def _at_url(location: Location, confirm: Callable[[], None]) -> Iterator[IO[bytes]]:
    partial = location.parent / _partial_name()
    try:
        with location.filesystem.open(partial.url, "wb") as sink:
            yield sink
        confirm()
        location.filesystem.mv(partial.url, location.url)
    finally:
        partial.remove()


def _partial_name() -> str:
    return f".{uuid.uuid4().hex}.partial"
