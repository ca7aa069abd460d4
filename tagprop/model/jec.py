"""JEC's greedy label transfer (Makadia, Pavlovic and Kumar, 2008), the paper's baseline."""

from collections import Counter

import numpy as np
from scipy import sparse

from tagprop.compiled import Ids

NEIGHBOURS = 5


def transfer(ids: Ids, labels: sparse.csr_array) -> sparse.csr_array:
    """Vote for the five nearest images' tags: images × tags. JEC only ranks, so the n-th tag gets 1/(n+1)."""
    counts = labels.astype(np.int64)
    frequency = counts.sum(axis=0)
    cooccurrence = (counts.T @ counts).tocsr()
    orders = []
    for row in ids:
        tags = [labels.indices[labels.indptr[j] : labels.indptr[j + 1]] for j in row[row >= 0][:NEIGHBOURS]]
        # The nearest image's tags come first. The others' tags rank by how often they occur with those.
        first = sorted(tags[0], key=lambda tag: (-frequency[tag], tag)) if tags else []
        nearby = Counter(tag for neighbour_tags in tags[1:] for tag in neighbour_tags if tag not in first)
        with_first = cooccurrence[first].sum(axis=0) if first else np.zeros_like(frequency)
        ranked = sorted((-with_first[tag] * count, -count, tag) for tag, count in nearby.items())
        orders.append(first + [tag for _, _, tag in ranked])
    votes = np.array([1 / (rank + 2) for order in orders for rank in range(len(order))], np.float32)
    tag_ids = np.array([tag_id for order in orders for tag_id in order], np.int32)
    offsets = np.cumsum([0, *map(len, orders)])
    return sparse.csr_array((votes, tag_ids, offsets), shape=(len(ids), labels.shape[1]))
