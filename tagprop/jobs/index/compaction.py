"""Merging small segments and dropping deleted images. Ids stay, so nothing downstream is redone."""

from collections.abc import Iterator
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from tagprop.catalog.engine import Engine
from tagprop.jobs.context import Context
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.artifacts.layers import first_to_merge, has_many_dead
from tagprop.store.manifest import Descriptor, Manifest, Segment
from tagprop.store.root import Store
from tagprop.store.segments import (
    MAX_CHUNK_ROWS,
    DescriptorReader,
    create_segment,
    segment_ids,
    segment_rows,
    segment_vectors,
)
from tagprop.store.snapshot import Snapshot


def compact(context: Context, engine: Engine, draft: Manifest) -> Manifest:
    """The engine has `segments` and `ids`, and the images that stay in `merged`."""
    live_ids = "SELECT id FROM ids SEMI JOIN merged USING (content)"
    engine.make("live_rows", f"SELECT id, segment FROM segments WHERE id IN ({live_ids})")
    counted = engine.rows("SELECT segment, count(*) FROM live_rows GROUP BY segment ORDER BY segment")
    n_live = {draft.segments[position]: count for position, count in counted}
    segments, first = list(n_live), first_to_merge(list(n_live.values()))
    compacted = []
    for group in filter(None, [*([segment] for segment in segments[:first]), segments[first:]]):
        n_rows = sum(n_live[segment] for segment in group)
        is_fine = len(group) == 1 and not has_many_dead(n_rows, group[0].rows)
        compacted.append(
            group[0] if is_fine else _rewrite(context, engine, context.open(draft), group, n_rows)
        )
    return draft.changed(segments=compacted)


def _live_rows(store: Store, engine: Engine, group: list[Segment]) -> Iterator[pa.Table]:
    for segment in group:
        for rows in segment_rows(store, segment).batches():
            first, last = rows["id"][0].as_py(), rows["id"][-1].as_py()
            live = engine.table(f"SELECT id FROM live_rows WHERE id BETWEEN {first} AND {last}")
            if len(live):
                yield rows.filter(pc.is_in(rows["id"], live["id"].combine_chunks()))


def _rewrite(
    context: Context, engine: Engine, snapshot: Snapshot, group: list[Segment], n_rows: int
) -> Segment:
    store, chunk_rows = context.store, context.settings.block_size or min(n_rows, MAX_CHUNK_ROWS)
    segment = create_segment(store, partial(_live_rows, store, engine, group), chunk_rows)
    for config_hash in snapshot.manifest.config_hashes():
        target = segment_vectors(store, segment, config_hash)
        if not target.is_whole():
            copy = partial(_copy_chunk, store, group, family_of(snapshot, group[0], config_hash), segment)
            context.cluster.fill("describe-compact", target, len(segment.chunking), copy)
            target.seal(len(segment.chunking), DescriptorsSummary())
    return segment


def family_of(snapshot: Snapshot, segment: Segment, config_hash: str) -> list[Descriptor]:
    """A config hash's artifact holds its whole family, whichever members are in use."""
    member = next(
        descriptor
        for descriptor in snapshot.manifest.stored_descriptors()
        if descriptor.config_hash == config_hash
    )
    return [
        member.changed(name=name)
        for name in segment_vectors(snapshot.store, segment, config_hash).array_names()
    ]


def _copy_chunk(
    store: Store, group: list[Segment], family: list[Descriptor], segment: Segment, output: TaskOutput
) -> list[None]:
    ids = segment_ids(store, segment).at(segment.chunking.rows_of(output.number))
    reader = DescriptorReader(store, group, family)
    for position, descriptor in enumerate(family):
        target = segment_vectors(store, segment, descriptor.config_hash).array(descriptor.name)
        target.write_chunk(output, reader.read(ids, position), segment.chunking)
    return []  # It has no holes.
