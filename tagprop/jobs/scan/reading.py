"""Reading files, once each: for the hash, the keywords and the date, and for the encoders' vectors.

The readings stay in the store until a run has published every image. So a run that was killed or refused, or
that published an early version, leaves its work to the next run.
"""

import os
import uuid
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from itertools import chain

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.cluster.trail import ENDS_ITS_WORKER, Trail
from tagprop.compiled import Array
from tagprop.features.config_hashes import miniatures_with
from tagprop.features.describing import Described, describe_files
from tagprop.features.extractors import extractors
from tagprop.jobs.context import Context
from tagprop.sources.decoding.contents import Content, check_file_size, open_content
from tagprop.sources.files import (
    N_READERS,
    as_unavailable,
    prefetch,
    read_image_file,
    sha256_of,
)
from tagprop.sources.folders.walking import Entry
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.readings import Reading, Readings, ReadingsOutput
from tagprop.store.cache import cached_model
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest, Segment
from tagprop.store.records import fingerprint
from tagprop.store.root import Store
from tagprop.store.segments import segment_rows

_MAX_FILES_PER_TASK, _MAX_DESCRIBED_PER_TASK = 1000, 256
_MAX_FILES_PER_ROUND = 131_072
_SCHEMA = pa.schema(
    {"path": pa.binary(), "size": pa.int64()}
    | dict.fromkeys(["stamp", "content", "problem", "embedded", "taken"], pa.string())
)


def read_wanted(context: Context, engine: Engine, draft: Manifest) -> None:
    """Make the table `readings`, with a row for each of `wanted`. `draft` has the encoders' descriptors."""
    engine.put("readings", _SCHEMA)
    if not engine.count("wanted"):
        return
    for _, output in kept_readings(context, draft):
        final = [reading for reading in output.readings if _is_final(context, reading)]
        engine.append("readings", _table_of(final))
    engine.make(
        "readings", "SELECT DISTINCT ON (path) * FROM readings SEMI JOIN wanted USING (path, size, stamp)"
    )
    engine.make("unread", "SELECT path, size, stamp FROM wanted ANTI JOIN readings USING (path)")
    _read_unread(context, engine, draft)


def load_read_paths(context: Context, engine: Engine, draft: Manifest) -> None:
    """Make the table `read_paths`, of the files that have a reading in the store."""
    tables = (_table_of(output.readings).select(["path"]) for _, output in kept_readings(context, draft))
    engine.put("read_paths", pa.schema({"path": pa.binary()}), tables)


def _table_of(readings: list[Reading]) -> pa.Table:
    if not readings:
        return _SCHEMA.empty_table()
    paths, *others = zip(*readings, strict=True)
    return pa.table([list(map(os.fsencode, paths)), *others], schema=_SCHEMA)


def _read_unread(context: Context, engine: Engine, draft: Manifest) -> None:
    """Read the files of the table `unread` on the workers, and append them to `readings`."""
    of_encoders = [descriptor for descriptor in draft.descriptors if descriptor.encoder]
    embedding = draft.changed(descriptors=of_encoders, miniatures=miniatures_with(of_encoders))
    label = "scan-and-describe" if of_encoders else "scan"
    max_files = _MAX_DESCRIBED_PER_TASK if of_encoders else _MAX_FILES_PER_TASK
    chunking = Chunking.of(engine.count("unread"), context.settings.block_size, max_files)
    unread = engine.each("FROM unread ORDER BY path")
    files = ((os.fsdecode(path), Entry(size, stamp)) for path, size, stamp in unread)
    tasks_per_round, n_done = max(1, _MAX_FILES_PER_ROUND // chunking.block_rows), 0
    for batches in in_batches(in_batches(files, chunking.block_rows), tasks_per_round):
        cluster = context.cluster.counting_from(n_done, len(chunking))
        if of_encoders:
            cluster = cluster.for_encoders()
        readings = context.store.open(Readings, f"{_prefix(context, draft)}{uuid.uuid4().hex[:8]}")
        rules = rules_of(context.settings)
        task = partial(_read_batch, context.store, embedding, rules, readings, cluster.n_decoders)
        results = cluster.map_files(label, task, list(enumerate(batches)), context.store.scratch)
        engine.append("readings", _table_of(list(chain.from_iterable(results))))
        context.journal.record.read += sum(map(len, batches))
        n_done += len(batches)


def kept_readings(context: Context, draft: Manifest) -> Iterator[tuple[Readings, ReadingsOutput]]:
    """The readings that earlier scans have left in the store, made with the same rules and encoders."""
    prefix = _prefix(context, draft)
    for name in context.store.artifact_names():
        if name.startswith(prefix):
            readings = context.store.open(Readings, name)
            yield from ((readings, output) for output in readings.outputs())


def _prefix(context: Context, draft: Manifest) -> str:
    of_encoders = [descriptor for descriptor in draft.descriptors if descriptor.encoder]
    config_hashes = sorted({descriptor.config_hash for descriptor in (*of_encoders, *draft.items)})
    rules = context.decoders, rules_of(context.settings).key, context.settings.colour_profiles
    inputs = Readings.version, context.images_folder.url, rules, config_hashes
    return f"{Readings.kind}-{fingerprint(*inputs)}-"


def _is_final(context: Context, reading: Reading) -> bool:
    """Whether reading the file again would give the same result."""
    may_pass = reading.problem == ENDS_ITS_WORKER or (reading.problem and context.settings.retry_skipped)
    return bool(reading.stamp) and reading.sha256 is not None and not may_pass


def _read_batch(
    store: Store,
    embedding: Manifest,
    rules: Rules,
    readings: Readings,
    n_decoders: int,
    trail: Trail,
    batch: tuple[int, list[tuple[str, Entry]]],
) -> list[Reading]:
    number, files = batch
    if readings.has_output(number):
        return readings.read_output(number).readings
    root, found = Location(embedding.settings["images"]), {}

    def read(row: int) -> Content | None:
        """Record the file's reading, and return its content if the store has no vectors of it."""
        path, entry = files[row]
        check_file_size(path, entry.size)
        content = read_image_file(root / path)
        with as_unavailable(), open_content(content) as file:
            keywords, sha256 = Embedded(file, path, rules).keywords(), sha256_of(content)
        found[row] = Reading(path, *entry, sha256, "", keywords.to_text(), keywords.taken)
        return None if known is None or _is_among(sha256, known) else content

    paths = [path for path, _ in files]
    known = _described_hashes(store, tuple(embedding.segments)) if embedding.descriptors else None
    if embedding.descriptors:
        by_config = extractors(embedding, {}, {})
        described = describe_files(by_config, paths, read, trail.at, trail.is_recording, n_decoders)
    else:
        described = Described({}, 0)
        with closing(prefetch(read, range(len(files)), 0 if trail.is_recording else N_READERS)) as ahead:
            for row, result in ahead:
                with described.noting_failure(row), trail.at(paths[row]):
                    result()
    # An image that was read and not described is tried again by the describe stage, which reports it.
    for row, (reason, lasting) in described.failures.items():
        found.setdefault(row, Reading(paths[row], *files[row][1], "" if lasting else None, reason))
    in_order = [found[row] for row in range(len(files))]
    readings.write_output(
        ReadingsOutput(number, in_order, sorted(described.rows), described.runtimes), described.by_name
    )
    return in_order


@cached_model
def _described_hashes(store: Store, segments: tuple[Segment, ...]) -> Array:
    """The sorted first 64 bits of each described image's hash. A collision only costs a second read."""
    artifacts = (segment_rows(store, segment) for segment in segments)
    sha256s = (sha256 for stored in artifacts if stored.is_whole() for _, sha256 in stored.rows())
    return np.sort(np.fromiter((int(sha256[:16], 16) for sha256 in sha256s), np.uint64))


def _is_among(sha256: str, prefixes: Array) -> bool:
    prefix = np.uint64(int(sha256[:16], 16))
    return prefix in prefixes[np.searchsorted(prefixes, prefix) :][:1]
