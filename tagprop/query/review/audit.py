"""Tags of the training images that are probably missing or probably wrong, from leave-one-out votes."""

import heapq
from collections.abc import Iterator
from typing import Any

import numpy as np

from tagprop.compiled import Array
from tagprop.model import dense
from tagprop.scoring.scorer import Scorer
from tagprop.store.artifacts.votes import Votes

_FLOOR = 0.002  # Below this, a smaller probability says nothing more.


def audit(scorer: Scorer, top: int) -> dict[str, list[dict[str, Any]]]:
    """A tag that is hard to see is improbable on all its images. So a present tag is suspect by how far it
    falls below the probability that it usually has where it is present."""
    reviewed, catalog = scorer.reviewed, scorer.catalog
    if not catalog.training.any():
        return {"missing": [], "wrong": []}
    missing: list[tuple[float, int, int]] = []
    present = []
    decided = (reviewed.accepted + reviewed.rejected)[:, : scorer.n_modelled]
    for rows, chances, truth in _scored(scorer):
        settled = decided[rows].toarray()
        settled[:, [*scorer.merged, *scorer.merged.values()]] = True  # Only a run can judge the two as one.
        absent = np.where(truth | settled | reviewed.done[rows, None], -1, chances).ravel()
        best = np.argpartition(absent, -min(top, absent.size))[-top:]
        found = [
            (absent[entry], rows[entry // truth.shape[1]], entry % truth.shape[1])
            for entry in best[absent[best] >= 0]
        ]
        missing = heapq.nlargest(top, missing + found)
        images, tag_ids = np.nonzero(truth)
        present.append((chances[truth], rows[images], tag_ids, settled[truth]))
    chances, rows, tag_ids, settled = map(np.concatenate, zip(*present, strict=True))
    logs = np.log(chances + _FLOOR)
    usual = np.bincount(tag_ids, logs) / np.maximum(np.bincount(tag_ids), 1)
    suspects = np.argsort(logs - usual[tag_ids], kind="stable")
    wrong = [(chances[entry], rows[entry], tag_ids[entry]) for entry in suspects[~settled[suspects]][:top]]
    return {
        name: [
            {
                "path": catalog.first_paths([row])[0],
                "tag": scorer.tags[tag_id],
                "probability": float(chance),
                "basis": scorer.basis(tag_id),
            }
            for chance, row, tag_id in entries
        ]
        for name, entries in (("missing", missing), ("wrong", wrong))
    }


def _scored(scorer: Scorer) -> Iterator[tuple[Array, Array, Array]]:
    """A few training rows at a time, with their probabilities and labels for the run's tags."""
    catalog, stored = scorer.catalog, scorer.head.snapshot[Votes]
    for rows in stored.bands.group(np.flatnonzero(catalog.training)):
        votes = stored.of_rows(rows)
        for batch in dense.batches(np.arange(len(rows)), len(scorer.tags)):
            probabilities = scorer.of_all_tags(scorer.batch_at(rows[batch]), votes[batch])
            yield rows[batch], probabilities[:, : scorer.n_modelled], catalog.truth[rows[batch]].toarray()
