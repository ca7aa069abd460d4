"""The type of an array, and the numba defaults of every compiled loop."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Ids = Array  # Whole numbers: the ids of images or of tags.
Mask = Array  # Booleans.
Vectors = Array  # Images × dimensions.
Function = TypeVar("Function", bound=Callable[..., Any])

# Compiled loops are serial and release the GIL: Dask supplies the parallelism.
_DEFAULTS = {"nogil": True, "error_model": "numpy"}


def jit(function: Function) -> Function:
    return _compiled(function)


def summing_jit(function: Function) -> Function:
    """A compiled loop whose sums may be reordered, which is what lets a reduction use vector instructions."""
    return _compiled(function, fastmath={"reassoc", "contract", "nsz"})


def _compiled(function: Function, **options: Any) -> Function:
    try:
        return numba.njit(cache=True, **options, **_DEFAULTS)(function)
    except RuntimeError:  # Neither the install nor the home can be written, so each process compiles.
        return numba.njit(**options, **_DEFAULTS)(function)
