"""Reading image files, and telling a temporary failure from a broken file."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from tagprop.store.files.locations import Location

OUT_OF_MEMORY = "needs more memory than its worker has"
N_READERS = 4  # The threads that read files for one task. Each holds a whole file in memory.

Result = TypeVar("Result")


class Unavailable(Exception):
    """A file could not be read this time. The next run tries it again."""


def sha256_of(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def read_image_file(location: Location, expected_sha256: str | None = None) -> bytes:
    """Read a file's bytes. Raise `Unavailable` if that fails, or if they are not the expected ones."""
    try:
        data = location.read()
    except OSError as error:
        raise Unavailable(f"cannot be read: {error.strerror or type(error).__name__}") from None
    if expected_sha256 is not None and sha256_of(data) != expected_sha256:
        raise Unavailable("changed during the run")
    return data


def prefetch(
    load: Callable[[int], Result], rows: Iterable[int], n_threads: int, n_ahead: int = 0
) -> Generator[tuple[int, Callable[[], Result]], None, None]:
    """Load rows ahead on threads. Yield each row with a function that returns its result, or raises."""
    if not n_threads:  # Each row is then loaded when its result is asked for.
        yield from ((row, partial(load, row)) for row in rows)
        return
    pool = ThreadPoolExecutor(n_threads)
    pending: deque[tuple[int, Callable[[], Result]]] = deque()
    try:
        for row in rows:
            pending.append((row, pool.submit(load, row).result))
            if len(pending) > max(n_ahead, n_threads):
                yield pending.popleft()
        yield from pending
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(wait=False)
