"""Reading an image file's bytes, where a failure may pass."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import TypeVar

from tagprop.store.locations import Location

OUT_OF_MEMORY = "needs more memory than its worker has"
N_READERS = 4  # Threads of one task that wait for files. Each holds a whole one.

Result = TypeVar("Result")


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


def prefetch(
    work: Callable[[int], Result], rows: Iterable[int], n_threads: int, n_ahead: int = 0
) -> Generator[tuple[int, Callable[[], Result]], None, None]:
    """Each row, with a call that gives its result or raises. With no threads, that call does the work."""
    if not n_threads:
        yield from ((row, partial(work, row)) for row in rows)
        return
    pool, begun = ThreadPoolExecutor(n_threads), deque[tuple[int, Future[Result]]]()
    try:
        for row in rows:
            begun.append((row, pool.submit(work, row)))
            if len(begun) > max(n_ahead, n_threads):
                yield begun[0][0], begun.popleft()[1].result
        yield from ((row, future.result) for row, future in begun)
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        raise
    pool.shutdown(wait=False)
