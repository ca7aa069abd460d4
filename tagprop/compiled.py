"""Names for the kinds of array, and the numba defaults of every compiled loop."""

from collections.abc import Callable
from typing import Any, TypeVar

import numba
from numpy.typing import NDArray

Array = NDArray[Any]
Ids = Array  # Whole numbers: the ids of images or of tags.
Mask = Array  # Booleans.
Vectors = Array  # Images × dimensions.
Function = TypeVar("Function", bound=Callable[..., Any])


def jit(function: Function, **options: Any) -> Function:
    """Compile a loop with numba. The loop is serial and releases the GIL: Dask supplies the parallelism."""
    options |= {"nogil": True, "error_model": "numpy"}
    try:
        return numba.njit(cache=True, **options)(function)
    except RuntimeError:  # Neither the install nor the home can be written, so each process compiles.
        return numba.njit(**options)(function)


def summing_jit(function: Function) -> Function:
    """Compile a loop whose sums may be reordered, which lets the sums use vector instructions."""
    return jit(function, fastmath={"reassoc", "contract", "nsz"})
