"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation.measures import best_tags
from tagprop.model import dense
from tagprop.store.catalog import Reviewed
from tagprop.store.locations import printable
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

SCHEMA = pa.schema(
    {
        "path": pa.string(),
        "tag": pa.string(),
        "score": pa.float64(),
        "rank": pa.int32(),
        "probability": pa.float64(),
        "source": pa.string(),
    }
)


def require_share(min_precision: float) -> None:
    if not 0 <= min_precision <= 1:
        raise InputError(f"The least precision must be between 0 and 1, such as 0.8, and is {min_precision}.")


class Proposals:
    """The `top` best tags of each file. Training images come only on request, less the tags they have.

    No tag that is decided is proposed. An accepted one comes first, as the owner's own, with the rank 0.
    """

    def __init__(
        self,
        snapshot: Snapshot,
        top: int,
        include_tagged: bool = False,
        min_precision: float = 0,
        reviewed: Reviewed | None = None,
    ) -> None:
        self._catalog, self._model, self._votes = snapshot.catalog, snapshot.model(), snapshot.votes()
        self._snapshot, self._top, self._min_precision = snapshot, top, min_precision
        self._reviewed = reviewed or self._catalog.reviewed
        require_share(min_precision)
        self.wanted = ~(self._catalog.training | self._reviewed.done) | include_tagged

    def __iter__(self) -> Iterator[pa.Table]:
        for index in range(len(self._votes.chunking)):
            yield from self.block(index)

    def block(self, index: int) -> Iterator[pa.Table]:
        rows, start = self._votes.chunking.rows_of(index), self._votes.chunking.row_range(index).start
        rows = rows[self.wanted[rows] | (np.diff(self._reviewed.accepted[rows].indptr) > 0)]
        if not len(rows):
            return
        votes, remote, vocabulary = (
            self._votes.block(index),
            self._votes.remoteness(index),
            pa.array(self._catalog.vocabulary),
        )
        for slab in slabs(rows, len(vocabulary)):
            images, words, *figures = self._best(slab, votes[slab - start], remote[slab - start])
            copies = list(self._catalog.paths(self._catalog.ids[slab]).values())
            image_of_file = np.repeat(np.arange(len(slab)), list(map(len, copies)))
            by_image = sparse.csr_array(
                (np.ones(len(images)), (images, np.arange(len(images)))), (len(slab), len(images))
            )
            files, entries = by_image[image_of_file].nonzero()
            names = pa.array([printable(path) for own in copies for path in own])
            scores, ranks, chances = (own[entries] for own in figures)
            sources = pa.array(["owner", "proposed"]).take(np.sign(ranks))
            yield pa.table(
                [names.take(files), vocabulary.take(words[entries]), scores, ranks, chances, sources],
                schema=SCHEMA,
            )

    def _best(self, rows: Array, votes: sparse.csr_array, remote: Array) -> list[Array]:
        """Each entry's image, word, score, rank and probability. An image's entries come by rank."""
        logits, probability = self._model.all_logits(votes), self._snapshot.probability(remote)
        if self._min_precision:
            logits[dense.scores(votes, probability) < self._min_precision] = -np.inf
        accepted = self._reviewed.accepted[rows]
        for known in (self._catalog.given_in_training[rows], accepted, self._reviewed.rejected[rows]):
            logits[known.nonzero()] = -np.inf
        best = best_tags(logits, self._top)
        images, ranks = np.nonzero(
            np.isfinite(np.take_along_axis(logits, best, axis=1)) & self.wanted[rows, None]
        )
        words, ones = best[images, ranks], np.ones(accepted.nnz, int)
        proposed = (
            images,
            words,
            expit(logits[images, words]),
            ranks + 1,
            probability(votes.toarray()[images, words], images, words),
        )
        return list(
            map(np.concatenate, zip((*accepted.nonzero(), ones, 0 * ones, ones), proposed, strict=True))
        )
