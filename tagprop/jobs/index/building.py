"""Building the search index, which covers all images, and extending it to new segments."""

from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.labelling import count_images
from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array, Ids, Vectors
from tagprop.jobs.context import Context
from tagprop.jobs.index.samples import sample
from tagprop.jobs.index.sketcher import fit_sketcher
from tagprop.jobs.planning.search import is_approximate, needs_index
from tagprop.neighbours import cells
from tagprop.scoring.heads.registry import head_of
from tagprop.scoring.search_index import SketchIndex
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.descriptors import Descriptors, DescriptorsSummary
from tagprop.store.artifacts.neighbours import Centroids, InvertedLists, Sketcher
from tagprop.store.catalog.schema import HASH_PREFIX
from tagprop.store.manifest import SKETCH, Manifest, SearchIndex, Segment
from tagprop.store.records import fingerprint
from tagprop.store.root import Store
from tagprop.store.segments import segment_ids, segment_vectors
from tagprop.store.snapshot import Snapshot

OUTGROWN_FACTOR = 2
# Cells are sized for the training images, or for this fraction of all images where that is more.
_MIN_SIZED_FRACTION = 1 / 4
_ROWS_A_TASK = 16_384


def with_index(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """The draft with an index that suits the collection, or with none where the collection is small."""
    settings, index = context.settings, draft.search_index
    n_images, n_training = count_images(engine), count_images(engine, "complete AND NOT test")
    if not (needs_index(settings.search, n_images, index is not None) and count_images(engine, "NOT test")):
        return draft.changed(search_index=None)
    size = max(n_training, int(_MIN_SIZED_FRACTION * n_images), 1)
    finds_neighbours = (
        head_of(settings.variant).needs_neighbours
        and n_training > 0
        and is_approximate(settings.search, n_training, draft.neighbour_index is not None)
    )
    wanted = SearchIndex(
        space=fingerprint(draft.space()),
        sketcher="",
        size=size,
        finds_neighbours=finds_neighbours,
        dilution=size / max(n_training, 1),
    )
    if index and _still_suits(context.store, engine, index, wanted):
        return draft
    return draft.changed(search_index=_build(context.cluster, engine, context.open(draft), wanted))


def _still_suits(store: Store, engine: Engine, index: SearchIndex, wanted: SearchIndex) -> bool:
    fitted = store.open(Sketcher, index.sketcher), store.open(Centroids, index.centroids)
    if not (
        (index.space, index.finds_neighbours) == (wanted.space, wanted.finds_neighbours)
        and all(artifact.is_whole() for artifact in fitted)
        and 1 / OUTGROWN_FACTOR <= wanted.size / index.size <= OUTGROWN_FACTOR
        and (not index.finds_neighbours or wanted.dilution <= OUTGROWN_FACTOR * index.dilution)
    ):
        return False
    prefixes = np.concatenate([artifact.fitted_on.whole() for artifact in fitted])
    engine.put_table("fitted_on", pa.table({"hash_prefix": prefixes}))
    return not engine.count(f"(FROM merged WHERE test) WHERE {HASH_PREFIX} IN (FROM fitted_on)")


def _build(cluster: Cluster, engine: Engine, snapshot: Snapshot, index: SearchIndex) -> SearchIndex:
    index = index.changed(sketcher=fit_sketcher(cluster, engine, snapshot, index.finds_neighbours).name)
    snapshot, n_cells = snapshot.changed(search_index=index), cells.cell_count(index.size)
    _sketch(cluster, snapshot, index, snapshot.manifest.segments)
    sampled = sample(engine, "NOT test", n_cells * cells.SAMPLE_PER_CELL, "training DESC, content")
    ids, prefixes = sampled["id"].to_numpy(), sampled["hash_prefix"].to_numpy()
    centroids = snapshot.store.artifact_for(Centroids, index.sketcher, n_cells, prefixes)
    if not centroids.is_whole():
        write = partial(_write_centroids, snapshot, centroids, n_cells, ids, prefixes)
        cluster.fill("describe-centroids", centroids, 1, write)
        centroids.seal(1, None)
    return index.changed(centroids=centroids.name)


def _write_centroids(
    snapshot: Snapshot, centroids: Centroids, n_cells: int, ids: Ids, prefixes: Array, output: TaskOutput
) -> None:
    sketches = SketchIndex(snapshot).sketches(ids)[np.argsort(prefixes)]
    centroids.centroids.write_whole(output, cells.fit_centroids(sketches, n_cells))
    centroids.fitted_on.write_whole(output, prefixes)


def file_segments(cluster: Cluster, snapshot: Snapshot, segments: list[Segment]) -> None:
    """Where there is an index, give every item of the segments its sketch and its cell."""
    if (index := snapshot.manifest.search_index) is None:
        return
    _sketch(cluster, snapshot, index, segments)
    for segment in segments:
        lists = snapshot.store.open(InvertedLists, index.lists_name(segment))
        if not lists.is_whole():
            shards = list_shards(segment)
            assign = partial(_assign, snapshot.changed(segments=[segment]), shards)
            lists.seal(len(shards), cluster.fill("describe-cells", lists, len(shards), assign))


def list_shards(segment: Segment) -> Chunking:
    """How a segment's rows are divided among the shards of its inverted lists."""
    return Chunking(segment.rows, _ROWS_A_TASK)


def _assign(snapshot: Snapshot, shards: Chunking, output: TaskOutput) -> tuple[int, int]:
    index, [segment] = SketchIndex(snapshot), snapshot.manifest.segments
    ids = segment_ids(snapshot.store, segment).at(shards.rows_of(output.number))
    return InvertedLists.write_shard(output, ids, index.cells_of(ids))


def _sketch(cluster: Cluster, snapshot: Snapshot, index: SearchIndex, segments: list[Segment]) -> None:
    for segment in segments:
        sketches = segment_vectors(snapshot.store, segment, index.sketch.config_hash)
        if not sketches.is_whole():
            write = partial(_sketch_chunk, snapshot, segment, sketches)
            cluster.fill("describe-sketch", sketches, len(segment.chunking), write)
            sketches.seal(len(segment.chunking), DescriptorsSummary())


def _sketch_chunk(snapshot: Snapshot, segment: Segment, sketches: Descriptors, output: TaskOutput) -> None:
    """An item without a descriptor is sketched too. It is in no catalog, so nothing reads that sketch."""

    def read(position: int) -> Vectors:
        descriptor = snapshot.manifest.descriptors[position]
        vectors = segment_vectors(snapshot.store, segment, descriptor.config_hash)
        return vectors.array(descriptor.name).chunk(output.number)

    sketches.array(SKETCH).write_chunk(output, SketchIndex(snapshot).sketch(read), segment.chunking)
