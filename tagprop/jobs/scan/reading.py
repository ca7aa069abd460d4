"""Reading files, once each: for the hash, the keywords and the date, and for the encoders' vectors.

What is read lies in the store until a run has published every image. So a run that was killed or refused, or
that published an early version, leaves its work to the next.
"""

import io
import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import closing
from functools import lru_cache, partial
from itertools import chain, islice

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.cluster.mapping import Cluster
from tagprop.cluster.trail import ENDS_ITS_WORKER, Trail
from tagprop.compiled import Array
from tagprop.features.describing import Described, describe_files
from tagprop.features.extractors import extractors
from tagprop.features.recipes import miniatures_with
from tagprop.jobs.context import Context
from tagprop.sources.decoding.limits import check_size
from tagprop.sources.files import (
    N_READERS,
    prefetch,
    read_image_file,
    sha256_of,
)
from tagprop.sources.folders.walking import Entry
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.readings import Reading, Readings, ReadingsPart
from tagprop.store.digests import digests_of
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest, Segment
from tagprop.store.records import fingerprint
from tagprop.store.root import Store
from tagprop.store.segments import segment_rows

MAX_FILES_A_TASK, _MAX_DESCRIBED_A_TASK = 1000, 256
_MAX_FILES_A_BATCH = 131_072
_SCHEMA = pa.schema(
    {"path": pa.binary(), "size": pa.int64()}
    | dict.fromkeys(["stamp", "content", "problem", "embedded", "taken"], pa.string())
)


def read_wanted(context: Context, engine: Engine, draft: Manifest) -> None:
    """Make the table `readings`, with a row for each of `wanted`. `draft` has the encoders' descriptors."""
    engine.put("readings", _SCHEMA)
    if not engine.count("wanted"):
        return
    for _, part in kept_readings(context, draft):
        engine.append(
            "readings", _table_of([reading for reading in part.readings if _holds(context, reading)])
        )
    engine.make(
        "readings", "SELECT DISTINCT ON (path) * FROM readings SEMI JOIN wanted USING (path, size, stamp)"
    )
    engine.make("unread", "SELECT path, size, stamp FROM wanted ANTI JOIN readings USING (path)")
    n_files = engine.count("unread")
    chunking = _chunking(context, draft, n_files)
    n_tasks = max(1, _MAX_FILES_A_BATCH // chunking.block_rows)
    unread = engine.each("FROM unread ORDER BY path")
    for first in range(0, len(chunking), n_tasks):
        batch = islice(unread, n_tasks * chunking.block_rows)
        files = [(os.fsdecode(path), Entry(size, stamp)) for path, size, stamp in batch]
        cluster = context.cluster.counting_from(first, len(chunking))
        engine.append("readings", _table_of(_read(context, cluster, draft, files, chunking.block_rows)))


def read_files(context: Context, draft: Manifest, files: Mapping[str, Entry]) -> None:
    """Read some files ahead of a scan, which will find what was read."""
    _read(
        context,
        context.cluster,
        draft,
        sorted(files.items()),
        _chunking(context, draft, len(files)).block_rows,
    )


def _table_of(readings: list[Reading]) -> pa.Table:
    if not readings:
        return _SCHEMA.empty_table()
    paths, *others = zip(*readings, strict=True)
    return pa.table([list(map(os.fsencode, paths)), *others], schema=_SCHEMA)


def _chunking(context: Context, draft: Manifest, n_files: int) -> Chunking:
    has_encoders = any(descriptor.encoder for descriptor in draft.descriptors)
    max_files = _MAX_DESCRIBED_A_TASK if has_encoders else MAX_FILES_A_TASK
    return Chunking.of(n_files, context.settings.block_size, max_files)


def _read(
    context: Context, cluster: Cluster, draft: Manifest, files: list[tuple[str, Entry]], n_a_task: int
) -> list[Reading]:
    of_encoders = [descriptor for descriptor in draft.descriptors if descriptor.encoder]
    embedding = draft.changed(descriptors=of_encoders, miniatures=miniatures_with(of_encoders))
    chunking = Chunking(len(files), n_a_task)
    shares = [(number, files[chunking.row_range(number)]) for number in range(len(chunking))]
    readings = context.store.open(Readings, f"{_prefix(context, draft)}{uuid.uuid4().hex[:8]}")
    cluster = cluster.for_encoders() if embedding.descriptors else cluster
    task = partial(
        _read_share, context.store, embedding, rules_of(context.settings), readings, cluster.n_decoders
    )
    label = "scan-and-describe" if embedding.descriptors else "scan"
    fresh = cluster.map_files(label, task, shares, context.store.scratch)
    context.journal.record.read += len(files)
    return list(chain.from_iterable(fresh))


def kept_readings(context: Context, draft: Manifest) -> Iterator[tuple[Readings, ReadingsPart]]:
    prefix = _prefix(context, draft)
    names = [name for name in context.store.piece_names() if name.startswith(prefix)]
    return (
        (readings, part)
        for readings in map(partial(context.store.open, Readings), names)
        for part in readings.parts()
    )


def _prefix(context: Context, draft: Manifest) -> str:
    recipes = sorted({descriptor.recipe for descriptor in draft.descriptors if descriptor.encoder})
    rules = context.decoders, rules_of(context.settings).key, context.settings.colour_profiles
    inputs = Readings.version, context.images_folder.url, rules, recipes
    return f"{Readings.kind}-{fingerprint(*inputs)}-"


def _holds(context: Context, reading: Reading) -> bool:
    """Whether another try would end the same."""
    may_pass = reading.problem == ENDS_ITS_WORKER or (reading.problem and context.settings.retry_skipped)
    return bool(reading.stamp) and reading.sha256 is not None and not may_pass


def _read_share(
    store: Store,
    embedding: Manifest,
    rules: Rules,
    readings: Readings,
    n_decoders: int,
    trail: Trail,
    share: tuple[int, list[tuple[str, Entry]]],
) -> list[Reading]:
    number, files = share
    if readings.has_part(number):
        return readings.read_part(number).readings
    root, found = Location(embedding.settings["images"]), {}

    def read(row: int) -> bytes | None:
        """The file's bytes, where its image is new to the store."""
        path, entry = files[row]
        check_size(entry.size)
        data = read_image_file(root / path)
        keywords = Embedded(io.BytesIO(data), path, rules).keywords()
        found[row] = Reading(path, *entry, sha256 := sha256_of(data), "", keywords.to_text(), keywords.taken)
        return None if known is None or _is_among(sha256, known) else data

    paths = [path for path, _ in files]
    known = _described_hashes(store, tuple(embedding.segments)) if embedding.descriptors else None
    if embedding.descriptors:
        by_recipe = extractors(embedding, {}, {})
        described = describe_files(by_recipe, paths, read, trail.at, trail.is_recording, n_decoders)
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
    readings.write_part(
        ReadingsPart(number, in_order, sorted(described.rows), described.runtimes), described.by_name
    )
    return in_order


@lru_cache(maxsize=1)
def _described_hashes(store: Store, segments: tuple[Segment, ...]) -> Array:
    """The first 64 bits of each, in order. Two images that shared those would only cost a second read."""
    pieces = (segment_rows(store, segment) for segment in segments)
    tables = (table for rows in pieces if rows.is_whole() for table in rows.batches())
    return np.sort(
        np.concatenate([np.empty(0, np.uint64), *(digests_of(table["content"])[:, 0] for table in tables)])
    )


def _is_among(sha256: str, prefixes: Array) -> bool:
    prefix = np.uint64(int(sha256[:16], 16))
    return prefix in prefixes[np.searchsorted(prefixes, prefix) :][:1]
