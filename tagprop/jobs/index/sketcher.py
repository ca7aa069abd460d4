"""Learning the sketch, from a sample of the images."""

from functools import partial
from itertools import chain

import numpy as np
from scipy import sparse

from tagprop.catalog.engine import Engine
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids
from tagprop.jobs.index.samples import sample
from tagprop.model import training
from tagprop.model.blending import ridge
from tagprop.model.blocks import Block, LocalBlocks, Neighbourhoods
from tagprop.model.likelihood import Costs
from tagprop.model.variants import VARIANTS
from tagprop.neighbours import sketch
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.neighbours import Sketcher
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 2000
_PILOT_NEIGHBOURS = 200


def fit_sketcher(cluster: Cluster, engine: Engine, snapshot: Snapshot, by_tags: bool) -> Sketcher:
    """`by_tags` weighs the descriptors by how well they foretell the tags. Otherwise they count the same."""
    sampled = sample(engine, "training" if by_tags else "NOT test", SAMPLE_IMAGES)
    n_descriptors = len(snapshot.manifest.descriptors)
    ids = sampled["id"].to_numpy()
    prefixes = sampled["hash_prefix"].to_numpy()
    tag_lists = sampled["words"].to_pylist()
    sketcher = snapshot.store.artifact_for(
        Sketcher, snapshot.manifest.space(), prefixes, by_tags and tag_lists
    )
    if not sketcher.is_whole():
        label, labels = "describe-sketcher", _matrix_of(tag_lists) if by_tags else None
        cluster.fill(label, sketcher, n_descriptors, partial(_fit_descriptor, snapshot, sketcher, ids))
        cluster.fill(label, sketcher, n_descriptors + 1, partial(_fit_joint, sketcher, prefixes, labels))
        sketcher.seal(n_descriptors + 1, None)
    return sketcher


def _matrix_of(tag_lists: list[list[int]]) -> sparse.csr_array:
    tag_ids = np.array(list(chain.from_iterable(tag_lists)), np.int32)
    starts = np.cumsum([0, *map(len, tag_lists)], dtype=np.int32)
    return sparse.csr_array(
        (np.ones(len(tag_ids), bool), tag_ids, starts), (len(tag_lists), tag_ids.max(initial=0) + 1)
    )


def _fit_descriptor(snapshot: Snapshot, sketcher: Sketcher, ids: Ids, output: TaskOutput) -> None:
    reader, position = snapshot.descriptors(), output.number
    points = sketch.euclidean_form(reader.metrics[position], reader.read(ids, position))
    projection = sketch.Projection.fit(points, sketch.part_length(len(reader.metrics)))
    sketcher.projection(position).write_whole(output, projection.matrix)
    sketcher.projected_sample(position).write_whole(output, projection.apply(points))


def _fit_joint(
    sketcher: Sketcher, prefixes: Array, labels: sparse.csr_array | None, output: TaskOutput
) -> None:
    samples = [sketcher.projected_sample(position).whole() for position in range(output.number)]
    weights = np.ones(len(samples)) if labels is None else pilot_weights(samples, labels)
    sketcher.joint.write_whole(output, sketch.fit_joint(samples, weights).matrix)
    sketcher.fitted_on.write_whole(output, prefixes)


def pilot_weights(samples: list[Array], labels: sparse.csr_array) -> Array:
    """The sketch is needed before the metric is learnt. So a first metric is learnt on the sample alone."""
    if len(samples) == 1 or len(samples[0]) < 3:
        return np.ones(len(samples))

    def squared_distances(points: Array) -> Array:
        norms = np.einsum("id,id->i", points, points)
        return np.maximum(norms[:, None] + norms - 2 * points @ points.T, 0)

    combined = squared_distances(np.hstack(samples))
    np.fill_diagonal(combined, np.inf)
    ids = np.argsort(combined, axis=1)[:, : min(_PILOT_NEIGHBOURS, len(combined) - 1)]
    distances = np.stack(
        [np.take_along_axis(squared_distances(points), ids, axis=1) for points in samples], axis=2
    )
    blocks = LocalBlocks([Block.build(Neighbourhoods(ids, distances), labels, labels)])
    start = training.untrained(VARIANTS["sigma-ml"], labels.shape[1], ids.shape[1], len(samples))
    return ridge.normalised_metric_weights(training.train(blocks, start, Costs.of(labels)).theta)
