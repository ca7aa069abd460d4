"""Building the index of approximate search, and extending it to new rows."""

from functools import partial

import numpy as np

from tagprop.cluster.mapping import Cluster
from tagprop.compiled import Array
from tagprop.jobs.neighbours.ordering import put_in_order
from tagprop.jobs.neighbours.sketcher import fit_sketcher
from tagprop.jobs.state import Run
from tagprop.neighbours import cells
from tagprop.query.search_index import SketchIndex
from tagprop.store.arrays import StoredArray, write_block, write_whole
from tagprop.store.manifest import SKETCH, Index, Segment
from tagprop.store.pieces import Part
from tagprop.store.records import fingerprint
from tagprop.store.segments import segment_ids
from tagprop.store.snapshot import Snapshot

# `auto` turns to the index at this many training images, and back only well below, so that a collection
# of about this size does not change sides every night.
APPROXIMATE_FROM, EXACT_BELOW = 20_000, 10_000
OUTGROWN_FACTOR = 2
_ROWS_A_TASK = 16_384


def is_approximate(search: str, n_references: int, has_index: bool) -> bool:
    if search != "auto":
        return search == "approximate"
    return n_references >= (EXACT_BELOW if has_index else APPROXIMATE_FROM)


def order_by_index(run: Run) -> None:
    """Have an index that suits the collection, or none, and every row in the order of its cells."""
    catalog, draft = run.snapshot.catalog, run.draft
    if not is_approximate(run.settings.search, len(catalog.reference_ids), draft.index is not None):
        draft.index = None
        return
    if draft.index is None or not _still_suits(draft.index, run.snapshot):
        draft.index = Index(
            space=fingerprint(draft.space()),
            sketcher=fit_sketcher(run.cluster, run.snapshot),
            rows=len(catalog.ids),
            references=len(catalog.reference_ids),
        )
        _sketch(run.cluster, run.snapshot, draft.segments)
        draft.index.centroids = _fit_centroids(run.cluster, run.snapshot, draft.index)
        run.save_draft()
    index = draft.index
    if fresh := [
        own for own in draft.segments if segment_ids(run.store.piece(own.name))[0] >= index.ordered_until
    ]:
        file_segments(run.cluster, run.snapshot, fresh)
        own_cells = [StoredArray(run.store.piece(index.cells_piece(own)), "cells").whole() for own in fresh]
        put_in_order(run, fresh, np.concatenate(own_cells))
        index.ordered_until = draft.next_id
        run.save_draft()


def _still_suits(index: Index, snapshot: Snapshot) -> bool:
    catalog, pieces = (
        snapshot.catalog,
        [snapshot.store.piece(name) for name in (index.sketcher, index.centroids)],
    )
    return (
        index.space == fingerprint(snapshot.manifest.space())
        and bool(index.centroids)
        and all(piece.is_whole() for piece in pieces)
        and len(catalog.ids) <= OUTGROWN_FACTOR * index.rows
        and 1 / OUTGROWN_FACTOR <= len(catalog.reference_ids) / index.references <= OUTGROWN_FACTOR
        and not any(
            np.isin(catalog.hash_prefixes[catalog.test], StoredArray(piece, "fitted_on").whole()).any()
            for piece in pieces
        )
    )


def file_segments(cluster: Cluster, snapshot: Snapshot, segments: list[Segment]) -> None:
    """Give every row of the segments its sketch and its cell."""
    if (index := snapshot.manifest.index) is None:
        return
    _sketch(cluster, snapshot, segments)
    for segment in segments:
        piece = snapshot.store.piece(index.cells_piece(segment))
        if not piece.is_whole():
            ids = segment_ids(snapshot.store.piece(segment.name))
            groups = np.split(ids, range(_ROWS_A_TASK, len(ids), _ROWS_A_TASK))
            found = cluster.map(
                "neighbours-cells", partial(_assign, snapshot.changed(segments=[segment])), groups
            )
            part = piece.part(0)
            write_whole(part, "cells", np.concatenate(found))
            part.finish()
            piece.seal(1)


def _assign(snapshot: Snapshot, ids: Array) -> Array:
    index = SketchIndex(snapshot)
    return cells.nearest_cells(index.sketches(ids), index.centroids, 1)[:, 0].astype(np.int32)


def _sketch(cluster: Cluster, snapshot: Snapshot, segments: list[Segment]) -> None:
    assert snapshot.manifest.index
    for segment in segments:
        piece = snapshot.store.piece(segment.piece_for(snapshot.manifest.index.sketch.recipe))
        if not piece.is_whole():
            cluster.fill(
                "neighbours-sketch", piece, len(segment.chunking), partial(_sketch_block, snapshot, segment)
            )
            piece.seal(len(segment.chunking), {"holes": []})


def _sketch_block(snapshot: Snapshot, segment: Segment, part: Part) -> None:
    """A row without a descriptor is sketched too. It is in no catalog, so nothing reads that."""

    def read(number: int) -> Array:
        descriptor = snapshot.manifest.descriptors[number]
        return StoredArray(snapshot.store.piece(segment.piece_for(descriptor.recipe)), descriptor.name).block(
            part.number
        )

    write_block(part, SKETCH, SketchIndex(snapshot).sketch(read), segment.chunking)


def _fit_centroids(cluster: Cluster, snapshot: Snapshot, index: Index) -> str:
    piece = snapshot.store.piece_for("centroids", index.sketcher, snapshot.catalog.rows_key)
    if not piece.is_whole():
        cluster.fill("neighbours-centroids", piece, 1, partial(_write_centroids, snapshot))
        piece.seal(1)
    return piece.name


def _write_centroids(snapshot: Snapshot, part: Part) -> None:
    catalog = snapshot.catalog
    count = cells.cell_count(len(catalog.reference_ids))
    rows = catalog.sample(catalog.training, count * cells.SAMPLE_A_CELL)
    sample = SketchIndex(snapshot).sketches(catalog.ids[rows])[np.argsort(catalog.hash_prefixes[rows])]
    write_whole(part, "centroids", cells.fit_centroids(sample, count))
    write_whole(part, "fitted_on", catalog.hash_prefixes[rows])
