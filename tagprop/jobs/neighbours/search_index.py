"""Building the index of approximate search, and extending it to new rows."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.context import Context
from tagprop.jobs.neighbours.ordering import put_in_order
from tagprop.jobs.neighbours.sketcher import fit_sketcher
from tagprop.jobs.planning.search import is_approximate
from tagprop.neighbours import cells
from tagprop.scoring.search_index import SketchIndex, cells_of
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.descriptors import Descriptors, DescriptorsSummary
from tagprop.store.artifacts.neighbours import Cells, Centroids, Sketcher
from tagprop.store.manifest import SKETCH, Manifest, SearchIndex, Segment
from tagprop.store.pieces import Part
from tagprop.store.records import fingerprint
from tagprop.store.segments import segment_ids, segment_vectors
from tagprop.store.snapshot import Snapshot

OUTGROWN_FACTOR = 2
_ROWS_A_TASK = 16_384


def order_by_index(context: Context, draft: Manifest) -> Manifest:
    """The draft with an index that suits the collection, or none, and every row in the order of its cells."""
    snapshot, search_index = context.open(draft), draft.search_index
    if not is_approximate(context.settings.search, snapshot.catalog.n_references, search_index is not None):
        return draft.changed(search_index=None)
    if search_index is None or not _still_suits(search_index, snapshot):
        search_index = _build(context.cluster, snapshot)
        draft = draft.changed(search_index=search_index)
        context.save_draft(draft)
    store, until = context.store, search_index.ordered_until
    if fresh := [segment for segment in draft.segments if segment_ids(store, segment).first >= until]:
        file_segments(context.cluster, context.open(draft), fresh)
        draft = put_in_order(context, draft, fresh, cells_of(store, search_index, fresh))
        draft = draft.changed(search_index=search_index.changed(ordered_until=draft.next_id))
        context.save_draft(draft)
    return draft


def _still_suits(search_index: SearchIndex, snapshot: Snapshot) -> bool:
    catalog, store = snapshot.catalog, snapshot.store
    fitted = store.open(Sketcher, search_index.sketcher), store.open(Centroids, search_index.centroids)
    return (
        search_index.space == fingerprint(snapshot.manifest.space())
        and bool(search_index.centroids)
        and all(artifact.is_whole() for artifact in fitted)
        and 1 / OUTGROWN_FACTOR <= catalog.n_references / search_index.references <= OUTGROWN_FACTOR
        and not any(
            np.isin(catalog.hash_prefixes[catalog.test], artifact.fitted_on.whole()).any()
            for artifact in fitted
        )
    )


def _build(cluster: Cluster, snapshot: Snapshot) -> SearchIndex:
    catalog = snapshot.catalog
    search_index = SearchIndex(
        space=fingerprint(snapshot.manifest.space()),
        sketcher=fit_sketcher(cluster, snapshot).name,
        references=catalog.n_references,
    )
    snapshot = snapshot.changed(search_index=search_index)
    _sketch(cluster, snapshot, search_index, snapshot.manifest.segments)
    centroids = snapshot.store.artifact_for(Centroids, search_index.sketcher, catalog.rows_key)
    if not centroids.is_whole():
        n_cells = cells.cell_count(catalog.n_references)
        rows = catalog.sample(catalog.training, n_cells * cells.SAMPLE_A_CELL)
        write = partial(_write_centroids, snapshot, centroids, catalog.ids[rows], catalog.hash_prefixes[rows])
        cluster.fill("neighbours-centroids", centroids, 1, write)
        centroids.seal(1, None)
    return search_index.changed(centroids=centroids.name)


def file_segments(cluster: Cluster, snapshot: Snapshot, segments: list[Segment]) -> None:
    """Give every row of the segments its sketch and its cell."""
    if (search_index := snapshot.manifest.search_index) is None:
        return
    _sketch(cluster, snapshot, search_index, segments)
    for segment in segments:
        filed = snapshot.store.open(Cells, search_index.cells_piece(segment))
        if not filed.is_whole():
            shares = Chunking(segment.rows, _ROWS_A_TASK)
            assign = partial(_assign, snapshot, segment, shares)
            filed.write(np.concatenate(cluster.map("neighbours-cells", assign, range(len(shares)))))


def _assign(snapshot: Snapshot, segment: Segment, shares: Chunking, number: int) -> Array:
    search_index = SketchIndex(snapshot.changed(segments=[segment]))
    ids = segment_ids(snapshot.store, segment).at(shares.rows_of(number))
    return search_index.finder.nearest(search_index.sketches(ids), 1)[:, 0].astype(np.int32)


def _sketch(cluster: Cluster, snapshot: Snapshot, search_index: SearchIndex, segments: list[Segment]) -> None:
    for segment in segments:
        sketches = segment_vectors(snapshot.store, segment, search_index.sketch.recipe)
        if not sketches.is_whole():
            write = partial(_sketch_chunk, snapshot, segment, sketches)
            cluster.fill("neighbours-sketch", sketches, len(segment.chunking), write)
            sketches.seal(len(segment.chunking), DescriptorsSummary())


def _sketch_chunk(snapshot: Snapshot, segment: Segment, sketches: Descriptors, part: Part) -> None:
    """A row without a descriptor is sketched too. It is in no catalog, so nothing reads that."""

    def read(position: int) -> Array:
        descriptor = snapshot.manifest.descriptors[position]
        return (
            segment_vectors(snapshot.store, segment, descriptor.recipe)
            .array(descriptor.name)
            .chunk(part.number)
        )

    sketches.array(SKETCH).write_chunk(part, SketchIndex(snapshot).sketch(read), segment.chunking)


def _write_centroids(
    snapshot: Snapshot, centroids: Centroids, ids: Array, prefixes: Array, part: Part
) -> None:
    sample = SketchIndex(snapshot).sketches(ids)[np.argsort(prefixes)]
    n_cells = cells.cell_count(snapshot.catalog.n_references)
    centroids.centroids.write_whole(part, cells.fit_centroids(sample, n_cells))
    centroids.fitted_on.write_whole(part, prefixes)
