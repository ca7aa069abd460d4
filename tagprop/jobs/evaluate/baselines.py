"""The model beside what needs no learning: guessing by frequency, and the tags' names alone."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Ids
from tagprop.evaluation import measures
from tagprop.scoring.head import Head
from tagprop.scoring.heads.registry import open_head
from tagprop.scoring.held_out import HeldOut
from tagprop.scoring.tag_names import name_scores
from tagprop.store.artifacts.evaluation import Baselines, BaselinesSummary
from tagprop.store.artifacts.model import TagNames
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 2000
_MAX_SCORES = 5_000_000


def compare_with_baselines(cluster: Cluster, snapshot: Snapshot) -> Snapshot:
    baselines = snapshot.store.artifact_for(
        Baselines, snapshot.manifest.evaluation, snapshot.manifest.tag_names
    )
    if not baselines.is_whole():
        catalog, head = snapshot.catalog, open_head(snapshot)
        n_images = min(SAMPLE_IMAGES, _MAX_SCORES // len(catalog.vocabulary))
        ids = catalog.sample(f"{catalog.evaluated} AND id IN (SELECT id FROM labels WHERE truth)", n_images)
        [summary] = cluster.map("evaluate-baselines", partial(_compare, head), [ids])
        baselines.seal(0, summary)
    return snapshot.holding(baselines)


def _compare(head: Head, ids: Ids) -> BaselinesSummary:
    snapshot, truth = head.snapshot, head.snapshot.catalog.at(ids).truth.toarray()
    logits = np.concatenate([logits for _, logits in HeldOut(head).in_batches(ids)])
    model = measures.by_tag(logits, truth)["map"]
    # Frequency is the same for every image, so it ranks them at random.
    by_chance = measures.by_tag(np.random.default_rng(0).random(truth.shape), truth)["map"]
    names = measures.by_tag(name_scores(snapshot, ids), truth)["map"].mean() if TagNames in snapshot else None
    return BaselinesSummary(
        images=len(ids),
        model=model.mean(),
        frequency=by_chance.mean(),
        names=names,
        beats_frequency=measures.mean_interval(model - by_chance)[0] > 0,
    )
