"""Proposed tags as a table, from the stored votes."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
from scipy import sparse
from scipy.special import expit

from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.evaluation.measures import best_tags
from tagprop.heads.head import Head
from tagprop.model import dense
from tagprop.store.artifacts.catalog import Reviewed
from tagprop.store.artifacts.votes import Votes
from tagprop.store.locations import printable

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


@dataclass(frozen=True)
class Proposals:
    """The `top` best tags of each file. Training images come only on request, less the tags they have.

    No tag that is decided is proposed. An accepted one comes first, as the owner's own, with the rank 0.
    """

    head: Head
    top: int | None  # None is every tag.
    reviewed: Reviewed
    include_tagged: bool = False
    min_precision: float = 0

    @cached_property
    def wanted(self) -> Array:
        """The rows that get proposals."""
        return ~(self.head.snapshot.catalog.training | self.reviewed.done) | self.include_tagged

    def __iter__(self) -> Iterator[pa.Table]:
        for number in range(len(self.head.snapshot[Votes].bands)):
            yield from self.band(number)

    def band(self, number: int) -> Iterator[pa.Table]:
        catalog, stored = self.head.snapshot.catalog, self.head.snapshot[Votes]
        rows, start = stored.bands.rows_of(number), stored.bands.row_range(number).start
        rows = rows[self.wanted[rows] | (np.diff(self.reviewed.accepted[rows].indptr) > 0)]
        if not len(rows):
            return
        votes, remote, vocabulary = (
            stored.band(number),
            stored.remoteness.chunk(number),
            pa.array(catalog.vocabulary),
        )
        for slab in dense.slabs(rows, len(vocabulary)):
            images, tag_ids, *figures = self._best(slab, votes[slab - start], remote[slab - start])
            copies = catalog.paths(slab)
            image_of_file = np.repeat(np.arange(len(slab)), list(map(len, copies)))
            by_image = sparse.csr_array(
                (np.ones(len(images)), (images, np.arange(len(images)))), (len(slab), len(images))
            )
            files, entries = by_image[image_of_file].nonzero()
            names = pa.array([printable(path) for paths in copies for path in paths])
            scores, ranks, chances = (column[entries] for column in figures)
            sources = pa.array(["owner", "proposed"]).take(np.sign(ranks))
            yield pa.table(
                [names.take(files), vocabulary.take(tag_ids[entries]), scores, ranks, chances, sources],
                schema=SCHEMA,
            )

    def _best(self, rows: Array, votes: sparse.csr_array, remote: Array) -> list[Array]:
        """Each entry's image, tag id, score, rank and probability. An image's entries come by rank."""
        logits, probability = self.head.all_logits(votes), self.head.probability(remote)
        if self.min_precision:
            logits[dense.scores(votes, probability) < self.min_precision] = -np.inf
        given, accepted = self.head.snapshot.catalog.given_in_training[rows], self.reviewed.accepted[rows]
        for known in (given, accepted, self.reviewed.rejected[rows]):
            logits[known.nonzero()] = -np.inf
        best = best_tags(logits, self.top or logits.shape[1])
        images, ranks = np.nonzero(
            np.isfinite(np.take_along_axis(logits, best, axis=1)) & self.wanted[rows, None]
        )
        tag_ids, ones = best[images, ranks], np.ones(accepted.nnz, int)
        proposed = (
            images,
            tag_ids,
            expit(logits[images, tag_ids]),
            ranks + 1,
            probability(votes.toarray()[images, tag_ids], images, tag_ids),
        )
        return list(
            map(np.concatenate, zip((*accepted.nonzero(), ones, 0 * ones, ones), proposed, strict=True))
        )
