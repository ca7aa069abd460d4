"""Ready-made vectors: checking them against the collection, and noticing when they have changed."""

import hashlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import groupby

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import differences, load_files
from tagprop.catalog.matching import match_paths
from tagprop.catalog.segment_tables import load_segments
from tagprop.compiled import Array, Ids, Vectors
from tagprop.errors import InputError
from tagprop.features.choice import vector_files
from tagprop.features.config_hashes import vector_descriptor
from tagprop.features.values import value_fault
from tagprop.jobs.context import Context
from tagprop.jobs.rounds import map_in_rounds
from tagprop.jobs.scan.listing import load_vector_paths
from tagprop.sources.tables.vectors import VectorFile, path_at
from tagprop.store.arrays import StoredArray
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Descriptor, Manifest
from tagprop.store.records import fingerprint
from tagprop.store.segments import segment_vectors

_ROWS_PER_TASK, _ROWS_PER_PASS = 8192, 512  # The rows of one pass stay in the processor's cache.
_CHECKSUMS = pa.schema({"row": pa.int64(), "checksum": pa.uint64()})


def match_vectors(context: Context, engine: Engine) -> None:
    """Make the table `vector_rows`: each image's row in each file of vectors. Files are numbered from 0."""
    settings = context.settings
    for spec in settings.vectors.values():
        if Location(spec.file).exists():
            context.cluster.check_reach("the vectors", Location(spec.file))
    engine.run("CREATE TABLE vector_rows (file INTEGER, content VARCHAR, row BIGINT)")
    for position, (name, vectors) in enumerate(vector_files(settings).items()):
        is_listed = not (settings.images or settings.inria) and name == next(iter(settings.vectors))
        written = "listed_vectors" if is_listed else "written"  # The listing has loaded one file's paths.
        if not is_listed:
            load_vector_paths(engine, written, vectors.paths())
        match_paths(engine, written, "files", settings.images)
        repeated = "(SELECT path FROM matched GROUP BY path HAVING count(*) > 1)"
        if path := engine.value(f"SELECT min(shown) FROM files SEMI JOIN {repeated} USING (path)"):
            raise InputError(f"{name!r} has more than one vector for {path}.")
        with_rows = "files JOIN matched USING (path) WHERE problem = ''"
        engine.run(f"""
            INSERT INTO vector_rows SELECT {position}, content, row
            FROM {with_rows} AND content NOT IN (FROM copied)
            UNION ALL SELECT {position}, content, arg_min(row, path)
            FROM {with_rows} AND content IN (FROM copied) GROUP BY content
        """)
        if engine.count(rows := f"(FROM vector_rows WHERE file = {position})") < engine.count("merged"):
            missing = engine.some_of(
                f"SELECT shown FROM merged ANTI JOIN {rows} USING (content) ORDER BY path"
            )
            raise InputError(f"Images with no vector in {name!r}: {missing}.")
        engine.drop(written, "matched")


def check_vectors(context: Context, engine: Engine, draft: Manifest) -> tuple[list[Descriptor], Manifest]:
    """Check each file of vectors. Returns their descriptors, and the draft with their stamps and checksums.

    A file is not read if it has the stamp that the last version found, and serves the same images.
    """
    descriptors, stamps, checksums = [], {}, {}
    last = context.previous.manifest if context.previous else Manifest()
    for position, (name, vectors) in enumerate(vector_files(context.settings).items()):
        rows_in_file = f"(FROM vector_rows WHERE file = {position})"
        pairing = engine.value(f"SELECT sum(hash(content, row))::VARCHAR FROM {rows_in_file}")
        template = vector_descriptor(context.settings, name, 0, "")
        if (stamp := vectors.stamp()) is not None:
            stamps[name] = fingerprint(stamp, pairing, template.distance)
        known = [stored for stored in last.descriptors if stored.name == name and stored in draft.descriptors]
        if known and name in stamps and stamps[name] == last.vector_stamps.get(name):
            descriptors.append(template.changed(length=known[0].length, config_hash=known[0].config_hash))
            checksums[name] = last.vector_checksums.get(name, "")
            continue
        check = partial(_check, name, vectors, template.distance)
        lengths = _check_rows(context, engine, check, rows_in_file)
        if len(lengths) > 1 or not (length := lengths.pop()):
            raise InputError(f"The vectors of {name!r} are empty or differ in length.")
        checksums[name] = _checksum_of(engine, "checked")
        planned = vector_descriptor(context.settings, name, length, fingerprint(checksums[name], length))
        last_checksum = last.vector_checksums.get(name) if known else None
        in_doubt = _in_doubt(context, engine, checksums[name], last_checksum)
        descriptors.append(_kept_if_unchanged(context, engine, draft, planned, in_doubt))
    return descriptors, draft.changed(vector_stamps=stamps, vector_checksums=checksums)


def _check_rows(
    context: Context, engine: Engine, check: Callable[[Ids], tuple[int, pa.Table]], rows_in_file: str
) -> set[int]:
    """Make the view `checked`, with each image's checksum. Returns the vectors' lengths."""
    task = f"row // {_ROWS_PER_TASK}"
    n_tasks = engine.value(f"SELECT count(DISTINCT {task}) FROM {rows_in_file}")
    tasks = engine.groups(f"SELECT row, {task} AS task FROM {rows_in_file} ORDER BY row", ["task"])
    row_batches, lengths = (table["row"].to_numpy() for _, table in tasks), set()
    engine.put("checksums", _CHECKSUMS)
    for length, table in map_in_rounds(context.cluster, "scan-vectors", check, row_batches, n_tasks):
        lengths.add(length)
        engine.append("checksums", table)
    engine.view("checked", f"SELECT content, checksum FROM {rows_in_file} JOIN checksums USING (row)")
    return lengths


def _checksum_of(engine: Engine, images: str) -> str:
    """The sum over some rows of `checked`, so that it does not depend on their order."""
    return engine.value(f"SELECT coalesce(sum(hash(content, checksum)), 0)::VARCHAR FROM {images}")


def _in_doubt(context: Context, engine: Engine, checksum: str, last_checksum: str | None) -> str:
    """The rows of `checked` to compare with the store: only the new ones, if the others are unchanged."""
    if not last_checksum:
        return "checked"
    earlier = load_files(engine, context.previous_catalog())
    gone, come = differences(engine, earlier)
    engine.make(
        "added", f"FROM checked SEMI JOIN (FROM {come} ANTI JOIN {gone} USING (content)) USING (content)"
    )
    return "added" if int(checksum) - int(_checksum_of(engine, "added")) == int(last_checksum) else "checked"


def _check(name: str, file: VectorFile, distance: str, rows: Ids) -> tuple[int, pa.Table]:
    vectors, checksums = file.take(rows), []
    for first in range(0, len(rows), _ROWS_PER_PASS):
        some = vectors[first : first + _ROWS_PER_PASS]
        if fault := value_fault(some, distance):
            raise InputError(f"The vector of {path_at(file, rows[first + fault[0]])} in {name!r} {fault[1]}.")
        checksums.append(_checksums_of(some))
    return vectors.shape[1], pa.table([rows, np.concatenate(checksums)], schema=_CHECKSUMS)


def _checksums_of(vectors: Vectors) -> Array:
    """One uint64 for each row. With these, the file and the store can each be read in its own order."""
    # The sum makes −0 into 0.
    bits = (vectors.astype(np.float32, copy=False) + np.float32(0)).view(np.uint32)
    factors = np.frombuffer(hashlib.shake_128().digest(8 * vectors.shape[1]), "<u8") | np.uint64(1)
    return np.einsum("id,d->i", bits, factors)


def _kept_if_unchanged(
    context: Context, engine: Engine, draft: Manifest, planned: Descriptor, in_doubt: str
) -> Descriptor:
    """A file that has only gained or lost rows keeps its config hash, and so the neighbours found so far."""
    same_kind = {"name", "source", "length", "histogram"}
    for stored in draft.descriptors:
        is_alike = stored.model_dump(include=same_kind) == planned.model_dump(include=same_kind)
        if is_alike and stored.config_hash != planned.config_hash:
            load_segments(context.store, engine, draft.segments)
            engine.make(
                "expected",
                f"""SELECT segment, place // {_ROWS_PER_TASK} AS task, id, place, checksum
                FROM segments JOIN {in_doubt} USING (content)""",
            )
            n_tasks = engine.value("SELECT count(DISTINCT (segment, task)) FROM expected")
            comparisons = _comparisons(context, engine, draft, stored)
            if all(map_in_rounds(context.cluster, "scan-vectors", _is_same, comparisons, n_tasks)):
                return planned.changed(config_hash=stored.config_hash)
    return planned


def _comparisons(
    context: Context, engine: Engine, draft: Manifest, stored: Descriptor
) -> Iterator[tuple[StoredArray, Ids, Array]]:
    """For each task of `expected`: a stored array, some of its written rows, and their expected checksums."""
    tasks = engine.groups("FROM expected ORDER BY segment, place", ["segment", "task"])
    for position, its_tasks in groupby(tasks, lambda task: task[0][0]):
        segment = draft.segments[position]
        vectors = segment_vectors(context.store, segment, stored.config_hash)
        finished = list(vectors.finished_outputs())
        holes = [hole.id for hole in vectors.holes()] if finished else []
        for _, table in its_tasks:
            ids, rows, checksums = (column.to_numpy() for column in table.columns)
            is_written = np.isin(rows // segment.block_rows, finished) & ~np.isin(ids, holes)
            if is_written.any():
                yield vectors.array(stored.name), rows[is_written], checksums[is_written]


def _is_same(comparison: tuple[StoredArray, Ids, Array]) -> bool:
    array, rows, checksums = comparison
    return np.array_equal(_checksums_of(array.take(rows)), checksums)
