"""Reading image files, and telling a temporary failure from a broken file."""

import hashlib
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from typing import TypeVar

from tagprop.sources.decoding.contents import Content, open_content
from tagprop.sources.decoding.films import is_film
from tagprop.store.files.locations import Location

OUT_OF_MEMORY = "needs more memory than its worker has"
N_READERS = 4  # The threads that read files for one task. Each holds a whole file in memory.

Result = TypeVar("Result")


class Unavailable(Exception):
    """A file could not be read this time. The next run tries it again."""


@contextmanager
def as_unavailable() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Unavailable(f"cannot be read: {error.strerror or type(error).__name__}") from None


def sha256_of(content: Content) -> str:
    with open_content(content) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def read_image_file(location: Location, expected_sha256: str | None = None) -> Content:
    """Read a file's content. Raise `Unavailable` if that fails, or if it is not the expected one."""
    with as_unavailable():
        content = location if is_film(location.name) else location.read()
        if expected_sha256 is not None and sha256_of(content) != expected_sha256:
            raise Unavailable("changed during the run")
    return content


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
