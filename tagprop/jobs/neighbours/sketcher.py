"""Learning the sketch, from a sample of the training images."""

from functools import partial

import numpy as np
from scipy import sparse

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.model import ridge, training
from tagprop.model.blocks import Block, LocalBlocks, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.variants import VARIANTS
from tagprop.neighbours import sketch
from tagprop.store.artifacts.neighbours import Sketcher
from tagprop.store.pieces import Part
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 2000
_PILOT_NEIGHBOURS = 200


def fit_sketcher(cluster: Cluster, snapshot: Snapshot) -> Sketcher:
    catalog, n_descriptors = snapshot.catalog, len(snapshot.manifest.descriptors)
    rows = catalog.sample(catalog.training, SAMPLE_IMAGES)
    truth = catalog.truth[rows]
    sketcher = snapshot.store.artifact_for(
        Sketcher, snapshot.manifest.space(), catalog.hash_prefixes[rows], truth.indptr, truth.indices
    )
    if not sketcher.is_whole():
        label = "neighbours-sketcher"
        cluster.fill(label, sketcher, n_descriptors, partial(_fit_descriptor, snapshot, sketcher, rows))
        cluster.fill(label, sketcher, n_descriptors + 1, partial(_fit_joint, snapshot, sketcher, rows))
        sketcher.seal(n_descriptors + 1, None)
    return sketcher


def _fit_descriptor(snapshot: Snapshot, sketcher: Sketcher, rows: Array, part: Part) -> None:
    reader, position = snapshot.descriptors(), part.number
    points = sketch.euclidean_form(
        reader.metrics[position], reader.read(snapshot.catalog.at(rows).ids, position)
    )
    projection = sketch.Projection.fit(points, sketch.part_length(len(reader.metrics)))
    sketcher.projection(position).write_whole(part, projection.matrix)
    sketcher.projected_sample(position).write_whole(part, projection.apply(points))


def _fit_joint(snapshot: Snapshot, sketcher: Sketcher, rows: Array, part: Part) -> None:
    samples = [sketcher.projected_sample(position).whole() for position in range(part.number)]
    sampled = snapshot.catalog.at(rows)
    weights = pilot_weights(samples, sampled.truth)
    sketcher.joint.write_whole(part, sketch.fit_joint(samples, weights).matrix)
    sketcher.fitted_on.write_whole(part, sampled.hash_prefixes)


def pilot_weights(parts: list[Array], labels: sparse.csr_array) -> Array:
    """The sketch is needed before the metric is learnt. So a first metric is learnt on the sample alone."""
    if len(parts) == 1 or len(parts[0]) < 3:
        return np.ones(len(parts))

    def squared_distances(points: Array) -> Array:
        norms = np.einsum("id,id->i", points, points)
        return np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)

    combined = squared_distances(np.hstack(parts))
    np.fill_diagonal(combined, np.inf)
    ids = np.argsort(combined, axis=1)[:, : min(_PILOT_NEIGHBOURS, len(combined) - 1)]
    distances = np.stack(
        [np.take_along_axis(squared_distances(points), ids, axis=1) for points in parts], axis=2
    )
    blocks = LocalBlocks([Block.build(Neighbourhoods(ids, distances), labels, labels)])
    start = training.untrained(VARIANTS["sigma-ml"], labels.shape[1], ids.shape[1], len(parts))
    return ridge.metric_shares(training.train(blocks, start, Costs.of(labels)).theta)
