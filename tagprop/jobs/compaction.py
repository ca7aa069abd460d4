"""Merging small segments and dropping deleted rows. Ids stay, so nothing downstream is redone."""

from functools import partial

import numpy as np

from tagprop.compiled import Array
from tagprop.jobs.state import Run
from tagprop.store.arrays import write_block
from tagprop.store.manifest import Descriptor, Segment
from tagprop.store.pieces import Part
from tagprop.store.root import Store
from tagprop.store.segments import MOST_BLOCK_ROWS, DescriptorReader, create_segment, segment_rows

MOST_SEGMENTS = 6
MOST_DEAD_SHARE = 1 / 3


def compact(run: Run) -> None:
    used = set(run.snapshot.catalog.ids.tolist())
    live = {
        segment.name: [row for row in segment_rows(run.store, segment) if row[0] in used]
        for segment in run.draft.segments
    }
    segments = [segment for segment in run.draft.segments if live[segment.name]]
    first = _first_to_merge([len(live[segment.name]) for segment in segments])
    compacted = []
    for group in filter(None, [*([segment] for segment in segments[:first]), segments[first:]]):
        rows = [row for segment in group for row in live[segment.name]]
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


def _rewrite(run: Run, group: list[Segment], rows: list[tuple[int, str]]) -> Segment:
    ids, contents = zip(*rows, strict=True)
    segment = create_segment(
        run.store, ids, contents, run.settings.block_size or min(len(ids), MOST_BLOCK_ROWS)
    )
    for recipe in run.draft.recipes():
        piece = run.store.piece(segment.piece_for(recipe))
        if not piece.is_whole():
            # A recipe's piece holds its whole family, whichever members are in use.
            model = next(descriptor for descriptor in run.draft.descriptors if descriptor.recipe == recipe)
            names = run.store.piece(group[0].piece_for(recipe)).array_names()
            family = [model.model_copy(update={"name": name}) for name in names]
            copy = partial(_copy_block, run.store, group, family, segment, np.array(ids))
            run.cluster.fill("describe-compact", piece, len(segment.chunking), copy)
            piece.seal(len(segment.chunking), {"holes": []})
    return segment


def _copy_block(
    store: Store, group: list[Segment], family: list[Descriptor], segment: Segment, ids: Array, part: Part
) -> list[None]:
    reader = DescriptorReader(store, group, family)
    for index, descriptor in enumerate(family):
        write_block(
            part,
            descriptor.name,
            reader.read(ids[segment.chunking.block(part.index)], index),
            segment.chunking,
        )
    return []
