"""Listing the collection on the workers, into the table `listed`."""

import os
import time
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import with_shown
from tagprop.errors import InputError
from tagprop.jobs.context import Context
from tagprop.sources.folders.listing import Listing, listing_of, no_images, note_on_other_kinds
from tagprop.sources.folders.sidecar_names import photo_group_key
from tagprop.sources.folders.walking import Entry, FoundFiles, Walk, WalkResult, WalkTask
from tagprop.sources.survey import folders_of, vector_paths
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.store.locations import Location, some_of

IMAGE, SIDECAR, COMPANION, LEFT_OUT, FAILURE = "image", "sidecar", "companion", "left out", "failure"
FILES_A_SHARE = 4000
_LEGS_A_THREAD, _PATHS_A_PASS = 2, 65_536
# `note` is the photo of a companion or of a sidecar that names one, or the reason for a failure.
# A `share` has all that belongs to its photos.
_SCHEMA = pa.schema(
    {
        "path": pa.binary(),
        "kind": pa.string(),
        "size": pa.int64(),
        "stamp": pa.string(),
        "note": pa.binary(),
        "share": pa.int64(),
    }
)
COLUMNS = ", ".join(_SCHEMA.names)


class Listed(NamedTuple):
    failures: dict[str, str]  # What could not be looked at, and why.
    folders: list[int]  # Their fingerprints, in order.
    seconds: float  # As one thread would take.


class _Digest(NamedTuple):
    """What a worker sends of the folders that it has listed."""

    table: pa.Table
    fingerprints: list[int]
    other_kinds: Counter[str]
    ignored: set[str]


def list_files(context: Context, engine: Engine) -> Listed:
    settings = context.settings
    engine.put("listed", _SCHEMA.append(pa.field("shown", pa.string())))
    if not settings.images:
        _list_vectors(engine, vector_paths(settings))
        return Listed({}, [], 0)
    started = time.perf_counter()
    try:
        folders = _list_folders(context, engine)
    except (InputError, OSError):
        if context.images_folder.exists():  # The workers may lack the driver's credentials.
            context.cluster.check_reach("the images", context.images_folder)
        raise
    seconds = (time.perf_counter() - started) * context.cluster.threads
    failures = engine.rows("SELECT path, note FROM listed WHERE kind = ? ORDER BY path", FAILURE)
    return Listed({os.fsdecode(path): os.fsdecode(reason) for path, reason in failures}, folders, seconds)


def _list_folders(context: Context, engine: Engine) -> list[int]:
    settings, folders = context.settings, []
    root, store = folders_of(settings)
    walk = Walk(root, store, settings.exclude, partial(_digest, root, settings.include, settings.exclude))
    findings = walk.run(partial(_on_workers, context), _n_tasks(context))
    other_kinds, ignored = Counter[str](), set[str]()
    for number, digest in enumerate(findings):
        shares = pa.array(digest.table["share"].to_numpy() + (number << 32))
        engine.append("listed", with_shown(digest.table.drop_columns("share").append_column("share", shares)))
        folders += digest.fingerprints
        other_kinds.update(digest.other_kinds)
        ignored |= digest.ignored
    if not engine.count(f"listed WHERE kind = '{IMAGE}'"):
        raise no_images(walk.root, settings.include, settings.exclude, other_kinds)
    # These are no warnings, as most collections have videos, and a quiet run would tell of them each night.
    if other_kinds:
        context.journal.note(note_on_other_kinds(other_kinds))
    if ignored:
        context.journal.note(f"Waste baskets and caches that were left out: {some_of(sorted(ignored))}.")
    return sorted(folders)


def listing_in(table: pa.Table) -> Listing:
    listing = Listing()
    for name, kind, size, stamp, note in zip(
        *table.select(_SCHEMA.names[:5]).to_pydict().values(), strict=True
    ):
        path = os.fsdecode(name)
        if kind == IMAGE:
            listing.images[path] = Entry(size, stamp)
        elif kind == SIDECAR:
            listing.sidecars[path] = Entry(size, stamp)
            if note:
                listing.owners[path] = os.fsdecode(note)
        elif kind == COMPANION:
            listing.companions[path], listing.raw_files[path] = os.fsdecode(note), Entry(size, stamp)
        elif kind == FAILURE:
            listing.failures[path] = os.fsdecode(note)
        elif kind == LEFT_OUT:
            listing.left_out.append(path)
    return listing


def _n_tasks(context: Context) -> int:
    return _LEGS_A_THREAD * context.cluster.threads


def _on_workers(
    context: Context, step: Callable[[WalkTask], WalkResult], tasks: list[WalkTask]
) -> list[WalkResult]:
    if context.images_folder.is_local:  # A worker would take a share that it lacks for failed folders.
        context.cluster.check_reach("the images", context.images_folder)
    return context.cluster.map("scan-folders", step, tasks)


def _digest(root: Location, include: Sequence[str], exclude: Sequence[str], found: FoundFiles) -> _Digest:
    listing = listing_of(root, found, include, exclude)
    return _Digest(_table_of(listing), found.fingerprints(), listing.other_kinds, found.ignored)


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
    (paths, kinds, sizes, stamps, notes), n_shares = zip(*rows, strict=True), -(-len(rows) // FILES_A_SHARE)
    shares = (
        [zlib.crc32(os.fsencode(photo_group_key(path))) % n_shares for path in paths]
        if n_shares > 1
        else [0] * len(rows)
    )
    columns = list(map(os.fsencode, paths)), kinds, sizes, stamps, list(map(os.fsencode, notes)), shares
    return pa.table(list(columns), schema=_SCHEMA)


def _list_vectors(engine: Engine, paths: Iterable[str]) -> None:
    batches = in_batches(paths, _PATHS_A_PASS)
    engine.put("named", pa.schema({"shown": pa.string()}), (pa.table({"shown": batch}) for batch in batches))
    engine.run(f"""
        INSERT INTO listed
        SELECT encode(shown), '{IMAGE}', 0, '', '', row_number() OVER () // {FILES_A_SHARE}, shown
        FROM (SELECT DISTINCT shown FROM named)
    """)
    engine.drop("named")
