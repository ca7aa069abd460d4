"""JEC's greedy label transfer (Makadia, Pavlovic and Kumar, 2008), the paper's baseline."""

from collections import Counter

import numpy as np
from scipy import sparse

from tagprop.compiled import Array

NEIGHBOURS = 5


def transfer(ids: Array, labels: sparse.csr_array) -> sparse.csr_array:
    """Votes for the tags of the five nearest images. JEC only orders them, so the n-th gets 1/(n+1)."""
    counts = labels.astype(np.int64)
    frequency = counts.sum(axis=0)
    together = (counts.T @ counts).tocsr()
    orders = []
    for row in ids:
        tags = [labels.indices[labels.indptr[j] : labels.indptr[j + 1]] for j in row[row >= 0][:NEIGHBOURS]]
        taken = sorted(tags[0], key=lambda tag_id: (-frequency[tag_id], tag_id)) if tags else []
        local = Counter(
            tag_id for neighbour_tags in tags[1:] for tag_id in neighbour_tags if tag_id not in taken
        )
        company = together[taken].sum(axis=0) if taken else np.zeros_like(frequency)
        rest = sorted(local, key=lambda tag_id: (-company[tag_id] * local[tag_id], -local[tag_id], tag_id))
        orders.append(taken + rest)
    votes = np.array([1 / (rank + 2) for order in orders for rank in range(len(order))], np.float32)
    tag_ids = np.array([tag_id for order in orders for tag_id in order], np.int32)
    offsets = np.cumsum([0, *map(len, orders)])
    return sparse.csr_array((votes, tag_ids, offsets), shape=(len(ids), labels.shape[1]))
