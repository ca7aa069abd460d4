"""Dense scores from sparse votes. Most pairs have no vote, and need no arithmetic of their own."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

# Computes scores from votes, the votes' image numbers and their tag ids, which broadcast together.
Score = Callable[[Array, Any, Any], Array]

MAX_SCORES = 1_000_000


def batches(items: Array, width: int) -> list[Array]:
    """Split image or tag numbers into batches of at most MAX_SCORES scores, with `width` for each item."""
    step = max(1, MAX_SCORES // max(width, 1))
    return [items[first : first + step] for first in range(0, len(items), step)]


def scores(votes: sparse.csr_array, score: Score) -> Array:
    """Score every pair of images × tags. A pair without a vote is scored as a vote of 0."""
    images, tag_ids = np.arange(votes.shape[0]), np.arange(votes.shape[1])
    dense = np.empty(votes.shape)
    dense[:] = score(np.zeros(()), images[:, None], tag_ids)
    voted = np.repeat(images, np.diff(votes.indptr))
    dense[voted, votes.indices] = score(votes.data, voted, votes.indices)
    return dense
