"""Timing a kernel, for the estimates of a dry run."""

import timeit
from collections.abc import Callable
from typing import Any


def seconds_of(work: Callable[[], Any]) -> float:
    return timeit.repeat(work, number=1, repeat=2)[-1]  # The first call loads the kernels.
