"""Dense scores from sparse votes. Most pairs have no vote, and need no arithmetic of their own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

# From votes, their images and their tags, which broadcast together.
Score = Callable[[Array, Any, Any], Array]

MAX_SCORES = 1_000_000


def batches(items: Array, width: int) -> list[Array]:
    """Rows or tags in groups whose dense scores, `width` for each, stay small."""
    step = max(1, MAX_SCORES // max(width, 1))
    return [items[first : first + step] for first in range(0, len(items), step)]


def scores(votes: sparse.csr_array, score: Score) -> Array:
    """Images × tags."""
    images, tag_ids = np.arange(votes.shape[0]), np.arange(votes.shape[1])
    dense = np.empty(votes.shape)
    dense[:] = score(np.zeros(()), images[:, None], tag_ids)
    voted = np.repeat(images, np.diff(votes.indptr))
    dense[voted, votes.indices] = score(votes.data, voted, votes.indices)
    return dense
