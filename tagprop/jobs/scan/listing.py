"""Listing the collection on the workers, into the table `listed`."""

import math
import os
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import ROWS_PER_BATCH, Engine
from tagprop.catalog.file_tables import with_shown
from tagprop.cluster.mapping import Cluster
from tagprop.errors import InputError
from tagprop.settings import Settings
from tagprop.sources.example_counter import ExampleCounter
from tagprop.sources.folders.listing import Listing, listing_of, no_images, note_on_other_kinds
from tagprop.sources.folders.sidecar_names import photo_group_key
from tagprop.sources.folders.walking import Entry, FoundFiles, Walk, WalkResult, WalkTask
from tagprop.sources.inputs import folders_of, vector_paths
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.store.files.locations import Location, some_of

IMAGE, SIDECAR, COMPANION, LEFT_OUT, FAILURE = "image", "sidecar", "companion", "left out", "failure"
LISTED_IMAGES = f"(FROM listed WHERE kind = '{IMAGE}')"
FILES_PER_BATCH = 4000
_TASKS_PER_THREAD = 2
_VECTOR_PATHS = pa.schema({"written": pa.string(), "row": pa.int64()})
_SCHEMA = pa.schema(
    {
        "path": pa.binary(),
        "kind": pa.string(),
        "size": pa.int64(),
        "stamp": pa.string(),
        "note": pa.binary(),  # The photo that a companion or a sidecar belongs to, or a failure's reason.
        "batch": pa.int64(),  # One task reads a batch's tags. A photo's files are all in one batch.
    }
)


class TooManyFiles(Exception):
    """The collection has more files than the caller wants to list."""


@dataclass
class ListingSummary:
    failures: dict[str, str] = field(default_factory=dict)  # The reason, by the path that was unreadable.
    folders: list[int] = field(default_factory=list)  # A fingerprint of each folder, sorted.
    # Notes are no warnings: most collections have videos, and a quiet run would report them each night.
    notes: list[str] = field(default_factory=list)
    passed_over: ExampleCounter = field(default_factory=ExampleCounter)


class _ListedFolders(NamedTuple):
    """The result of one task."""

    table: pa.Table
    fingerprints: list[int]
    other_kinds: Counter[str]
    ignored: set[str]
    passed_over: ExampleCounter


def list_files(
    settings: Settings, cluster: Cluster, engine: Engine, max_files: float = math.inf
) -> ListingSummary:
    """Make the table `listed`. Raises `TooManyFiles` soon after finding more than `max_files`."""
    engine.put("listed", _SCHEMA.append(pa.field("shown", pa.string())))
    if not settings.images:
        _list_vectors(engine, vector_paths(settings), max_files)
        return ListingSummary()
    try:
        summary = _list_folders(settings, cluster, engine, max_files)
    except (InputError, OSError):
        if Location(settings.images).exists():  # The workers may lack the driver's credentials.
            cluster.check_reach("the images", Location(settings.images))
        raise
    failures = engine.rows("SELECT path, note FROM listed WHERE kind = ? ORDER BY path", FAILURE)
    summary.failures = {os.fsdecode(path): os.fsdecode(reason) for path, reason in failures}
    return summary


def listing_in(table: pa.Table) -> Listing:
    """Turn some rows of `listed` back into a `Listing`."""
    listing = Listing()
    columns = table.select(["path", "kind", "size", "stamp", "note"]).to_pydict().values()
    for name, kind, size, stamp, note in zip(*columns, strict=True):
        path = os.fsdecode(name)
        if kind == IMAGE:
            listing.images[path] = Entry(size, stamp)
        elif kind == SIDECAR:
            listing.sidecars[path] = Entry(size, stamp)
            if note:
                listing.owners[path] = os.fsdecode(note)
        elif kind == COMPANION:
            listing.companions[path] = os.fsdecode(note)
            listing.raw_files[path] = Entry(size, stamp)
        elif kind == FAILURE:
            listing.failures[path] = os.fsdecode(note)
        elif kind == LEFT_OUT:
            listing.left_out.append(path)
    return listing


def _list_folders(settings: Settings, cluster: Cluster, engine: Engine, max_files: float) -> ListingSummary:
    root, store = folders_of(settings)

    def on_workers(step: Callable[[WalkTask], WalkResult], tasks: list[WalkTask]) -> list[WalkResult]:
        if root.is_local:  # A worker that lacks the mount would report every folder as failed.
            cluster.check_reach("the images", root)
        return cluster.map("scan-folders", step, tasks)

    walk = Walk(root, store, settings.exclude, partial(_summarise, root, settings.include, settings.exclude))
    summary, other_kinds, ignored = ListingSummary(), Counter[str](), set[str]()
    n_files = 0
    for task_number, found in enumerate(walk.run(on_workers, _TASKS_PER_THREAD * cluster.threads)):
        n_files += len(found.table) + found.other_kinds.total()
        if n_files > max_files:
            raise TooManyFiles
        batches = pa.array(found.table["batch"].to_numpy() + (task_number << 32))  # Unique among the tasks.
        engine.append("listed", with_shown(found.table.drop_columns("batch").append_column("batch", batches)))
        summary.folders += found.fingerprints
        summary.passed_over.add(found.passed_over)
        other_kinds.update(found.other_kinds)
        ignored |= found.ignored
    if not engine.count(LISTED_IMAGES):
        raise no_images(root, settings.include, settings.exclude, other_kinds)
    if other_kinds:
        summary.notes.append(note_on_other_kinds(other_kinds))
    if ignored:
        summary.notes.append(f"Waste baskets and caches that were left out: {some_of(sorted(ignored))}.")
    summary.folders.sort()
    return summary


def _summarise(
    root: Location, include: Sequence[str], exclude: Sequence[str], found: FoundFiles
) -> _ListedFolders:
    listing = listing_of(root, found, include, exclude)
    return _ListedFolders(
        _table_of(listing), found.fingerprints(), listing.other_kinds, found.ignored, listing.passed_over
    )


def _table_of(listing: Listing) -> pa.Table:
    rows = [
        *((path, IMAGE, *entry, "") for path, entry in listing.images.items()),
        *((path, SIDECAR, *entry, listing.owners.get(path, "")) for path, entry in listing.sidecars.items()),
        *((path, COMPANION, *listing.raw_files[path], jpeg) for path, jpeg in listing.companions.items()),
        *((path, LEFT_OUT, 0, "", "") for path in listing.left_out),
        *((path, FAILURE, 0, "", reason) for path, reason in listing.failures.items()),
    ]
    if not rows:
        return _SCHEMA.empty_table()
    paths, kinds, sizes, stamps, notes = zip(*rows, strict=True)
    n_batches = math.ceil(len(rows) / FILES_PER_BATCH)
    batches = [0] * len(rows)
    if n_batches > 1:
        batches = [zlib.crc32(os.fsencode(photo_group_key(path))) % n_batches for path in paths]
    columns = [list(map(os.fsencode, paths)), kinds, sizes, stamps, list(map(os.fsencode, notes)), batches]
    return pa.table(columns, schema=_SCHEMA)


def load_vector_paths(engine: Engine, name: str, paths: Iterable[str], max_files: float = math.inf) -> None:
    """Make a table of the path that a file of vectors gives for each row."""
    engine.put(name, _VECTOR_PATHS)
    for number, batch in enumerate(in_batches(paths, ROWS_PER_BATCH)):
        rows = number * ROWS_PER_BATCH + np.arange(len(batch))
        engine.append(name, pa.table([batch, rows], schema=_VECTOR_PATHS))
        if rows[-1] >= max_files:
            raise TooManyFiles


def _list_vectors(engine: Engine, paths: Iterable[str], max_files: float) -> None:
    load_vector_paths(engine, "listed_vectors", paths, max_files)
    engine.run(f"""
        INSERT INTO listed
        SELECT encode(written), '{IMAGE}', 0, '', '', row_number() OVER () // {FILES_PER_BATCH}, written
        FROM (SELECT DISTINCT written FROM listed_vectors)
    """)
