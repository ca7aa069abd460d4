"""Looking after a store: verifying it, rolling it back, and removing what no kept version uses."""

import time
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

from tagprop.errors import DamagedError, InputError
from tagprop.store import records
from tagprop.store.artifacts.readings import Readings
from tagprop.store.locations import Location
from tagprop.store.lock import Lock
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store
from tagprop.store.segments import blank_ids, unchecked_descriptors
from tagprop.store.snapshot import Snapshot


def verify(store: Store, names: list[str]) -> list[str]:
    """The missing and damaged files of the named pieces, which are marked for the next run to rebuild."""
    return [f"pieces/{name}/{key}" for name in names for key in store.piece(name).verify()]


def verify_version(snapshot: Snapshot) -> list[str]:
    """The faults of a version's files. Where those are whole, its images that have no descriptors in them."""
    store, manifest = snapshot.store, snapshot.manifest
    if faults := verify(store, snapshot.pieces()):
        return faults
    try:
        snapshot.descriptors().check_present(snapshot.catalog.ids)
    except DamagedError:
        return ["the descriptors of images that have left the collection since"]
    for descriptor, segment in product(unchecked_descriptors(manifest), manifest.segments):
        chunks = range(len(segment.chunking))
        blank = [row_id for chunk in chunks for row_id in blank_ids(store, segment, descriptor, chunk)]
        if n_blank := len(np.intersect1d(blank, snapshot.catalog.ids)):
            faults.append(f"pieces/{segment.piece_for(descriptor.recipe)}: {n_blank:,} rows of zeros")
    return faults


def roll_back(store: Store, version: int | None = None) -> Manifest:
    """Publish an earlier version again, under a new number."""
    store.published()
    with Lock(store.location) as lock:
        current = store.published()
        if version is None and not current.parent:
            raise InputError("There is no earlier version to return to.")
        earlier = store.manifest(current.parent if version is None else version)
        if earlier.to_come:
            raise InputError(
                f"There is no earlier version to return to: version {earlier.version} has only the images "
                "that the first run began with."
            )
        if verify_version(Snapshot(store, earlier)):
            raise InputError(
                f"Version {earlier.version} has missing or damaged files, so it cannot be published again."
            )
        # An id is never given twice, or a later run would meet the pieces of the abandoned version.
        latest = store.draft_after(current.version)[0] or current
        store.publish(earlier.changed(next_id=latest.next_id), current.version, lock)
        return earlier


def remove_unused(store: Store, keep_versions: int, grace_hours: float, lock: Lock) -> None:
    """The grace period starts when a piece is first found unused: a reader may still be on its version.

    No reader uses the scans' readings, and a run needs them until it has published every image.
    """
    lock.confirm()
    _remove_unfinished(store, grace_hours)
    versions = store.versions()
    for version in versions[:-keep_versions]:
        store.version_location(version).remove()
    kept = (Snapshot(store, store.manifest(version)) for version in versions[-keep_versions:])
    used = {name for snapshot in kept for name in snapshot.pieces()}
    ledger = store.location / "unused.json"
    try:
        seen = records.read(ledger)
    except DamagedError:
        seen = {}
    waiting, is_early = {}, store.published().to_come
    for name in set(store.piece_names()) - used:
        since, is_readings = seen.get(name, time.time()), name.startswith(f"{Readings.kind}-")
        if is_readings and is_early:
            continue
        if is_readings or time.time() - since >= grace_hours * 3600:
            lock.confirm()
            store.piece(name).remove()
        else:
            waiting[name] = since
    if waiting != seen:
        ledger.write(records.encode(waiting))


def _remove_unfinished(store: Store, grace_hours: float) -> None:
    """What killed writers left outside the pieces. The page may be writing the table of proposals now."""
    if store.location.is_local:
        for folder in (".", "runs", "reports", "versions", "lock"):
            for path in Path(store.location.url, folder).glob(".*.partial"):
                with suppress(OSError):
                    if time.time() - path.stat().st_mtime >= grace_hours * 3600:
                        Location(str(path)).remove()
