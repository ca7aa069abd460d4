"""Writing a file that other programs read, and that may be too large to hold."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from tagprop.store.files.local_files import partial_name, remove_abandoned, replacing_file
from tagprop.store.files.locations import Location, as_os_errors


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
    remove_abandoned(target.parent)
    with replacing_file(target, confirm) as sink:
        yield sink


@contextmanager
def _at_url(location: Location, confirm: Callable[[], None]) -> Iterator[IO[bytes]]:
    partial = location.parent / partial_name()
    try:
        with location.filesystem.open(partial.url, "wb") as sink:
            yield sink
        confirm()
        location.filesystem.mv(partial.url, location.url)
    finally:
        partial.remove()
