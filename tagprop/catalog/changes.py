"""What differs between two states of a collection."""

import numpy as np

from tagprop.compiled import Array
from tagprop.store.catalog.catalog import Catalog


def changed_examples(before: Catalog, after: Catalog) -> int:
    """How many images teach something else than they did. The catalogs have the same vocabulary."""
    came_or_went = np.setxor1d(before.reference_ids, after.reference_ids, assume_unique=True)
    decided_anew = [row_id for row_id, _, _ in _decisions(before) ^ _decisions(after)]
    return len({*relabelled_ids(before, after).tolist(), *came_or_went.tolist(), *decided_anew})


def relabelled_ids(before: Catalog, after: Catalog) -> Array:
    """The training images of both catalogs whose tags differ."""
    both = np.intersect1d(before.reference_ids, after.reference_ids, assume_unique=True)
    return both[(before.labels[both] != after.labels[both]).sum(axis=1) > 0]


def _decisions(catalog: Catalog) -> set[tuple[int, int, int]]:
    """The id, tag id and sign of each label of the rows that are not complete."""
    labels = catalog.partial_labels.tocoo()
    return set(zip(catalog.ids[labels.row].tolist(), labels.col.tolist(), labels.data.tolist(), strict=True))
