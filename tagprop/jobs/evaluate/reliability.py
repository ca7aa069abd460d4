"""Checking the probabilities on a sample of the measured images."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.evaluation import reliability
from tagprop.model import dense
from tagprop.scoring.calibration.events import in_new_event
from tagprop.scoring.calibration.probabilities import Calibration
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.pairs import SAMPLE_IMAGES
from tagprop.store.artifacts.evaluation import Reliability
from tagprop.store.snapshot import Snapshot


def check_calibration(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    manifest, catalog = snapshot.manifest, snapshot.catalog
    ids = catalog.sample(catalog.evaluated, SAMPLE_IMAGES)
    inputs = manifest.calibration, manifest.corrections, manifest.evaluation, in_new_event(snapshot, ids)
    checked = snapshot.store.artifact_for(Reliability, *inputs)
    if not checked.is_whole():
        counts = cluster.map(
            "evaluate-reliability", partial(_count, open_head(snapshot)), snapshot.split(ids)
        )
        checked.seal(0, reliability.summarise(np.sum(counts, axis=0)))
    return snapshot.holding(checked)


def _count(head: Head, ids: Ids) -> Array:
    (votes, distances), truth = head.votes_apart(ids), head.snapshot.catalog.at(ids).truth
    calibration, is_new = Calibration.of_run(head), in_new_event(head.snapshot, ids)
    counts = [
        reliability.counts(
            calibration.of_untagged(votes[batch], distances[batch], is_new[batch]), truth[batch].toarray()
        )
        for batch in dense.batches(np.arange(len(ids)), votes.shape[1])
    ]
    return np.sum(counts, axis=0)
