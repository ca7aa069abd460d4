"""The type of an array, and the numba defaults of every compiled loop."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled loops are serial and release the GIL: Dask supplies the parallelism.
_DEFAULTS = {"nogil": True, "cache": True, "error_model": "numpy"}


def jit(function: Function) -> Function:
    return numba.njit(**_DEFAULTS)(function)


def summing_jit(function: Function) -> Function:
    """A compiled loop whose sums may be reordered, which is what lets a reduction use vector instructions."""
    return numba.njit(fastmath={"reassoc", "contract", "nsz"}, **_DEFAULTS)(function)
