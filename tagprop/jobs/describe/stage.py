"""The describe stage: descriptors for all new content, and any descriptor that old content lacks."""

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from tagprop.cluster.trail import Trail, Unavailable, read_image_file
from tagprop.collection.images import Undecodable, decode
from tagprop.collection.vectors import VectorFile
from tagprop.errors import InputError
from tagprop.extraction.extractors import VECTORS, Batches, extractors, pixel_descriptors, vector_files
from tagprop.jobs import guards
from tagprop.jobs.describe.encoders import encoder_descriptors
from tagprop.jobs.experiments.matrices import check_request
from tagprop.jobs.planning import memory
from tagprop.jobs.rows import Image, catalogue, images_of, sizes_of
from tagprop.jobs.state import Run
from tagprop.settings import Function
from tagprop.store.arrays import write_block
from tagprop.store.locations import Location, printable, some_of
from tagprop.store.manifest import Segment
from tagprop.store.segments import create_segment, segment_rows
from tagprop.store.snapshot import Snapshot


class Hole(NamedTuple):
    """A row that was left without a descriptor. Where the cause is not `lasting`, a later run tries again."""

    id: int
    reason: str
    lasting: bool


class _Item(NamedTuple):
    id: int
    path: str | None  # None for a row whose image has left the collection.
    content: str
    vector_rows: dict[str, int]


@dataclass(frozen=True)
class _Chunk:
    segment: Segment
    index: int
    recipes: list[str]
    items: list[_Item]


def describe(run: Run) -> None:
    _plan_descriptors(run)
    images = images_of(run)
    if run.settings.distances:
        check_request(Location(run.settings.distances), len(images), len(run.draft.descriptors))
    plan_memory(run, images)
    ids = _assign_rows(run, images)
    run.begin_work()
    chunks = [chunk for segment in run.draft.segments for chunk in _unfinished(run, segment, images, ids)]
    task = partial(_describe_chunk, run.snapshot, run.settings.functions, vector_files(run.settings))
    run.record.described += sum(run.cluster.map_files("describe", task, chunks, run.store.scratch))
    del chunks, images
    holes = {hole.id: hole for segment in run.draft.segments for hole in _seal(run, segment)}
    _set_aside(run, ids, holes)
    guards.check_losses(run)
    catalogue(run, ids)
    if skipped := [f"{file.path}: {file.problem}" for file in run.files if file.problem]:
        run.warn(f"Skipped files, which `tagprop status` lists in full: {some_of(skipped)}.")
    run.files, run.vector_rows = [], {}  # From here on the catalog serves, at a fraction of the memory.


def plan_memory(run: Run, images: dict[str, Image]) -> None:
    sizes, budget = (
        sizes_of(images, run.settings, run.draft.descriptors),
        run.cluster.worker_budget(run.settings.memory),
    )
    run.draft.most_block_rows = memory.most_block_rows(run.settings, sizes, *budget)


def _plan_descriptors(run: Run) -> None:
    """A descriptor that is made and compared as before keeps its scale."""
    scales = {(old.name, old.recipe, old.distance): old.scale for old in run.draft.descriptors}
    run.draft.descriptors = [
        new.model_copy(update={"scale": scales.get((new.name, new.recipe, new.distance))})
        for new in pixel_descriptors(run.settings, run.snapshot.codebooks())
        + encoder_descriptors(run)
        + run.vector_descriptors
    ]


def _assign_rows(run: Run, images: dict[str, Image]) -> dict[str, int]:
    """The id of each content that has a usable row. New content gets a new segment."""
    draft = run.draft
    ids: dict[str, int] = {}
    draft.segments = [segment for segment in draft.segments if run.store.piece(segment.name).is_whole()]
    for segment in draft.segments:
        pieces = [run.store.piece(segment.piece_for(recipe)) for recipe in draft.recipes()]
        holes = {hole[0] for piece in pieces if piece.is_whole() for hole in piece.summary()["holes"]}
        ids |= {
            content: row_id for row_id, content in segment_rows(run.store, segment) if row_id not in holes
        }
    if new := [content for content in images if content not in ids]:
        new_ids = range(draft.next_id, draft.next_id + len(new))
        draft.segments.append(create_segment(run.store, new_ids, new, run.settings.block_size))
        draft.next_id += len(new)
        ids |= dict(zip(new, new_ids, strict=True))
    return ids


def _unfinished(run: Run, segment: Segment, images: dict[str, Image], ids: dict[str, int]) -> list[_Chunk]:
    pieces = {recipe: run.store.piece(segment.piece_for(recipe)) for recipe in run.draft.recipes()}
    finished = {recipe: piece.finished_parts() for recipe, piece in pieces.items() if not piece.is_whole()}
    if not finished:
        return []
    items = [
        _Item(
            row_id,
            images[content].path,
            content,
            {name: rows[content] for name, rows in run.vector_rows.items()},
        )
        if content in images and ids[content] == row_id
        else _Item(row_id, None, content, {})
        for row_id, content in segment_rows(run.store, segment)
    ]
    chunks = []
    for index in range(len(segment.chunking)):
        if recipes := [recipe for recipe, parts in finished.items() if index not in parts]:
            chunks.append(_Chunk(segment, index, recipes, items[segment.chunking.row_range(index)]))
    return chunks


def _describe_chunk(
    snapshot: Snapshot,
    functions: dict[str, Function],
    files: dict[str, VectorFile],
    trail: Trail,
    chunk: _Chunk,
) -> int:
    pieces = {recipe: snapshot.store.piece(chunk.segment.piece_for(recipe)) for recipe in chunk.recipes}
    if all(piece.has_part(chunk.index) for piece in pieces.values()):
        return len(chunk.items) - len(pieces[chunk.recipes[0]].result(chunk.index))
    present = [row for row, item in enumerate(chunk.items) if item.path is not None]
    holes = [Hole(item.id, "was away when its turn came", False) for item in chunk.items if item.path is None]
    needed = {
        recipe: maker
        for recipe, maker in extractors(snapshot.manifest, snapshot.codebooks(), functions).items()
        if recipe in chunk.recipes
    }
    batches = {recipe: Batches(maker, len(chunk.items)) for recipe, maker in needed.items()}
    for row in present if needed else ():
        item = chunk.items[row]
        path = item.path or ""
        try:
            with trail.at(path):
                content = read_image_file(Location(snapshot.manifest.settings["images"]) / path, item.content)
                pixels = {
                    size: decode(content, size, path) for size in {maker.size for maker in needed.values()}
                }
                for recipe, maker in needed.items():
                    batches[recipe].add(row, pixels[maker.size])
        except (Undecodable, Unavailable) as error:
            holes.append(Hole(item.id, str(error), isinstance(error, Undecodable)))
        except MemoryError:
            holes.append(Hole(item.id, "needs more memory than its worker has", False))
        except InputError as error:
            raise InputError(f"{printable(path)}: {error}") from error
    arrays = {recipe: batch.finish() for recipe, batch in batches.items()}
    for descriptor in snapshot.manifest.descriptors:
        if descriptor.source == VECTORS and descriptor.recipe in chunk.recipes:
            vectors = np.zeros((len(chunk.items), descriptor.length), np.float32)
            if present:
                rows = np.array([chunk.items[row].vector_rows[descriptor.name] for row in present])
                vectors[present] = files[descriptor.name].take(rows)
            arrays[descriptor.recipe] = {descriptor.name: vectors}
    for recipe, named in arrays.items():
        part = pieces[recipe].part(chunk.index)
        for name, values in named.items():
            write_block(part, name, values, chunk.segment.chunking)
        part.finish(holes)
    return len(chunk.items) - len(holes)


def _seal(run: Run, segment: Segment) -> list[Hole]:
    found = []
    for recipe in run.draft.recipes():
        piece, n_parts = run.store.piece(segment.piece_for(recipe)), len(segment.chunking)
        if not piece.is_whole():
            holes = [hole for index in range(n_parts) for hole in piece.result(index)]
            piece.seal(n_parts, {"holes": holes})
        found += [Hole(*hole) for hole in piece.summary()["holes"]]
    return found


def _set_aside(run: Run, ids: dict[str, int], holes: dict[int, Hole]) -> None:
    """Skip the files that could not be described. After a passing failure, earlier content stands."""
    failed = [
        (index, holes[ids[file.content]])
        for index, file in enumerate(run.files)
        if ids.get(file.content) in holes
    ]
    catalog = run.previous_catalog()
    earlier = {file.path: file for file in catalog.files()} if catalog and failed else {}
    for index, hole in failed:
        file = run.files[index]
        old = earlier.get(file.path)
        if hole.lasting:
            run.files[index] = replace(file, problem=hole.reason)
        elif old and not old.problem and old.content in ids and ids[old.content] not in holes:
            run.warn(
                f"{printable(file.path)} {hole.reason}. It is kept as it was, and tried again on "
                "the next run."
            )
            run.files[index] = replace(file, content=old.content, embedded=old.embedded, stamp="")
        else:
            run.files[index] = replace(file, problem=hole.reason, stamp="")
