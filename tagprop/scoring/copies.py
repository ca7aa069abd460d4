"""Images that are copies of tagged ones. A copy has its original's tags almost for certain."""

from typing import Any

import numpy as np
import pyarrow as pa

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
    """List the copies of the images that have a tag, ascending. Some may have been deleted."""
    if not len(snapshot[Votes].copy_ids):
        return NO_IDS
    tag_ids, ids = _tags_of_copies(snapshot.catalog, snapshot[Votes])
    return ids[slice(*np.searchsorted(tag_ids, np.array([tag_id, tag_id + 1], np.int32)))]


@cached_read
def _tags_of_copies(catalog: Catalog, votes: Votes) -> tuple[Ids, Ids]:
    """Each tag of each copy's original, and that copy's id, sorted by the tag and then by the id."""
    copies = pa.table({"copy_id": votes.copy_ids, "id": votes.take("originals", votes.copy_ids)})
    query = "SELECT tag_id, copy_id FROM labels JOIN copies USING (id) WHERE truth ORDER BY ALL"
    tag_ids, copy_ids = catalog.tables.sql(query, copies=copies).columns
    return tag_ids.to_numpy(), copy_ids.to_numpy()
