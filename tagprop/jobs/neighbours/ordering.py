"""Rewriting rows under new ids, in the order of their cells.

A block of images then has its neighbours in a few chunks, whatever the size of the collection. In any other
order each block would read every chunk. The rewrite is a merge sort through the store: one pass sorts runs
of rows, and a second takes a stretch from each run.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.neighbours.compaction import family_of
from tagprop.jobs.state import Run
from tagprop.store.arrays import Chunking, StoredArray, write_block, write_whole
from tagprop.store.catalog import shared_positions, write_renumbered
from tagprop.store.manifest import Descriptor, Segment
from tagprop.store.pieces import Part, Piece
from tagprop.store.root import Store
from tagprop.store.segments import DescriptorReader, create_segment, segment_ids

_BYTES_A_BLOCK_ROW = 65_536  # So a run of one descriptor takes about as much memory as a block's search.
_RUN_CHUNK_ROWS = 256


@dataclass(frozen=True)
class _Sort:
    store: Store
    sources: list[Segment]
    target: Segment
    families: dict[str, list[Descriptor]]
    runs: Chunking
    scratch: Piece


def put_in_order(run: Run, segments: list[Segment], cells: Array) -> None:
    """Replace the draft's last segments by one. `cells` has an entry for each of their rows."""
    catalog, draft = run.snapshot.catalog, run.draft
    old_ids = np.concatenate([segment_ids(run.store.piece(own.name)) for own in segments])
    live, rows = shared_positions(old_ids, catalog.ids)
    kept = draft.segments[: -len(segments)]
    if not len(live):
        draft.segments = kept
        return
    # Training images go first, so that reading neighbours passes over the rest.
    order = np.lexsort((catalog.hash_prefixes[rows], cells[live], ~catalog.training[rows]))
    target_ids = draft.next_id + np.arange(len(rows), dtype=np.int32)
    target = create_segment(run.store, target_ids, catalog.sha256s(rows[order]), run.settings.block_size)
    places = np.argsort(order).astype(np.int32)
    _rewrite(run, segments, target, old_ids[live], places)
    ids = catalog.ids.copy()
    ids[rows] = target_ids[places]
    draft.catalog = write_renumbered(run.store, catalog, ids).name
    draft.segments, draft.next_id = [*kept, target], draft.next_id + len(rows)


def _rewrite(run: Run, sources: list[Segment], target: Segment, old_ids: Array, places: Array) -> None:
    assert run.draft.index
    families = {recipe: family_of(run, sources[0], recipe) for recipe in run.draft.recipes()}
    families[run.draft.index.sketch.recipe] = [run.draft.index.sketch]
    pieces = [run.store.piece(target.piece_for(recipe)) for recipe in families]
    if all(piece.is_whole() for piece in pieces):
        return
    row_bytes = max(
        StoredArray(run.store.piece(sources[0].piece_for(recipe)), own.name).row_bytes
        for recipe, family in families.items()
        for own in family
    )
    most = min(
        run.draft.most_block_rows * _BYTES_A_BLOCK_ROW // row_bytes, len(places) // run.cluster.threads + 1
    )
    runs = Chunking(len(places), -(-most // target.block_rows) * target.block_rows)
    scratch = run.store.piece_for("runs", target.name, list(families), old_ids, runs.block_rows)
    sort, spans = (
        _Sort(run.store, sources, target, families, runs, scratch),
        list(map(runs.row_range, range(len(runs)))),
    )
    tasks = [(number, old_ids[span], places[span]) for number, span in enumerate(spans)]
    run.cluster.map("neighbours-sort", partial(_sort_run, sort), tasks)
    run.cluster.map("neighbours-merge", partial(_merge, sort), spans)
    for piece in pieces:
        piece.seal(len(target.chunking), {"holes": []})
    scratch.remove()


def _sort_run(sort: _Sort, task: tuple[int, Array, Array]) -> None:
    number, ids, places = task
    if sort.scratch.has_part(number):
        return
    part, order = sort.scratch.part(number), np.argsort(places)
    write_whole(part, f"{number}/places", places[order])
    for recipe, family in sort.families.items():
        reader = DescriptorReader(sort.store, sort.sources, family)
        for index, descriptor in enumerate(family):
            write_whole(
                part, f"{number}/{recipe}-{descriptor.name}", reader.read(ids, index)[order], _RUN_CHUNK_ROWS
            )
    part.finish()


def _merge(sort: _Sort, span: slice) -> None:
    chunking = sort.target.chunking
    chunks = range(span.start // chunking.block_rows, -(-span.stop // chunking.block_rows))
    stretches = []
    for number in range(len(sort.runs)):
        places = StoredArray(sort.scratch, f"{number}/places").whole()
        rows = np.arange(*np.searchsorted(places, [span.start, span.stop]))
        stretches.append((rows, places[rows] - span.start))
    for recipe, family in sort.families.items():
        piece = sort.store.piece(sort.target.piece_for(recipe))
        parts = [Part(piece, index) for index in chunks if not piece.has_part(index)]
        for descriptor in family if parts else ():
            for number, (rows, places) in enumerate(stretches):
                taken = StoredArray(sort.scratch, f"{number}/{recipe}-{descriptor.name}").take(rows)
                if not number:
                    merged = np.empty((span.stop - span.start, *taken.shape[1:]), taken.dtype)
                merged[places] = taken
            for part in parts:
                write_block(
                    part, descriptor.name, merged[chunking.rows_of(part.number) - span.start], chunking
                )
        for part in parts:
            part.finish([])
