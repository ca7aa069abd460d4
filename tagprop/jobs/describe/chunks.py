"""Describing one chunk of a segment, on a worker."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tagprop.cluster.trail import Trail
from tagprop.collection.files import read_image_file
from tagprop.collection.vectors import VectorFile
from tagprop.extraction.describing import describe_files
from tagprop.extraction.extractors import extractors
from tagprop.extraction.recipes import VECTORS
from tagprop.settings import Function
from tagprop.store.artifacts.descriptors import Hole
from tagprop.store.locations import Location
from tagprop.store.manifest import Segment
from tagprop.store.segments import segment_vectors
from tagprop.store.snapshot import Snapshot


class Item(NamedTuple):
    id: int
    path: str  # Empty for a row whose image has left the collection.
    sha256: str
    vector_rows: dict[str, int]


@dataclass(frozen=True)
class Chunk:
    segment: Segment
    number: int
    recipes: list[str]  # Those that it lacks.
    items: list[Item]


def describe_chunk(
    snapshot: Snapshot,
    functions: dict[str, Function],
    files: dict[str, VectorFile],
    trail: Trail,
    chunk: Chunk,
) -> int:
    """Write the descriptors that a chunk lacks, and give the number of its images that have them."""
    targets = {recipe: segment_vectors(snapshot.store, chunk.segment, recipe) for recipe in chunk.recipes}
    if all(target.has_part(chunk.number) for target in targets.values()):
        return len(chunk.items) - len(targets[chunk.recipes[0]].result(chunk.number))
    rows = [row for row, item in enumerate(chunk.items) if item.path]
    present, root = [chunk.items[row] for row in rows], Location(snapshot.manifest.settings["images"])
    every_extractor = extractors(snapshot.manifest, snapshot.codebooks(), functions)
    described = describe_files(
        {recipe: extractor for recipe, extractor in every_extractor.items() if recipe in targets},
        [item.path for item in present],
        lambda position: read_image_file(root / present[position].path, present[position].sha256),
        watch=trail.at,
        one_by_one=trail.is_recording,  # Or the wrong file of a batch would take the blame for a death.
    )
    holes = [Hole(item.id, "was away when its turn came", False) for item in chunk.items if not item.path]
    holes += [Hole(present[position].id, *failure) for position, failure in described.failures.items()]
    arrays = described.by_recipe
    for descriptor in snapshot.manifest.descriptors:
        if descriptor.source == VECTORS and descriptor.recipe in targets:
            vectors = np.zeros((len(present), descriptor.length), np.float32)
            if present:
                vectors[:] = files[descriptor.name].take(
                    np.array([item.vector_rows[descriptor.name] for item in present])
                )
            arrays[descriptor.recipe] = {descriptor.name: vectors}
    for recipe, by_name in arrays.items():
        part = targets[recipe].part(chunk.number)
        for name, vectors in by_name.items():
            every_row = np.zeros((len(chunk.items), vectors.shape[1]), vectors.dtype)
            every_row[rows] = vectors
            targets[recipe].array(name).write_chunk(part, every_row, chunk.segment.chunking)
        part.finish(holes)
    return len(chunk.items) - len(holes)
