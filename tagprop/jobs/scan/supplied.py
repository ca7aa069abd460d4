"""Ready-made vectors: checking them against the collection, and noticing when they have changed."""

import hashlib
from collections.abc import Iterable
from functools import partial

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import ROWS_A_BATCH, Engine
from tagprop.catalog.matching import match_paths
from tagprop.catalog.segment_tables import load_segments
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.features.choice import vector_files
from tagprop.features.recipes import vector_descriptor
from tagprop.features.values import value_fault
from tagprop.jobs.context import Context
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.sources.tables.vectors import VectorFile, path_at
from tagprop.store.arrays import StoredArray
from tagprop.store.locations import Location
from tagprop.store.manifest import Descriptor, Manifest
from tagprop.store.records import fingerprint
from tagprop.store.segments import segment_vectors

_ROWS_A_TASK = 8192
_WRITTEN = pa.schema({"written": pa.string(), "row": pa.int64()})


def match_vectors(context: Context, engine: Engine) -> None:
    """Make the table `vector_rows`: the row of each content in each file, by the file's position."""
    settings = context.settings
    for spec in settings.vectors.values():
        if Location(spec.file).exists():
            context.cluster.check_reach("the vectors", Location(spec.file))
    engine.run("CREATE TABLE vector_rows (file INTEGER, content VARCHAR, row BIGINT)")
    for position, (name, vectors) in enumerate(vector_files(settings).items()):
        _load_paths(engine, vectors.paths())
        match_paths(engine, "written", "files", settings.images)
        repeated = "(SELECT path FROM matched GROUP BY path HAVING count(*) > 1)"
        if path := engine.value(f"SELECT min(shown) FROM files SEMI JOIN {repeated} USING (path)"):
            raise InputError(f"{name!r} has more than one vector for {path}.")
        engine.run(f"""
            INSERT INTO vector_rows SELECT {position}, content, arg_min(row, path)
            FROM files JOIN matched USING (path) WHERE problem = '' GROUP BY content
        """)
        if missing := engine.some_of(f"""
            SELECT arg_min(shown, path) FROM files ANTI JOIN (FROM vector_rows WHERE file = {position})
            USING (content) WHERE problem = '' GROUP BY content ORDER BY min(path)
        """):
            raise InputError(f"Images with no vector in {name!r}: {missing}.")
        engine.drop("written", "matched")


def _load_paths(engine: Engine, paths: Iterable[str]) -> None:
    engine.put("written", _WRITTEN)
    for number, batch in enumerate(in_batches(paths, ROWS_A_BATCH)):
        engine.append(
            "written", pa.table([batch, number * ROWS_A_BATCH + np.arange(len(batch))], schema=_WRITTEN)
        )


def check_vectors(
    context: Context, engine: Engine, draft: Manifest
) -> tuple[list[Descriptor], dict[str, str]]:
    """A descriptor for each file of vectors, and its stamp. A file that is as the last version found it,
    for the same images, is not read."""
    descriptors, stamps = [], {}
    last = context.previous.manifest if context.previous else Manifest()
    for position, (name, vectors) in enumerate(vector_files(context.settings).items()):
        rows_in_file = f"(FROM vector_rows WHERE file = {position})"
        pairing = engine.value(f"SELECT bit_xor(md5_number(content || row)) FROM {rows_in_file}")
        unread = vector_descriptor(context.settings, name, 0, "")
        if (stamp := vectors.stamp()) is not None:
            stamps[name] = fingerprint(stamp, pairing, unread.distance)
        known = [stored for stored in last.descriptors if stored.name == name and stored in draft.descriptors]
        if known and name in stamps and stamps[name] == last.vector_stamps.get(name):
            descriptors.append(unread.changed(length=known[0].length, recipe=known[0].recipe))
            continue
        [rows] = engine.arrays(f"SELECT row FROM {rows_in_file} ORDER BY row")
        check = partial(_check, name, vectors, unread.distance)
        lengths, of_shares = zip(*context.cluster.map("scan-vectors", check, _shares_of(rows)), strict=True)
        if len(set(lengths)) > 1 or not lengths[0]:
            raise InputError(f"The vectors of {name!r} are empty or differ in length.")
        checksums = np.zeros(rows[-1] + 1, np.uint64)
        checksums[rows] = np.concatenate(of_shares)
        planned = vector_descriptor(
            context.settings, name, lengths[0], fingerprint(checksums, lengths[0], pairing)
        )
        descriptors.append(_kept_if_unchanged(context, engine, draft, planned, checksums, rows_in_file))
    return descriptors, stamps


def _shares_of(rows: Array) -> list[Array]:
    return [rows[first : first + _ROWS_A_TASK] for first in range(0, len(rows), _ROWS_A_TASK)]


def _check(name: str, file: VectorFile, distance: str, rows: Array) -> tuple[int, Array]:
    vectors = file.take(rows)
    if fault := value_fault(vectors, distance):
        raise InputError(f"The vector of {path_at(file, rows[fault[0]])} in {name!r} {fault[1]}.")
    return vectors.shape[1], _checksums_of(vectors)


def _checksums_of(vectors: Array) -> Array:
    """One for each row, as it is stored. So the file and the store are each read in their own order."""
    bits = (vectors.astype(np.float32) + np.float32(0)).view(np.uint32)  # The sum makes −0 into 0.
    factors = np.frombuffer(hashlib.shake_128().digest(8 * vectors.shape[1]), "<u8") | np.uint64(1)
    return np.einsum("id,d->i", bits, factors)


def _kept_if_unchanged(
    context: Context,
    engine: Engine,
    draft: Manifest,
    planned: Descriptor,
    checksums: Array,
    rows_in_file: str,
) -> Descriptor:
    """A file that has only gained or lost rows keeps its recipe, and so the neighbours found so far."""
    same_kind = {"name", "source", "length", "histogram"}
    for stored in draft.descriptors:
        is_alike = stored.model_dump(include=same_kind) == planned.model_dump(include=same_kind)
        if is_alike and stored.recipe != planned.recipe:
            load_segments(context.store, engine, draft.segments)
            shares = [
                share
                for position in range(len(draft.segments))
                for share in _stored_shares(context, engine, draft, position, stored, rows_in_file)
            ]
            expected = [(array, stored_rows, checksums[rows]) for array, stored_rows, rows in shares]
            if all(context.cluster.map("scan-vectors", _is_same, expected)):
                return planned.changed(recipe=stored.recipe)
    return planned


def _stored_shares(
    context: Context, engine: Engine, draft: Manifest, position: int, stored: Descriptor, rows_in_file: str
) -> list[tuple[StoredArray, Array, Array]]:
    """For a segment's written chunks, the rows that are still in use and their rows in the file."""
    segment = draft.segments[position]
    vectors = segment_vectors(context.store, segment, stored.recipe)
    if not (finished := vectors.finished_parts()):
        return []
    ids, stored_rows, file_rows = engine.arrays(f"""
        SELECT id, place, row FROM segments JOIN {rows_in_file} USING (content)
        WHERE segment = {position} ORDER BY place
    """)
    is_hole = np.isin(ids, [hole.id for hole in vectors.holes()])
    used = np.flatnonzero(np.isin(stored_rows // segment.block_rows, list(finished)) & ~is_hole)
    return [(vectors.array(stored.name), stored_rows[share], file_rows[share]) for share in _shares_of(used)]


def _is_same(share: tuple[StoredArray, Array, Array]) -> bool:
    array, stored_rows, checksums = share
    return np.array_equal(_checksums_of(array.take(stored_rows)), checksums)
