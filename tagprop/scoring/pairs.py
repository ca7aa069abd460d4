"""Pairs of a training image and a tag, whose votes owe nothing to the image's own tags."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.evaluation.measures import best_tags
from tagprop.model import dense
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 20_000
BEST_TAGS, OTHER_TAGS = 10, 5

# From the ids of images, which ascend, to their votes and their neighbour distance.
Vote = Callable[[Ids], tuple[sparse.csr_array, Array]]


class Pairs(NamedTuple):
    """Each array has an entry for each pair."""

    votes: Array
    tag_ids: Array
    neighbour_distance: Array
    labels: Array
    # Whether it was chosen without a look at its label, as a fit needs. The others are tags that were given.
    is_sampled: Array

    def n_given(self, n_tags: int) -> Array:
        """For each tag, how many of the images were given it."""
        return np.bincount(self.tag_ids[self.labels], minlength=n_tags)

    def only(self, chosen: Array) -> "Pairs":
        return Pairs(*(values[chosen] for values in self))


def sample_pairs(
    cluster: Cluster, snapshot: Snapshot, ids: Ids, vote: Vote, rank: Callable[[Array], Array]
) -> Pairs:
    """Sample the pairs of some training images, whose ids ascend. `rank` gives what dense votes rank by."""
    blocks = snapshot.split(ids)
    parts = cluster.map("predict-calibrate", partial(_pairs, snapshot, vote, rank), blocks)
    votes, tag_ids, neighbour_distance, labels, is_sampled = np.concatenate(
        [np.empty((5, 0)), *parts], axis=1
    )
    return Pairs(votes, tag_ids.astype(int), neighbour_distance, labels > 0, is_sampled > 0)


def _pairs(snapshot: Snapshot, vote: Vote, rank: Callable[[Array], Array], ids: Ids) -> Array:
    """Each image's best tags, which decide what is proposed, and a few others for the rest of the range."""
    catalog, (votes, distances), pairs = snapshot.catalog, vote(ids), []
    n_tags = len(catalog.vocabulary)
    for batch in dense.batches(np.arange(len(ids)), n_tags):
        sampled = catalog.at(ids[batch])
        batch_votes, truth = votes[batch].toarray(), sampled.truth.toarray()
        starts = sampled.fold_hashes % 2**24
        others = (starts[:, None] + np.arange(OTHER_TAGS) * n_tags // OTHER_TAGS) % n_tags
        is_sampled = np.zeros(batch_votes.shape, bool)
        np.put_along_axis(
            is_sampled, np.hstack([best_tags(rank(batch_votes), BEST_TAGS), others]), True, axis=1
        )
        images, tag_ids = chosen = np.nonzero(is_sampled | truth)
        pairs.append(
            [batch_votes[chosen], tag_ids, distances[batch][images], truth[chosen], is_sampled[chosen]]
        )
    return np.concatenate(pairs, axis=1)
