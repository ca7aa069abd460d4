"""Merging small segments and dropping deleted rows. Ids stay, so nothing downstream is redone."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.context import Context
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.descriptors import DescriptorsSummary
from tagprop.store.manifest import Descriptor, Manifest, Segment
from tagprop.store.partitions import first_to_merge, has_many_dead
from tagprop.store.pieces import Part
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


def compact(context: Context, draft: Manifest) -> Manifest:
    snapshot = context.open(draft)
    live = {
        segment: shared_positions(segment_rows(context.store, segment).ids(), snapshot.catalog.ids)[1]
        for segment in draft.segments
    }
    segments = [segment for segment in draft.segments if len(live[segment])]
    first = first_to_merge([len(live[segment]) for segment in segments])
    compacted = []
    for group in filter(None, [*([segment] for segment in segments[:first]), segments[first:]]):
        rows = np.concatenate([live[segment] for segment in group])
        is_fine = len(group) == 1 and not has_many_dead(len(rows), group[0].rows)
        compacted.append(group[0] if is_fine else _rewrite(context, snapshot, group, rows))
    return draft.changed(segments=compacted)


def _rewrite(context: Context, snapshot: Snapshot, group: list[Segment], rows: Array) -> Segment:
    store, catalog = context.store, snapshot.catalog
    chunk_rows = context.settings.block_size or min(len(rows), MAX_CHUNK_ROWS)
    segment = create_segment(store, catalog.ids[rows], catalog.digests[rows], chunk_rows)
    for recipe in snapshot.manifest.recipes():
        target = segment_vectors(store, segment, recipe)
        if not target.is_whole():
            copy = partial(_copy_chunk, store, group, family_of(snapshot, group[0], recipe), segment)
            context.cluster.fill("neighbours-compact", target, len(segment.chunking), copy)
            target.seal(len(segment.chunking), DescriptorsSummary())
    return segment


def family_of(snapshot: Snapshot, segment: Segment, recipe: str) -> list[Descriptor]:
    """A recipe's piece holds its whole family, whichever members are in use."""
    member = next(
        descriptor for descriptor in snapshot.manifest.stored_descriptors() if descriptor.recipe == recipe
    )
    return [
        member.changed(name=name) for name in segment_vectors(snapshot.store, segment, recipe).array_names()
    ]


def _copy_chunk(
    store: Store, group: list[Segment], family: list[Descriptor], segment: Segment, part: Part
) -> list[None]:
    ids = segment_ids(store, segment).at(segment.chunking.rows_of(part.number))
    reader = DescriptorReader(store, group, family)
    for position, descriptor in enumerate(family):
        target = segment_vectors(store, segment, descriptor.recipe).array(descriptor.name)
        target.write_chunk(part, reader.read(ids, position), segment.chunking)
    return []  # It has no holes.
