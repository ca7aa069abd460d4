"""Ready-made vectors: checking them against the collection, and noticing when they have changed."""

from functools import partial

import numpy as np

from tagprop.catalog.images import Image
from tagprop.cluster.connection import check_reach
from tagprop.collection.matching import PathMatcher
from tagprop.collection.vectors import VectorFile
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.choice import vector_files
from tagprop.extraction.recipes import vector_descriptor
from tagprop.extraction.values import value_fault
from tagprop.jobs.context import Context
from tagprop.store.arrays import StoredArray
from tagprop.store.artifacts.files import File
from tagprop.store.locations import Location, printable, some_of
from tagprop.store.manifest import Descriptor, Manifest, Segment
from tagprop.store.records import fingerprint
from tagprop.store.root import Store
from tagprop.store.segments import segment_rows, segment_vectors

_ROWS_A_TASK = 8192


def check_vectors(
    context: Context, draft: Manifest, files: list[File], images: dict[str, Image]
) -> tuple[list[Descriptor], dict[str, dict[str, int]]]:
    """A descriptor for each file of vectors, and the row in it of each image, by hash."""
    settings, cluster, descriptors, rows_by_name = context.settings, context.cluster, [], {}
    for spec in settings.vectors.values():
        if Location(spec.file).exists():
            check_reach(cluster, "the vectors", Location(spec.file))
    for name, vectors in vector_files(settings).items():
        paths = vectors.paths()
        rows = rows_in_file(name, paths, PathMatcher((file.path for file in files), settings.images), images)
        distance, ordered = vector_descriptor(settings, name, 0, "").distance, sorted(rows.values())
        shares = [ordered[first : first + _ROWS_A_TASK] for first in range(0, len(ordered), _ROWS_A_TASK)]
        checks = [(share, [paths[row] for row in share]) for share in shares]
        results = cluster.map("scan-vectors", partial(_check, name, vectors, distance), checks)
        lengths, digests = zip(*results, strict=True)
        if len(set(lengths)) > 1 or not lengths[0]:
            raise InputError(f"The vectors of {name!r} are empty or differ in length.")
        planned = vector_descriptor(settings, name, lengths[0], fingerprint(digests, rows))
        descriptors.append(_kept_if_unchanged(context, draft, planned, vectors, rows))
        rows_by_name[name] = rows
    return descriptors, rows_by_name


def rows_in_file(
    name: str, paths: list[str], matcher: PathMatcher, images: dict[str, Image]
) -> dict[str, int]:
    row_of_path: dict[str, int] = {}
    for row, written in enumerate(paths):
        if (path := matcher.match(written)) is not None and row_of_path.setdefault(path, row) != row:
            raise InputError(f"{name!r} has more than one vector for {printable(path)}.")
    rows, missing = {}, []
    for sha256, image in images.items():
        found = [row_of_path[file.path] for file in image.files if file.path in row_of_path]
        if found:
            rows[sha256] = found[0]
        else:
            missing.append(image.path)
    if missing:
        raise InputError(f"Images with no vector in {name!r}: {some_of(missing)}.")
    return rows


def _check(name: str, file: VectorFile, distance: str, share: tuple[list[int], list[str]]) -> tuple[int, str]:
    rows, paths = share
    vectors = file.take(np.array(rows))
    if fault := value_fault(vectors, distance):
        raise InputError(f"The vector of {paths[fault[0]]} in {name!r} {fault[1]}.")
    return vectors.shape[1], fingerprint(vectors)


def _kept_if_unchanged(
    context: Context, draft: Manifest, planned: Descriptor, file: VectorFile, rows: dict[str, int]
) -> Descriptor:
    """A file that has only gained or lost rows keeps its recipe, and so the neighbours found so far."""
    same_kind = {"name", "source", "length", "histogram"}
    for stored in draft.descriptors:
        is_alike = stored.model_dump(include=same_kind) == planned.model_dump(include=same_kind)
        if is_alike and stored.recipe != planned.recipe:
            shares = [
                share
                for segment in draft.segments
                for share in _stored_shares(context.store, segment, stored, rows)
            ]
            if all(context.cluster.map("scan-vectors", partial(_is_same, file), shares)):
                return planned.changed(recipe=stored.recipe)
    return planned


def _stored_shares(
    store: Store, segment: Segment, stored: Descriptor, rows: dict[str, int]
) -> list[tuple[StoredArray, Array, Array]]:
    """For the segment's written chunks, the rows that are still in use and their rows in the file."""
    vectors, listed = segment_vectors(store, segment, stored.recipe), segment_rows(store, segment)
    finished = vectors.finished_parts()
    if not finished or not listed.is_whole():
        return []
    holes = {hole.id for hole in vectors.holes()}
    file_rows = np.array(
        [-1 if row_id in holes else rows.get(sha256, -1) for row_id, sha256 in listed.rows()]
    )
    is_written = np.isin(np.arange(len(file_rows)) // segment.block_rows, list(finished))
    used = np.flatnonzero((file_rows >= 0) & is_written)
    shares = [used[first : first + _ROWS_A_TASK] for first in range(0, len(used), _ROWS_A_TASK)]
    return [(vectors.array(stored.name), share, file_rows[share]) for share in shares]


def _is_same(file: VectorFile, share: tuple[StoredArray, Array, Array]) -> bool:
    array, stored_rows, file_rows = share
    return np.array_equal(array.take(stored_rows), file.take(file_rows).astype(np.float32))
