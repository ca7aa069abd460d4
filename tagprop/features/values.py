"""Which numbers a user's descriptor may hold."""

import numpy as np

from tagprop.compiled import Array

# Squares of larger values, summed over a long vector, would overflow the distances' float32 sums.
LARGEST_VALUE = 1e15


def value_fault(vectors: Array, distance: str) -> tuple[int, str] | None:
    """The first row that no distance can be taken from, and why."""
    least = 0 if distance == "chi2" else -LARGEST_VALUE
    if (
        least <= float(vectors.min(initial=0)) and float(vectors.max(initial=0)) <= LARGEST_VALUE
    ):  # NaN is neither.
        return None
    faults = {
        "is not finite": ~np.isfinite(vectors),
        f"exceeds {LARGEST_VALUE:g}": abs(vectors) > LARGEST_VALUE,
    }
    if distance == "chi2":
        faults["is negative, which χ² does not allow"] = vectors < 0
    for reason, is_faulty in faults.items():
        if is_faulty.any():
            return int(is_faulty.any(axis=1).argmax()), f"has a value that {reason}"
    return None
