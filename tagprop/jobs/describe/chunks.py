"""Describing one chunk of a segment, on a worker."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tagprop.cluster.trail import Trail
from tagprop.compiled import Array
from tagprop.errors import DamagedError
from tagprop.features.config_hashes import MINIATURES, VECTORS
from tagprop.features.describing import Described, describe_files
from tagprop.features.extractors import extractors
from tagprop.settings import Function
from tagprop.sources.decoding.contents import Content
from tagprop.sources.files import read_image_file
from tagprop.sources.tables.vectors import VectorFile
from tagprop.store.artifacts.descriptors import Hole
from tagprop.store.artifacts.readings import Readings
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Segment
from tagprop.store.segments import segment_vectors
from tagprop.store.snapshot import Snapshot


class Kept(NamedTuple):
    """Where a scan has left an image's vectors from the encoders."""

    readings: Readings
    output: int
    row: int
    runtimes: dict[str, str]  # By config hash.


class Row(NamedTuple):
    id: int
    path: str  # Empty for a row whose image has left the collection.
    sha256: str
    vector_rows: dict[str, int]
    kept: Kept | None = None


@dataclass(frozen=True)
class Chunk:
    segment: Segment
    number: int
    config_hashes: list[str]  # Those that it lacks.
    # Each row's id, path, content, kept_output, kept_row and then its row in each file of vectors.
    # Dask takes far longer to send objects.
    rows: pa.Table
    kept_outputs: Mapping[int, Kept]

    def images(self, vector_names: Sequence[str]) -> list[Row]:
        images = []
        for row_id, path, sha256, output, row, *vector_rows in zip(
            *self.rows.to_pydict().values(), strict=True
        ):
            kept = None if None in (path, output) else self.kept_outputs[output]._replace(row=row)
            by_name = dict(zip(vector_names, vector_rows, strict=True))
            images.append(Row(row_id, os.fsdecode(path or b""), sha256, by_name, kept))
        return images

    @property
    def has_unread_images(self) -> bool:
        return pc.any(pc.and_(self.rows["path"].is_valid(), self.rows["kept_output"].is_null())).as_py()


def describe_chunk(
    snapshot: Snapshot,
    functions: dict[str, Function],
    files: dict[str, VectorFile],
    n_decoders: int,
    trail: Trail,
    chunk: Chunk,
) -> int:
    """Write the descriptors that a chunk lacks, and give the number of its images that have them."""
    artifacts = {
        config_hash: segment_vectors(snapshot.store, chunk.segment, config_hash)
        for config_hash in chunk.config_hashes
    }
    # A worker that died in this task may have finished some config hashes.
    targets = {
        config_hash: artifact
        for config_hash, artifact in artifacts.items()
        if not artifact.has_output(chunk.number)
    }
    if not targets:
        return len(chunk.rows) - len(artifacts[chunk.config_hashes[0]].result(chunk.number))
    images, root = chunk.images(list(files)), Location(snapshot.manifest.settings["images"])
    every_extractor = extractors(snapshot.manifest, snapshot.codebooks(), functions)
    wanted = {
        config_hash: extractor for config_hash, extractor in every_extractor.items() if config_hash in targets
    }
    arrays, runtimes = Described(wanted, len(images)).by_config, set[tuple[str, str]]()
    # A scan leaves the encoders' vectors and the items, and the miniatures that it made from the same pixels.
    with_encoders = {MINIATURES.config_hash, *(kind.config_hash for kind in snapshot.manifest.items)}
    scanned = {
        config_hash: arrays[config_hash]
        for config_hash in wanted
        if wanted[config_hash].runtime or config_hash in with_encoders
    }
    copied = _copy_kept(images, scanned)
    runtimes.update(*(kept.runtimes.items() for kept in copied.values()))
    holes = [Hole(image.id, "was away when its turn came", False) for image in images if not image.path]
    present = [row for row, image in enumerate(images) if image.path]
    not_scanned = {
        config_hash: extractor for config_hash, extractor in wanted.items() if config_hash not in scanned
    }
    for rows, lacking in (
        ([row for row in present if row not in copied], wanted),
        (sorted(copied), not_scanned),
    ):
        described = describe_files(
            lacking,
            [images[row].path for row in rows],
            partial(_read, root, [images[row] for row in rows]),
            trail.at,
            trail.is_recording,  # Or the wrong file of a batch would take the blame for a death.
            n_decoders,
        )
        holes += [
            Hole(images[rows[position]].id, *failure) for position, failure in described.failures.items()
        ]
        runtimes.update(described.runtimes.items())
        for config_hash, by_name in described.by_config.items():
            for name, vectors in by_name.items():
                arrays[config_hash][name][rows] = vectors
    for descriptor in snapshot.manifest.descriptors:
        if descriptor.source == VECTORS and descriptor.config_hash in targets:
            vectors = np.zeros((len(images), descriptor.length), np.float32)
            if file_rows := [images[row].vector_rows[descriptor.name] for row in present]:
                vectors[present] = files[descriptor.name].take(np.array(file_rows))
            arrays[descriptor.config_hash] = {descriptor.name: vectors}
    for config_hash, by_name in arrays.items():
        output = targets[config_hash].output(chunk.number)
        for name, vectors in by_name.items():
            targets[config_hash].array(name).write_chunk(output, vectors, chunk.segment.chunking)
        for runtime in (runtime for its_config_hash, runtime in runtimes if its_config_hash == config_hash):
            targets[config_hash].note_runtime(output, runtime)
        output.finish(sorted(holes))
    return len(images) - len(holes)


def _read(root: Location, images: list[Row], position: int) -> Content:
    return read_image_file(root / images[position].path, images[position].sha256)


def _copy_kept(images: list[Row], arrays: dict[str, dict[str, Array]]) -> dict[int, Kept]:
    """Fill in the rows whose vectors a scan has left, and give them. Damaged ones are made again."""
    by_output: dict[tuple[Readings, int], dict[int, Kept]] = defaultdict(dict)
    copied: dict[int, Kept] = {}
    for row, image in enumerate(images):
        if image.kept:
            by_output[image.kept.readings, image.kept.output][row] = image.kept
    for (readings, output), rows in by_output.items():
        with suppress(DamagedError):
            for name, vectors in chain.from_iterable(by_name.items() for by_name in arrays.values()):
                vectors[list(rows)] = readings.vectors(name, output)[[kept.row for kept in rows.values()]]
            copied |= rows
    return copied
