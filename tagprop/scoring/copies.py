"""Images that are copies of tagged ones. A copy has its original's tags almost for certain."""

from typing import Any

import numpy as np
from scipy import sparse

from tagprop.catalog.image_sets import NO_IDS
from tagprop.compiled import Ids, Mask
from tagprop.store.artifacts.votes import Votes
from tagprop.store.cache import cached_read
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.snapshot import Snapshot

PROBABILITY_OF_A_COPY = 0.97


def original_has_tag(catalog: Catalog, originals: Ids, images: Any, tag_ids: Any) -> Mask:
    """`originals` has −1 for an image that is no copy. `images` index it, and broadcast with `tag_ids`."""
    if not (originals >= 0).any():
        return np.zeros((), bool)
    positions, labels = catalog.labels_of(originals)
    positions, tag_ids = np.broadcast_arrays(positions[images], tag_ids)
    has_tag = np.asarray((positions >= 0) & (tag_ids < labels.shape[1]))
    if has_tag.any():
        has_tag[has_tag] = labels[positions[has_tag], tag_ids[has_tag]]
    return has_tag


def copies_with_tag(snapshot: Snapshot, tag_id: int) -> Ids:
    """List the copies of the images that have a tag, ascending."""
    if tag_id >= len(snapshot.catalog.vocabulary):
        return NO_IDS
    ids, by_tag = _copies_by_tag(snapshot.catalog, snapshot[Votes])
    return ids[by_tag.indices[by_tag.indptr[tag_id] : by_tag.indptr[tag_id + 1]]]


@cached_read
def _copies_by_tag(catalog: Catalog, votes: Votes) -> tuple[Ids, sparse.csc_array]:
    ids = votes.copy_ids[catalog.has(votes.copy_ids)]
    originals = votes.take("originals", ids)
    positions, labels = catalog.labels_of(originals[originals >= 0])
    return ids[originals >= 0], labels[positions].tocsc()
