"""Images that are copies of tagged ones. A copy has its original's tags almost for certain."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from tagprop.compiled import Array
from tagprop.scoring.head import Head, Images
from tagprop.store.artifacts.votes import Votes

PROBABILITY_OF_A_COPY = 0.97


class Copies:
    """An image's *original* is the id of the tagged image that it is a copy of, or −1."""

    def __init__(self, head: Head) -> None:
        self._head, self._catalog = head, head.snapshot.catalog

    def originals_at(self, rows: Array) -> Array:
        """The rows ascend."""
        votes = self._head.snapshot[Votes]
        return votes.originals.take(rows) if votes.summary.has_originals else np.full(len(rows), -1)

    def originals_of_new(self, images: Images) -> Array:
        """A version that was not looked through for copies finds none among new images either."""
        if self._head.snapshot[Votes].summary.has_originals:
            return self._head.originals(images)
        return np.full(len(images.ids), -1)

    def are_copied(self, originals: Array, images: Any, tag_ids: Any) -> Array:
        """Whether an image's original has a tag. `images` index `originals`, and broadcast with the tags."""
        if not (originals >= 0).any():
            return np.zeros((), bool)
        positions, labels = self._catalog.labels_of(originals)
        positions, tag_ids = np.broadcast_arrays(positions[images], tag_ids)
        are_copied = np.asarray((positions >= 0) & (tag_ids < labels.shape[1]))
        if are_copied.any():
            are_copied[are_copied] = labels[positions[are_copied], tag_ids[are_copied]]
        return are_copied

    def rows_with(self, tag_id: int) -> Array:
        """The rows that are copies of images with a tag, ascending."""
        rows, by_tag = self._copied_tags
        return rows[by_tag.indices[slice(*by_tag.indptr[tag_id : tag_id + 2])]]

    @cached_property
    def _copied_tags(self) -> tuple[Array, sparse.csc_array]:
        originals = self.originals_at(np.arange(self._catalog.n_rows))
        rows = np.flatnonzero(originals >= 0)
        positions, labels = self._catalog.labels_of(originals[rows])
        return rows, labels[positions].tocsc()
