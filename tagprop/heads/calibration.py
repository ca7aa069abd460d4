"""Fitting the probabilities on a sample of the training images."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation.measures import best_tags
from tagprop.model import dense
from tagprop.model.calibration import Calibration, frequencies
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 20_000
BEST_TAGS, OTHER_TAGS = 10, 5

# From rows of the catalog to their votes and their remoteness.
Vote = Callable[[Array], tuple[sparse.csr_array, Array]]


def fit_calibration(cluster: Cluster, snapshot: Snapshot, vote: Vote) -> Calibration:
    votes, tag_ids, remote, present = sample_pairs(
        cluster, snapshot, snapshot.catalog.training, vote, np.asarray
    )
    return Calibration.fit(votes, frequencies(*snapshot.catalog.totals)[tag_ids], remote, present)


def sample_pairs(
    cluster: Cluster, snapshot: Snapshot, among: Array, vote: Vote, rank: Callable[[Array], Array]
) -> tuple[Array, Array, Array, Array]:
    """The vote, tag id, remoteness and truth of some pairs. `rank` gives what dense votes rank by."""
    blocks = snapshot.blocks.group(snapshot.catalog.sample(among, SAMPLE_IMAGES))
    pairs = cluster.map("predict-calibrate", partial(_pairs, snapshot, vote, rank), blocks)
    votes, tag_ids, remote, present = np.concatenate(pairs, axis=1)
    return votes, tag_ids.astype(int), remote, present > 0


def _pairs(snapshot: Snapshot, vote: Vote, rank: Callable[[Array], Array], rows: Array) -> Array:
    """Each image's best tags, which decide what is proposed, and a few others for the rest of the range."""
    catalog, (votes, remote), pairs = snapshot.catalog, vote(rows), []
    n_tags = len(catalog.vocabulary)
    for slab in dense.slabs(np.arange(len(rows)), n_tags):
        sampled = catalog.at(rows[slab])
        slab_votes, truth = votes[slab].toarray(), sampled.truth.toarray()
        starts = (sampled.hash_suffixes % 2**24).astype(np.int64)
        others = (starts[:, None] + np.arange(OTHER_TAGS) * n_tags // OTHER_TAGS) % n_tags
        chosen = np.zeros(slab_votes.shape, bool)
        np.put_along_axis(chosen, np.hstack([best_tags(rank(slab_votes), BEST_TAGS), others]), True, axis=1)
        images, tag_ids = np.nonzero(chosen)
        pairs.append([slab_votes[chosen], tag_ids, remote[slab][images], truth[chosen]])
    return np.concatenate(pairs, axis=1)
