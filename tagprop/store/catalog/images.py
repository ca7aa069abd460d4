"""The flags and the labels of a few images."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.compiled import Array, Ids, Mask
from tagprop.store.catalog.tables import TableRows, Tables


class Reviewed(NamedTuple):
    """The owner's decisions on some images."""

    accepted: sparse.csr_array  # Images × tags, with the acceptances in bulk.
    rejected: sparse.csr_array
    done: Mask


def _column(name: str) -> "cached_property[Array]":
    """The attribute of `CatalogImages` that has one column of the table `images`."""
    return cached_property(lambda images: images._rows.column(name).to_numpy())


@dataclass(frozen=True)
class CatalogImages:
    """Images of a catalog, whose ids ascend. Each array has an entry for each, and each matrix a row.

    `schema.py` says what the columns mean. A column is read when it is first asked for.
    """

    tables: Tables
    ids: Ids
    n_tags: int

    hash_prefixes = _column("hash_prefix")
    fold_hashes = _column("fold_hash")
    test = _column("test")
    complete = _column("complete")
    training = _column("training")
    tagged = _column("tagged")
    done = _column("done")

    @cached_property
    def truth(self) -> sparse.csr_array:
        """With the test images' tags, which only the evaluation may look at."""
        return self._matrix("truth")

    @cached_property
    def given(self) -> sparse.csr_array:
        """An image that is not complete may have some: faces' names, and keywords that answer proposals."""
        return self._matrix("given")

    @cached_property
    def given_outside_test(self) -> sparse.csr_array:
        return self._matrix("given", ~self.test)

    @cached_property
    def examples(self) -> sparse.csr_array:
        return self._matrix("example")

    @cached_property
    def partial_labels(self) -> sparse.csr_array:
        return self._matrix("partial_label")

    @cached_property
    def reviewed(self) -> Reviewed:
        """The decisions as the run found them."""
        accepted = self._matrix("accepted") + self._matrix("accepted_in_bulk")
        return Reviewed(accepted, self._matrix("rejected"), self.done)

    def _matrix(self, name: str, among: Mask | None = None) -> sparse.csr_array:
        """Images × tags, from one column of `labels`. With `among`, the other images' rows are empty."""
        values, images = self._labels.column(name).to_numpy(), self._labels.owners
        kept = np.flatnonzero(values if among is None else values * among[images])
        starts = np.searchsorted(images[kept], np.arange(len(self.ids) + 1)).astype(np.int32)
        return sparse.csr_array((values[kept], self._tag_ids[kept], starts), (len(self.ids), self.n_tags))

    @cached_property
    def _rows(self) -> TableRows:
        rows = self.tables.rows_of("images", self.ids)
        assert len(rows.owners) == len(self.ids), "The ids must ascend, and the catalog must have them all."
        return rows

    @cached_property
    def _labels(self) -> TableRows:
        return self.tables.rows_of("labels", self.ids)

    @cached_property
    def _tag_ids(self) -> Ids:
        return self._labels.column("tag_id").to_numpy()
