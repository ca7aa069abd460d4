"""Ready-made vectors: checking them against the collection, and noticing when they have changed."""

from functools import partial

import numpy as np

from tagprop.cluster.connection import check_reach
from tagprop.collection.matching import PathMatcher
from tagprop.collection.vectors import VectorFile
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.extractors import value_fault, vector_descriptor, vector_files
from tagprop.jobs.rows import images_of
from tagprop.jobs.state import Run
from tagprop.store.arrays import StoredArray
from tagprop.store.locations import Location, printable, some_of
from tagprop.store.manifest import Descriptor
from tagprop.store.records import fingerprint
from tagprop.store.segments import segment_rows

_ROWS_A_TASK = 8192


def check_vectors(run: Run) -> None:
    """Find each image's vectors, and plan a descriptor for each file of them."""
    run.vector_descriptors, run.vector_rows = [], {}
    for spec in run.settings.vectors.values():
        if Location(spec.file).exists():
            check_reach(run.cluster, "the vectors", Location(spec.file))
    for name, file in vector_files(run.settings).items():
        rows, paths = _match(run, name, file)
        distance = vector_descriptor(run.settings, name, 0, "").distance
        ordered = sorted(rows.values())
        chunks = [ordered[first : first + _ROWS_A_TASK] for first in range(0, len(ordered), _ROWS_A_TASK)]
        checks = [(chunk, [paths[row] for row in chunk]) for chunk in chunks]
        lengths, digests = zip(
            *run.cluster.map("scan-vectors", partial(_check, name, file, distance), checks), strict=True
        )
        if len(set(lengths)) > 1 or not lengths[0]:
            raise InputError(f"The vectors of {name!r} are empty or differ in length.")
        run.vector_rows[name] = rows
        planned = vector_descriptor(run.settings, name, lengths[0], fingerprint(digests, rows))
        run.vector_descriptors.append(_kept_if_unchanged(run, planned, file))


def _match(run: Run, name: str, file: VectorFile) -> tuple[dict[str, int], list[str]]:
    paths = file.paths()
    matcher = PathMatcher((own.path for own in run.files), run.settings.images)
    row_of_path: dict[str, int] = {}
    for row, written in enumerate(paths):
        if (path := matcher.match(written)) is not None and row_of_path.setdefault(path, row) != row:
            raise InputError(f"{name!r} has more than one vector for {printable(path)}.")
    rows, missing = {}, []
    for content, image in images_of(run).items():
        found = [row_of_path[own.path] for own in image.files if own.path in row_of_path]
        if found:
            rows[content] = found[0]
        else:
            missing.append(image.path)
    if missing:
        raise InputError(f"Images with no vector in {name!r}: {some_of(missing)}.")
    return rows, paths


def _check(name: str, file: VectorFile, distance: str, chunk: tuple[list[int], list[str]]) -> tuple[int, str]:
    rows, paths = chunk
    vectors = file.take(np.array(rows))
    if fault := value_fault(vectors, distance):
        raise InputError(f"The vector of {paths[fault[0]]} in {name!r} {fault[1]}.")
    return vectors.shape[1], fingerprint(vectors)


def _kept_if_unchanged(run: Run, planned: Descriptor, file: VectorFile) -> Descriptor:
    """A file that has only gained or lost rows keeps its recipe, and so the neighbours found so far."""
    same_kind = {"name", "source", "length", "histogram"}
    for stored in run.draft.descriptors:
        if stored.recipe != planned.recipe and stored.model_dump(include=same_kind) == planned.model_dump(
            include=same_kind
        ):
            blocks = _stored_blocks(run, stored)
            if all(run.cluster.map("scan-vectors", partial(_is_same, file), blocks)):
                return planned.model_copy(update={"recipe": stored.recipe})
    return planned


def _stored_blocks(run: Run, stored: Descriptor) -> list[tuple[StoredArray, Array, Array]]:
    """For the chunks that are written, the rows that are still in use and their rows in the file."""
    blocks, rows = [], run.vector_rows[stored.name]
    for segment in run.draft.segments:
        piece = run.store.piece(segment.piece_for(stored.recipe))
        finished = piece.finished_parts()
        if not finished or not run.store.piece(segment.name).is_whole():
            continue
        results = [piece.summary()["holes"]] if piece.is_whole() else map(piece.result, finished)
        holes = {hole[0] for result in results for hole in result}
        found = np.array(
            [
                -1 if row_id in holes else rows.get(content, -1)
                for row_id, content in segment_rows(run.store, segment)
            ]
        )
        used = np.flatnonzero(
            (found >= 0) & np.isin(np.arange(len(found)) // segment.block_rows, list(finished))
        )
        for first in range(0, len(used), _ROWS_A_TASK):
            own = used[first : first + _ROWS_A_TASK]
            blocks.append((StoredArray(piece, stored.name), own, found[own]))
    return blocks


def _is_same(file: VectorFile, block: tuple[StoredArray, Array, Array]) -> bool:
    array, own_rows, file_rows = block
    return np.array_equal(array.take(own_rows), file.take(file_rows).astype(np.float32))
