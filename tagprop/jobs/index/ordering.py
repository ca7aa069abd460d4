"""Giving new images their ids for life, in the order of the index's cells.

A block of images then has its neighbours in a few chunks, and most zones of ids have no high vote for a tag.
In any other order each block would read every chunk. New images are described under provisional ids, which
no catalog ever names. Their vectors are then rewritten by a merge sort through the store: one pass sorts
runs of rows, and a second takes a slice from each run.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.segment_tables import load_segments
from tagprop.compiled import Array
from tagprop.jobs.context import Context
from tagprop.jobs.index.building import file_segments, list_shards
from tagprop.jobs.index.compaction import family_of
from tagprop.jobs.index.samples import catalogued
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.artifacts.neighbours import InvertedLists, SortedRuns
from tagprop.store.manifest import Descriptor, Manifest, SearchIndex, Segment
from tagprop.store.root import Store
from tagprop.store.segments import DescriptorReader, create_segment, segment_ids, segment_vectors

_BYTES_A_BLOCK_ROW = 65_536  # So a run of one descriptor takes about as much memory as a block's search.
_MAX_RUN_ROWS = 262_144
_MIN_CHUNK_ROWS, _CHUNKS_A_SLICE = 256, 4


@dataclass(frozen=True)
class _Sort:
    store: Store
    sources: list[Segment]
    target: Segment
    families: dict[str, list[Descriptor]]
    n_runs: int
    runs: SortedRuns


def order_new_images(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """The draft with one ordered segment in the place of those that no version has published.

    The engine's `ids` and `segments` follow.
    """
    store, index, latest = context.store, draft.search_index, context.store.latest()
    assert index
    first_new_id = latest.next_id if latest else 0
    new = [
        segment
        for segment in draft.segments
        if not segment.is_ordered and segment_ids(store, segment).first >= first_new_id
    ]
    if sum(len(segment.chunking) for segment in new) < 2:  # Within one chunk, the order makes no difference.
        return draft
    file_segments(context.cluster, context.open(draft), new)
    _plan_moves(store, engine, index, new, draft.next_id)
    if not engine.count("moves"):
        return draft
    moved = partial(engine.batches, "SELECT new_id, content FROM moves")
    target = create_segment(store, moved, context.settings.block_size)
    _rewrite(context, engine, draft, new, target)
    _write_lists(engine, store.open(InvertedLists, index.lists_name(target)), target)
    kept = draft.segments[: -len(new)]
    engine.run("UPDATE ids SET id = new_id FROM moves WHERE ids.id = old_id")
    load_segments(store, engine, [*kept, target])
    engine.drop("moves")
    return draft.changed(
        segments=[*kept, target.changed(is_ordered=True)], next_id=draft.next_id + target.rows
    )


def _plan_moves(
    store: Store, engine: Engine, index: SearchIndex, segments: list[Segment], first_id: int
) -> None:
    """Make the table `moves`. Training images go first, so that reading neighbours passes over the rest."""
    lists = [store.open(InvertedLists, index.lists_name(segment)) for segment in segments]
    shards = (of_segment.shard(number) for of_segment in lists for number in range(len(of_segment.summary)))
    engine.put("cells", pa.schema({"cell": pa.int32(), "id": pa.int32()}), shards)
    engine.make(
        "moves",
        f"""SELECT id AS old_id, content, cell,
            row_number() OVER (ORDER BY training DESC, cell, content) - 1 AS position,
            ({first_id} + position)::INTEGER AS new_id
        FROM {catalogued(engine)} JOIN cells USING (id) ORDER BY position""",
    )
    engine.drop("cells", "catalogued")


def _write_lists(engine: Engine, lists: InvertedLists, target: Segment) -> None:
    if lists.is_whole():
        return
    shards, spans = list_shards(target), []
    for number in range(len(shards)):
        rows, output = shards.row_range(number), lists.output(number)
        ids, cells = engine.arrays(
            f"SELECT new_id, cell FROM moves WHERE position >= {rows.start} AND position < {rows.stop}"
        )
        spans.append(output.finish(lists.write_shard(output, ids, cells)))
    lists.seal(len(shards), spans)


def _rewrite(
    context: Context, engine: Engine, draft: Manifest, sources: list[Segment], target: Segment
) -> None:
    assert draft.search_index
    store, cluster = context.store, context.cluster
    families = {
        config_hash: family_of(context.open(draft), sources[0], config_hash)
        for config_hash in draft.config_hashes()
    }
    families[draft.search_index.sketch.config_hash] = [draft.search_index.sketch]
    artifacts = [segment_vectors(store, target, config_hash) for config_hash in families]
    if all(vectors.is_whole() for vectors in artifacts):
        return
    row_bytes = max(
        segment_vectors(store, sources[0], config_hash).array(descriptor.name).row_bytes
        for config_hash, family in families.items()
        for descriptor in family
    )
    max_rows = min(draft.max_block_rows * _BYTES_A_BLOCK_ROW // row_bytes, _MAX_RUN_ROWS)
    max_rows = min(max_rows, target.rows // cluster.threads + 1)
    chunking = Chunking(target.rows, -(-max_rows // target.block_rows) * target.block_rows)
    inputs = target.name, list(families), [segment.name for segment in sources], chunking.block_rows
    runs = store.artifact_for(SortedRuns, *inputs)
    sort = _Sort(store, sources, target, families, len(chunking), runs)
    bounds = _write_moves(engine, runs, chunking)
    cluster.map("describe-sort", partial(_sort_run, sort), range(len(chunking)))
    merges = [(chunking.row_range(number), bounds[:, number : number + 2]) for number in range(len(chunking))]
    cluster.map("describe-merge", partial(_merge, sort), merges)
    for vectors in artifacts:
        vectors.seal(len(target.chunking), DescriptorsSummary())
    runs.remove()


def _write_moves(engine: Engine, runs: SortedRuns, chunking: Chunking) -> Array:
    """Give each run its ids and their new positions.

    Returns runs × (merges + 1): where each merge's rows begin in a sorted run, and then the run's length.
    """
    engine.make("by_old_id", "SELECT old_id, position::INTEGER FROM moves ORDER BY old_id")
    output, bounds = runs.output(len(chunking)), []
    for number in range(len(chunking)):
        rows = chunking.row_range(number)
        ids, positions = engine.arrays(f"FROM by_old_id WHERE rowid >= {rows.start} AND rowid < {rows.stop}")
        runs.moves.write_chunk(output, np.stack([ids, positions], axis=1), chunking, number)
        bounds.append([0, *np.cumsum(np.bincount(positions // chunking.block_rows, minlength=len(chunking)))])
    engine.drop("by_old_id")
    return np.array(bounds)


def _sort_run(sort: _Sort, number: int) -> None:
    if sort.runs.has_output(number):
        return
    ids, positions = sort.runs.moves.chunk(number).T.copy()
    output, order = sort.runs.output(number), np.argsort(positions)
    chunk_rows = max(_MIN_CHUNK_ROWS, len(ids) // (sort.n_runs * _CHUNKS_A_SLICE))
    sort.runs.positions(number).write_whole(output, positions[order], chunk_rows)
    for config_hash, family in sort.families.items():
        reader = DescriptorReader(sort.store, sort.sources, family)
        for member, descriptor in enumerate(family):
            vectors = sort.runs.vectors(number, config_hash, descriptor.name)
            vectors.write_whole(output, reader.read(ids, member)[order], chunk_rows)
    output.finish()


def _merge(sort: _Sort, merge: tuple[slice, Array]) -> None:
    row_range, spans = merge
    chunking, start, stop = sort.target.chunking, row_range.start, row_range.stop
    chunks = range(start // chunking.block_rows, -(-stop // chunking.block_rows))
    slices = []
    for number, span in enumerate(spans):
        rows = np.arange(*span)
        slices.append((rows, sort.runs.positions(number).take(rows) - start))
    for config_hash, family in sort.families.items():
        target = segment_vectors(sort.store, sort.target, config_hash)
        outputs = [target.output(chunk) for chunk in chunks if not target.has_output(chunk)]
        for descriptor in family if outputs else ():
            for number, (rows, positions) in enumerate(slices):
                taken = sort.runs.vectors(number, config_hash, descriptor.name).take(rows)
                if not number:
                    merged = np.empty((stop - start, *taken.shape[1:]), taken.dtype)
                merged[positions] = taken
            for output in outputs:
                target.array(descriptor.name).write_chunk(
                    output, merged[chunking.rows_of(output.number) - start], chunking
                )
        for output in outputs:
            output.finish([])
