"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy.special import expit

from tagprop.evaluation.measures import best_words
from tagprop.places import printable
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

SCHEMA = pa.schema({"path": pa.string(), "tag": pa.string(), "score": pa.float64(), "rank": pa.int32()})


class Proposals:
    """The `top` best tags of each file. Training images come only on request, less the tags they have."""

    def __init__(self, snapshot: Snapshot, top: int, include_tagged: bool = False) -> None:
        self._catalog, self._model, self._votes = snapshot.catalog, snapshot.model(), snapshot.votes()
        self._top = top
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
        vocabulary = pa.array(catalog.vocabulary)
        for slab in slabs(rows, len(vocabulary)):
            logits = self._model.logits(votes[slab - span.start].toarray())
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
            ]
            yield pa.table(columns, schema=SCHEMA)
