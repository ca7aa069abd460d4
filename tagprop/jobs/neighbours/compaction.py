"""Merging small segments and dropping deleted rows. Ids stay, so nothing downstream is redone."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.state import Run
from tagprop.store.arrays import write_block
from tagprop.store.catalog import shared_positions
from tagprop.store.manifest import Descriptor, Segment
from tagprop.store.pieces import Part
from tagprop.store.root import Store
from tagprop.store.segments import MOST_BLOCK_ROWS, DescriptorReader, create_segment, segment_ids

MOST_SEGMENTS = 6
MOST_DEAD_SHARE = 1 / 3


def compact(run: Run) -> None:
    used = run.snapshot.catalog.ids
    live = {
        own.name: shared_positions(segment_ids(run.store.piece(own.name)), used)[1]
        for own in run.draft.segments
    }
    segments = [segment for segment in run.draft.segments if len(live[segment.name])]
    first = _first_to_merge([len(live[segment.name]) for segment in segments])
    compacted = []
    for group in filter(None, [*([segment] for segment in segments[:first]), segments[first:]]):
        rows = np.concatenate([live[segment.name] for segment in group])
        is_fine = len(group) == 1 and len(rows) >= (1 - MOST_DEAD_SHARE) * group[0].rows
        compacted.append(group[0] if is_fine else _rewrite(run, group, rows))
    run.draft.segments = compacted


def _first_to_merge(sizes: list[int]) -> int:
    """A segment joins those after it once they are half its size, so a row is rewritten only a few times."""
    if len(sizes) <= MOST_SEGMENTS:
        return len(sizes)
    return next(
        (index for index, size in enumerate(sizes[:-1]) if size <= 2 * sum(sizes[index + 1 :])),
        len(sizes) - 2,
    )


def _rewrite(run: Run, group: list[Segment], rows: Array) -> Segment:
    ids, contents = run.snapshot.catalog.ids[rows], run.snapshot.catalog.sha256s(rows)
    segment = create_segment(
        run.store, ids, contents, run.settings.block_size or min(len(ids), MOST_BLOCK_ROWS)
    )
    for recipe in run.draft.recipes():
        piece = run.store.piece(segment.piece_for(recipe))
        if not piece.is_whole():
            copy = partial(_copy_block, run.store, group, family_of(run, group[0], recipe), segment)
            run.cluster.fill("neighbours-compact", piece, len(segment.chunking), copy)
            piece.seal(len(segment.chunking), {"holes": []})
    return segment


def family_of(run: Run, segment: Segment, recipe: str) -> list[Descriptor]:
    """A recipe's piece holds its whole family, whichever members are in use."""
    model = next(descriptor for descriptor in run.draft.descriptors if descriptor.recipe == recipe)
    return [
        model.model_copy(update={"name": name})
        for name in run.store.piece(segment.piece_for(recipe)).array_names()
    ]


def _copy_block(
    store: Store, group: list[Segment], family: list[Descriptor], segment: Segment, part: Part
) -> list[None]:
    ids = segment_ids(store.piece(segment.name))
    reader = DescriptorReader(store, group, family)
    for index, descriptor in enumerate(family):
        write_block(
            part,
            descriptor.name,
            reader.read(ids[segment.chunking.row_range(part.number)], index),
            segment.chunking,
        )
    return []
