"""Calling a descriptor function of the user's."""

import os
import sys
from pkgutil import resolve_name

import numpy as np

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.values import value_fault
from tagprop.settings import Function


def call_function(spec: Function, length: int | None, rgb: Array) -> Array:
    """Call a user's function on one image, and check that it returns a usable vector of `length` numbers."""
    # A module beside the user is found as `python -m` would find it, but after installed packages.
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        vector = np.asarray(resolve_name(spec.function)(rgb.copy()), np.float64)
    except MemoryError:  # The function is not at fault, and may succeed another time.
        raise
    except Exception as error:
        cause = f"{type(error).__name__}: {error}"
        raise InputError(f"The descriptor {spec.function} failed with {cause}") from error
    if vector.ndim != 1 or not vector.size or length not in (None, len(vector)):
        raise InputError(
            f"{spec.function} must return vectors of one length, and gave the shape {vector.shape}."
        )
    if fault := value_fault(vector[None], spec.distance):
        raise InputError(f"A vector from {spec.function} {fault[1]}.")
    return vector
