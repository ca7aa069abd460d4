"""Timing a kernel, for the estimates of a dry run."""

import time
from collections.abc import Callable
from typing import Any


def seconds_of(work: Callable[[], Any]) -> float:
    work()  # The first call loads the kernels.
    started = time.perf_counter()
    work()
    return time.perf_counter() - started
