"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy.special import expit

from tagprop.errors import InputError
from tagprop.evaluation.measures import best_words
from tagprop.places import printable
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "tag": pa.string(),
        "score": pa.float64(),
        "rank": pa.int32(),
        "probability": pa.float64(),
    }
)


def require_share(min_precision: float) -> None:
    if not 0 <= min_precision <= 1:
        raise InputError(f"The least precision must be between 0 and 1, such as 0.8, and is {min_precision}.")


class Proposals:
    """The `top` best tags of each file. Training images come only on request, less the tags they have."""

    def __init__(
        self, snapshot: Snapshot, top: int, include_tagged: bool = False, min_precision: float = 0
    ) -> None:
        self._catalog, self._model, self._votes = snapshot.catalog, snapshot.model(), snapshot.votes()
        self._snapshot, self._top, self._min_precision = snapshot, top, min_precision
        require_share(min_precision)
        self.wanted = ~self._catalog.training | include_tagged

    def __iter__(self) -> Iterator[pa.Table]:
        for index in range(len(self._votes.chunking)):
            yield from self.block(index)

    def block(self, index: int) -> Iterator[pa.Table]:
        catalog, span = self._catalog, self._votes.chunking.block(index)
        rows = span.start + np.flatnonzero(self.wanted[span])
        if not len(rows):
            return
        votes, paths = self._votes.block(index), catalog.paths(catalog.ids[rows])
        remote = self._votes.remoteness(index)
        vocabulary = pa.array(catalog.vocabulary)
        for slab in slabs(rows, len(vocabulary)):
            dense = votes[slab - span.start].toarray()
            logits, chances = (
                self._model.logits(dense),
                self._snapshot.probabilities(dense, remote[slab - span.start]),
            )
            logits[chances < self._min_precision] = -np.inf
            logits[catalog.labels[catalog.ids[slab]].nonzero()] = -np.inf
            words = best_words(logits, self._top)
            best = np.take_along_axis(logits, words, axis=1)
            copies = [paths[row_id] for row_id in catalog.ids[slab]]
            image_of_file = np.repeat(np.arange(len(slab)), list(map(len, copies)))
            files, ranks = np.nonzero(np.isfinite(best)[image_of_file])
            names = pa.array([printable(path) for own in copies for path in own])
            images = image_of_file[files]
            columns = [
                names.take(files),
                vocabulary.take(words[images, ranks]),
                expit(best[images, ranks]),
                ranks + 1,
                chances[images, words[images, ranks]],
            ]
            yield pa.table(columns, schema=SCHEMA)
