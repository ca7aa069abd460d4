"""What differs between two states of a collection."""

from collections.abc import Iterable

import numpy as np

from tagprop.compiled import Array
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.artifacts.files import File


def changed_files(earlier: Iterable[File], current: Iterable[File]) -> dict[str, int]:
    """How many files were added, changed, moved, deleted and tagged again."""
    before, after = ({file.path: file for file in files if not file.problem} for files in (earlier, current))
    gone = [before[path].sha256 for path in before.keys() - after.keys()]
    new = [after[path].sha256 for path in after.keys() - before.keys()]
    moved = len(set(gone) & set(new))
    stayed = [(before[path], after[path]) for path in before.keys() & after.keys()]
    return {
        "added": len(new) - moved,
        "changed": sum(old.sha256 != now.sha256 for old, now in stayed),
        "moved": moved,
        "deleted": len(gone) - moved,
        "retagged": sum((set(old.tags), old.test) != (set(now.tags), now.test) for old, now in stayed),
    }


def changed_examples(before: Catalog, after: Catalog) -> int:
    """How many images teach something else than they did. The catalogs have the same vocabulary."""
    came_or_went = np.setxor1d(before.reference_ids, after.reference_ids)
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
