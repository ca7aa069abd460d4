"""Tags of the training images that are probably missing or probably wrong, from leave-one-out votes."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.store.catalog import Reviewed
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

_FLOOR = 0.002  # Below this, a smaller probability says nothing more.


def audit(snapshot: Snapshot, top: int, reviewed: Reviewed) -> dict[str, list[dict[str, Any]]]:
    """A tag that is hard to see is improbable on all its images. So a present tag is suspect by how far it
    falls below the probability that it usually has where it is present."""
    catalog = snapshot.catalog
    missing: list[tuple[float, int, int]] = []
    present = []
    decided = reviewed.accepted + reviewed.rejected
    for rows, chances, truth in _scored(snapshot):
        settled = decided[rows].toarray()
        absent = np.where(truth | settled, -1, chances).ravel()
        best = np.argpartition(absent, -min(top, absent.size))[-top:]
        found = [
            (absent[place], rows[place // truth.shape[1]], place % truth.shape[1])
            for place in best[absent[best] >= 0]
        ]
        missing = heapq.nlargest(top, missing + found)
        images, words = np.nonzero(truth)
        present.append((chances[truth], rows[images], words, settled[truth]))
    chances, rows, words, settled = map(np.concatenate, zip(*present, strict=True))
    logs = np.log(chances + _FLOOR)
    usual = np.bincount(words, logs) / np.maximum(np.bincount(words), 1)
    suspects = np.argsort(logs - usual[words], kind="stable")
    wrong = [(chances[index], rows[index], words[index]) for index in suspects[~settled[suspects]][:top]]
    return {
        name: [
            {
                "path": catalog.row_paths[int(row)].as_py(),
                "tag": catalog.vocabulary[word],
                "probability": float(chance),
            }
            for chance, row, word in entries
        ]
        for name, entries in (("missing", missing), ("wrong", wrong))
    }


def _scored(snapshot: Snapshot) -> Iterator[tuple[Array, Array, Array]]:
    catalog, votes = snapshot.catalog, snapshot.votes()
    for rows in votes.chunking.group(np.flatnonzero(catalog.training)):
        index, first = divmod(int(rows[0]), votes.chunking.block_rows)
        block, remote, start = votes.block(index), votes.remoteness(index), rows[0] - first
        for slab in slabs(rows, votes.n_tags):
            chances = dense.scores(block[slab - start], snapshot.probability(remote[slab - start]))
            yield slab, chances, catalog.truth[slab].toarray()
