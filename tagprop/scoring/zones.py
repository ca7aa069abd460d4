"""Reading only the zones of ids in which a tag's votes may be high. In a large collection, those are few."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from tagprop.catalog.image_sets import NO_IDS, ImageSet
from tagprop.compiled import Array, Ids, Mask
from tagprop.store.artifacts.votes import Votes


def ids_in_zones(
    votes: Votes, is_chosen: Mask, among: ImageSet, priority: Array | None = None
) -> Iterator[Ids]:
    """Give a set's images in the chosen zones, in the batches by which votes are read.

    `is_chosen` and `priority` have an entry for each zone. The batches ascend, or start with the highest
    priority. The caller may narrow `is_chosen` in place between two batches.
    """
    size = votes.zone_size
    batches = [
        (first, stop, slice(first // size, -(-stop // size)))
        for first, stop in pairwise([*votes.batch_starts.tolist(), votes.n_zones * size])
    ]
    if priority is not None:
        batches.sort(key=lambda batch: -priority[batch[2]].max(initial=0))
    for first, stop, zones in batches:
        if len(chosen := zones.start + np.flatnonzero(is_chosen[zones])):
            ids = (size * chosen[:, None] + np.arange(size)).ravel().astype(np.int32)
            ids = ids[(ids >= first) & (ids < stop)]
            if len(ids := ids[among.contains(ids)]):
                yield ids


def highest_voted(votes: Votes, among: ImageSet, tag_id: int, n_images: int) -> Ids:
    """Find the images with a tag's highest votes, in any order. None has the vote 0."""
    upper_bounds, best_ids, best_votes = votes.max_votes(tag_id), NO_IDS, np.empty(0, np.float32)
    is_promising = upper_bounds > 0
    for ids in ids_in_zones(votes, is_promising, among, upper_bounds):
        [found] = votes.of_tags(np.array([tag_id]), ids)
        best_ids, best_votes = np.append(best_ids, ids[found > 0]), np.append(best_votes, found[found > 0])
        if len(best_ids) > n_images:
            kept = np.argpartition(-best_votes, n_images)[:n_images]
            best_ids, best_votes = best_ids[kept], best_votes[kept]
            is_promising &= upper_bounds > best_votes.min()
    return best_ids
