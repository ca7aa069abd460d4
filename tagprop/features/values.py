"""Which numbers a user's descriptor may hold."""

import numpy as np

from tagprop.compiled import Vectors

# Squares of larger values, summed over a long vector, would overflow the distances' float32 sums.
MAX_VALUE = 1e15


def value_fault(vectors: Vectors, distance: str) -> tuple[int, str] | None:
    """Find the first row whose values the distance cannot use. Return it with the reason, or None."""
    min_value = 0 if distance == "chi2" else -MAX_VALUE
    if min_value <= float(vectors.min(initial=0)) and float(vectors.max(initial=0)) <= MAX_VALUE:
        return None  # A NaN fails both comparisons.
    faults = {"is not finite": ~np.isfinite(vectors), f"exceeds {MAX_VALUE:g}": abs(vectors) > MAX_VALUE}
    if distance == "chi2":
        faults["is negative, which χ² does not allow"] = vectors < 0
    for reason, is_faulty in faults.items():
        if is_faulty.any():
            return int(is_faulty.any(axis=1).argmax()), f"has a value that {reason}"
    return None
