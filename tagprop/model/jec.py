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
        taken = sorted(tags[0], key=lambda word: (-frequency[word], word)) if tags else []
        local = Counter(word for own in tags[1:] for word in own if word not in taken)
        company = together[taken].sum(axis=0) if taken else np.zeros_like(frequency)
        rest = sorted(local, key=lambda word: (-company[word] * local[word], -local[word], word))
        orders.append(taken + rest)
    votes = np.array([1 / (place + 2) for order in orders for place in range(len(order))], np.float32)
    words = np.array([word for order in orders for word in order], np.int32)
    offsets = np.cumsum([0, *map(len, orders)])
    return sparse.csr_array((votes, words, offsets), shape=(len(ids), labels.shape[1]))
