"""Rewriting rows under new ids, in the order of their cells.

A block of images then has its neighbours in a few chunks, whatever the size of the collection. In any other
order each block would read every chunk. The rewrite is a merge sort through the store: one pass sorts runs
of rows, and a second takes a stretch from each run.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.context import Context
from tagprop.jobs.neighbours.compaction import family_of
from tagprop.jobs.neighbours.renumbering import renumbered
from tagprop.store.arrays import Chunking, shared_positions
from tagprop.store.catalog.catalog import open_catalog
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.artifacts.neighbours import Cells, SortedRuns
from tagprop.store.manifest import Descriptor, Manifest, Segment
from tagprop.store.root import Store
from tagprop.store.segments import DescriptorReader, create_segment, segment_rows, segment_vectors

_BYTES_A_BLOCK_ROW = 65_536  # So a run of one descriptor takes about as much memory as a block's search.
_MAX_RUN_ROWS = 262_144
_MIN_CHUNK_ROWS, _CHUNKS_A_STRETCH = 256, 4


@dataclass(frozen=True)
class _Sort:
    store: Store
    sources: list[Segment]
    target: Segment
    families: dict[str, list[Descriptor]]
    n_runs: int
    runs: SortedRuns


def put_in_order(context: Context, draft: Manifest, segments: list[Segment], cells: Array) -> Manifest:
    """The draft with its last segments replaced by one. `cells` has an entry for each of their rows."""
    kept = draft.segments[: -len(segments)]
    if not (rewritten := _in_order(context, draft, segments, cells)):
        return draft.changed(segments=kept)
    (target, ids), store = rewritten, context.store
    catalog = renumbered(context.cluster, store, context.open(draft).catalog, ids)
    open_catalog.cache_clear()  # Or the hashes of both would lie in memory.
    return draft.changed(catalog=catalog.name, segments=[*kept, target], next_id=draft.next_id + target.rows)


def _in_order(
    context: Context, draft: Manifest, segments: list[Segment], cells: Array
) -> tuple[Segment, Array] | None:
    """The new segment, and the id that each row of the catalog then has."""
    store, catalog = context.store, context.open(draft).catalog
    old_ids = np.concatenate([segment_rows(store, segment).ids() for segment in segments])
    live, rows = (positions.astype(np.int32) for positions in shared_positions(old_ids, catalog.ids))
    if not len(live):
        return None
    # Training images go first, so that reading neighbours passes over the rest.
    order = np.lexsort((catalog.hash_prefixes[rows], cells[live], ~catalog.training[rows])).astype(np.int32)
    target_ids = draft.next_id + np.arange(len(rows), dtype=np.int32)
    target = create_segment(store, target_ids, catalog.digests[rows[order]], context.settings.block_size)
    positions = np.argsort(order).astype(np.int32)
    _rewrite(context, draft, segments, target, old_ids[live], positions)
    assert draft.search_index
    if not (filed := store.open(Cells, draft.search_index.cells_piece(target))).is_whole():
        filed.write(cells[live[order]])
    ids = catalog.ids.copy()
    ids[rows] = target_ids[positions]
    return target, ids


def _rewrite(
    context: Context,
    draft: Manifest,
    sources: list[Segment],
    target: Segment,
    old_ids: Array,
    positions: Array,
) -> None:
    assert draft.search_index
    store, cluster = context.store, context.cluster
    families = {recipe: family_of(context.open(draft), sources[0], recipe) for recipe in draft.recipes()}
    families[draft.search_index.sketch.recipe] = [draft.search_index.sketch]
    artifacts = [segment_vectors(store, target, recipe) for recipe in families]
    if all(vectors.is_whole() for vectors in artifacts):
        return
    row_bytes = max(
        segment_vectors(store, sources[0], recipe).array(descriptor.name).row_bytes
        for recipe, family in families.items()
        for descriptor in family
    )
    most = min(draft.max_block_rows * _BYTES_A_BLOCK_ROW // row_bytes, _MAX_RUN_ROWS)
    most = min(most, len(positions) // cluster.threads + 1)
    chunking = Chunking(len(positions), -(-most // target.block_rows) * target.block_rows)
    runs = store.artifact_for(SortedRuns, target.name, list(families), old_ids, chunking.block_rows)
    sort = _Sort(store, sources, target, families, len(chunking), runs)
    row_ranges = [chunking.row_range(number) for number in range(len(chunking))]
    runs.moves.write_whole(
        runs.part(len(chunking)), np.stack([old_ids, positions], axis=1), chunking.block_rows
    )
    cluster.map("neighbours-sort", partial(_sort_run, sort), range(len(chunking)))
    # For each run, where the rows of each merge begin in it, and where the last end.
    counts = (
        np.bincount(positions[rows] // chunking.block_rows, minlength=len(chunking)) for rows in row_ranges
    )
    bounds = np.array([[0, *np.cumsum(of_run)] for of_run in counts])
    merges = [(row_range, bounds[:, number : number + 2]) for number, row_range in enumerate(row_ranges)]
    cluster.map("neighbours-merge", partial(_merge, sort), merges)
    for vectors in artifacts:
        vectors.seal(len(target.chunking), DescriptorsSummary())
    runs.remove()


def _sort_run(sort: _Sort, number: int) -> None:
    if sort.runs.has_part(number):
        return
    ids, positions = sort.runs.moves.chunk(number).T.copy()
    part, order = sort.runs.part(number), np.argsort(positions)
    chunk_rows = max(_MIN_CHUNK_ROWS, len(ids) // (sort.n_runs * _CHUNKS_A_STRETCH))
    sort.runs.positions(number).write_whole(part, positions[order], chunk_rows)
    for recipe, family in sort.families.items():
        reader = DescriptorReader(sort.store, sort.sources, family)
        for member, descriptor in enumerate(family):
            vectors = sort.runs.vectors(number, recipe, descriptor.name)
            vectors.write_whole(part, reader.read(ids, member)[order], chunk_rows)
    part.finish()


def _merge(sort: _Sort, merge: tuple[slice, Array]) -> None:
    row_range, spans = merge
    chunking, start, stop = sort.target.chunking, row_range.start, row_range.stop
    chunks = range(start // chunking.block_rows, -(-stop // chunking.block_rows))
    stretches = []
    for number, span in enumerate(spans):
        rows = np.arange(*span)
        stretches.append((rows, sort.runs.positions(number).take(rows) - start))
    for recipe, family in sort.families.items():
        target = segment_vectors(sort.store, sort.target, recipe)
        parts = [target.part(chunk) for chunk in chunks if not target.has_part(chunk)]
        for descriptor in family if parts else ():
            for number, (rows, positions) in enumerate(stretches):
                taken = sort.runs.vectors(number, recipe, descriptor.name).take(rows)
                if not number:
                    merged = np.empty((stop - start, *taken.shape[1:]), taken.dtype)
                merged[positions] = taken
            for part in parts:
                target.array(descriptor.name).write_chunk(
                    part, merged[chunking.rows_of(part.number) - start], chunking
                )
        for part in parts:
            part.finish([])
