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
from tagprop.query.search_index import JOINT
from tagprop.store.arrays import StoredArray, write_whole
from tagprop.store.pieces import Part, Piece
from tagprop.store.snapshot import Snapshot

SAMPLE_IMAGES = 2000
_PILOT_NEIGHBOURS = 200


def fit_sketcher(cluster: Cluster, snapshot: Snapshot) -> str:
    catalog, count = snapshot.catalog, len(snapshot.manifest.descriptors)
    rows = catalog.sample(catalog.training, SAMPLE_IMAGES)
    truth = catalog.truth[rows]
    piece = snapshot.store.piece_for(
        "sketcher", snapshot.manifest.space(), catalog.hash_prefixes[rows], truth.indptr, truth.indices
    )
    if not piece.is_whole():
        cluster.fill("neighbours-sketcher", piece, count, partial(_fit_part, snapshot, rows))
        cluster.fill("neighbours-sketcher", piece, count + 1, partial(_fit_joint, snapshot, piece, rows))
        piece.seal(count + 1)
    return piece.name


def _fit_part(snapshot: Snapshot, rows: Array, part: Part) -> None:
    reader = snapshot.descriptors()
    points = sketch.euclidean_form(
        reader.metrics[part.number], reader.read(snapshot.catalog.ids[rows], part.number)
    )
    projection = sketch.Projection.fit(points, sketch.part_length(len(reader.metrics)))
    write_whole(part, f"part-{part.number}", projection.matrix)
    write_whole(part, f"sample-{part.number}", projection.apply(points))


def _fit_joint(snapshot: Snapshot, piece: Piece, rows: Array, part: Part) -> None:
    parts = [StoredArray(piece, f"sample-{number}").whole() for number in range(part.number)]
    write_whole(
        part, JOINT, sketch.fit_joint(parts, pilot_weights(parts, snapshot.catalog.truth[rows])).matrix
    )
    write_whole(part, "fitted_on", snapshot.catalog.hash_prefixes[rows])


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
    distances = np.stack([np.take_along_axis(squared_distances(own), ids, axis=1) for own in parts], axis=2)
    blocks = LocalBlocks([Block.build(Neighbourhoods(ids, distances), labels, labels)])
    start = training.untrained(VARIANTS["sigma-ml"], labels.shape[1], ids.shape[1], len(parts))
    return ridge.metric_shares(training.train(blocks, start, Costs.of(labels)).theta)
