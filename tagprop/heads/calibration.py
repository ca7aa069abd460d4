"""Fitting the probabilities on the training images, and checking them on the measured ones."""

from dataclasses import asdict
from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.evaluation import reliability
from tagprop.evaluation.measures import best_tags
from tagprop.heads.folds import assign_folds, neighbourhoods_apart
from tagprop.heads.voter import Voter
from tagprop.model import dense
from tagprop.model.calibration import Calibration, remoteness
from tagprop.store.snapshot import Snapshot
from tagprop.store.votes import slabs

SAMPLE_IMAGES = 20_000
BEST_WORDS, OTHER_WORDS = 10, 5


def calibrate(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    catalog = snapshot.catalog
    piece = snapshot.store.piece_for(
        "calibration",
        snapshot.summary("model")["digest"],
        snapshot.manifest.search_key(),
        catalog.training_key,
    )
    if not piece.is_whole():
        rows = catalog.sample(catalog.training, SAMPLE_IMAGES)
        sample = partial(_pairs, assign_folds(cluster, snapshot))
        votes, frequency, remote, present = np.concatenate(
            cluster.map("predict-calibrate", sample, snapshot.by_block(rows)), axis=1
        )
        piece.seal(0, asdict(Calibration.fit(votes, frequency, remote, present > 0)))
    return snapshot.changed(calibration=piece.name)


def _pairs(snapshot: Snapshot, rows: Array) -> Array:
    """Each image's best words, which decide what is proposed, and a few others for the rest of the range."""
    catalog, pairs = snapshot.catalog, []
    neighbourhoods = neighbourhoods_apart(snapshot, rows)
    votes, remote = Voter(snapshot).of_rows(rows, neighbourhoods), remoteness(neighbourhoods)
    frequency, n_tags = catalog.frequencies, len(catalog.vocabulary)
    for slab in slabs(np.arange(len(rows)), n_tags):
        own = votes[slab].toarray()
        starts = (catalog.digests[rows[slab], -1] % 2**24).astype(np.int64)
        others = (starts[:, None] + np.arange(OTHER_WORDS) * n_tags // OTHER_WORDS) % n_tags
        chosen = np.zeros(own.shape, bool)
        np.put_along_axis(chosen, np.hstack([best_tags(own, BEST_WORDS), others]), True, axis=1)
        images, words = np.nonzero(chosen)
        pairs.append(
            [
                own[chosen],
                frequency[words],
                remote[slab][images],
                catalog.truth[rows[slab]].toarray()[chosen],
            ]
        )
    return np.concatenate(pairs, axis=1)


def check_calibration(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    piece = snapshot.store.piece_for(
        "reliability", snapshot.manifest.calibration, snapshot.manifest.evaluation
    )
    if not piece.is_whole():
        blocks = snapshot.by_block(snapshot.catalog.sample(snapshot.catalog.evaluated, SAMPLE_IMAGES))
        counts = np.sum(cluster.map("evaluate-reliability", partial(_count, snapshot), blocks), axis=0)
        piece.seal(0, reliability.summarise(counts))
    return snapshot.changed(reliability=piece.name)


def _count(snapshot: Snapshot, rows: Array) -> Array:
    catalog, neighbourhoods = snapshot.catalog, neighbourhoods_apart(snapshot, rows)
    votes, remote = Voter(snapshot).of_rows(rows, neighbourhoods), remoteness(neighbourhoods)
    return np.sum(
        [
            reliability.counts(
                dense.scores(votes[slab], snapshot.probability(remote[slab])),
                catalog.truth[rows[slab]].toarray(),
            )
            for slab in slabs(np.arange(len(rows)), len(catalog.vocabulary))
        ],
        axis=0,
    )
