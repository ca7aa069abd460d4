"""Looking after a store: verifying it, rolling it back, and removing what no kept version uses."""

import time
from collections.abc import Callable
from contextlib import suppress
from itertools import product
from pathlib import Path

import numpy as np

from tagprop.errors import DamagedError, InputError
from tagprop.store import history, records
from tagprop.store.artifacts.examples import People
from tagprop.store.artifacts.readings import Readings
from tagprop.store.catalog.catalog import IdRange
from tagprop.store.files.local_files import remove_abandoned
from tagprop.store.files.locations import Location
from tagprop.store.lock import Lock
from tagprop.store.manifest import FACES, Manifest
from tagprop.store.root import Store
from tagprop.store.segments import blank_ids, unchecked_descriptors
from tagprop.store.snapshot import Snapshot, damaged_versions


def verify(store: Store, names: list[str]) -> list[str]:
    """The missing and damaged files of the named artifacts, which are marked for the next run to rebuild."""
    return [f"pieces/{name}/{key}" for name in names for key in store.artifact(name).verify()]


def verify_passed_over(store: Store) -> list[str]:
    """The faults of the newest versions, where readers pass over those for an earlier one."""
    faults = []
    for version in damaged_versions(store):
        if store.can_read(version):
            faults += _verify_thoroughly(Snapshot(store, store.manifest(version)))
        else:
            faults.append(f"versions/{store.version_location(version).name}/manifest.json")
    return faults


def _verify_thoroughly(snapshot: Snapshot) -> list[str]:
    """An artifact without its seal no longer names those that it borrows, which may well be damaged too."""
    store = snapshot.store
    of_parent = set(snapshot.parent.artifacts() if snapshot.parent else ())
    suspects = [name for name in set(store.artifact_names()) - of_parent if store.artifact(name).has_seal()]
    return verify(store, sorted({*snapshot.new_artifacts(), *suspects}))


def drop_unreadable_versions(store: Store) -> list[int]:
    """Remove the versions whose manifests are damaged, provided that another is left. Gives their numbers."""
    versions = store.versions()
    unreadable = [version for version in versions if not store.can_read(version)]
    if unreadable == versions:
        return []
    for version in unreadable:
        store.version_location(version).remove()
    return unreadable


def verify_version(snapshot: Snapshot) -> list[str]:
    """The faults of a version's files. Where those are whole, its images that have no descriptors in them."""
    store, manifest = snapshot.store, snapshot.manifest
    if faults := verify(store, snapshot.artifacts()):
        return faults
    try:
        reader = snapshot.descriptors()
        for ids in snapshot.catalog.id_batches(IdRange()):
            reader.check_present(ids)
    except DamagedError:
        return ["the descriptors of images that have left the collection since"]
    for descriptor, segment in product(unchecked_descriptors(manifest), manifest.segments):
        chunks = range(len(segment.chunking))
        blank = [row_id for chunk in chunks for row_id in blank_ids(store, segment, descriptor, chunk)]
        if n_blank := np.count_nonzero(snapshot.catalog.has(np.array(blank, np.int32))):
            faults.append(
                f"pieces/{segment.artifact_name(descriptor.config_hash)}: {n_blank:,} rows of zeros"
            )
    return faults


def roll_back(store: Store, version: int | None = None) -> Manifest:
    """Publish an earlier version again, under a new number."""
    store.published()
    with Lock(store.location) as lock:
        drop_unreadable_versions(store)
        current = store.published()
        if version is None and not current.parent:
            raise InputError("There is no earlier version to return to.")
        earlier = store.manifest(current.parent if version is None else version)
        if earlier.to_come:
            raise InputError(
                f"There is no earlier version to return to: version {earlier.version} has only the images "
                "that the first run began with."
            )
        store.convert(earlier)
        if verify_version(Snapshot(store, earlier)):
            raise InputError(
                f"Version {earlier.version} has missing or damaged files, so it cannot be published again."
            )
        # An id is never given twice, or a later run would meet the artifacts of the abandoned version.
        latest = store.draft_after(current.version)[0] or current
        store.publish(earlier.changed(next_id=latest.next_id), current.version, lock)
        return earlier


def forget_faces(store: Store) -> bool:
    """Delete the faces' vectors at once, with the versions and the draft that have them. False if none had.

    The latest version is published again without them. A command that was cut off can be given again.
    """
    if not store.is_claimed:
        store.published()  # It says that there is no store.
    with Lock(store.location) as lock:
        drop_unreadable_versions(store)
        current = store.latest()
        draft = store.draft_after(current.version if current else 0)[0]
        with_faces = [version for version in store.versions() if store.manifest(version).item(FACES)]
        if current and current.item(FACES):
            without = current.changed(
                items=[kind for kind in current.items if kind.name != FACES],
                people="",
                settings=current.settings | {"faces": None},
                parent=max(set(store.versions()).difference(with_faces), default=0),
                next_id=(draft or current).next_id,
            )
            store.publish(without, current.version, lock)
        for version in with_faces:
            store.version_location(version).remove()
        if draft and draft.item(FACES):
            store.draft_location.remove()
        holders = [name for name in store.artifact_names() if _holds_faces(store, name)]
        for name in holders:
            store.artifact(name).remove()
        return bool(with_faces or holders)


def _holds_faces(store: Store, name: str) -> bool:
    """Faces lie in arrays that are named for them, also in the working data of runs that did not finish."""
    return name.startswith(f"{People.kind}-") or any(
        FACES in key for key in store.artifact(name).location.names()
    )


def remove_unused(store: Store, keep_versions: int, grace_hours: float, lock: Lock) -> None:
    """The grace period starts when an artifact is first found unused: a reader may still be on its version.

    No reader uses the scans' readings, and a run needs them until it has published every image.
    """
    lock.confirm()
    _remove_unfinished(store, grace_hours)
    versions = store.versions()
    for version in versions[:-keep_versions]:
        store.version_location(version).remove()
    kept = (Snapshot(store, store.manifest(version)) for version in versions[-keep_versions:])
    used = {name for snapshot in kept for name in snapshot.artifacts()}
    unused_file = store.location / "unused.json"
    seen = records.read_or(unused_file, {})
    waiting, is_early = {}, store.published().to_come
    for name in set(store.artifact_names()) - used:
        since = min(seen.get(name, time.time()), time.time())  # An earlier run's clock may have been ahead.
        is_readings = name.startswith(f"{Readings.kind}-")
        if is_readings and is_early:
            continue
        if is_readings or time.time() - since >= grace_hours * 3600:
            lock.confirm()
            store.artifact(name).remove()
        else:
            waiting[name] = since
    if waiting != seen:
        unused_file.write(records.encode(waiting))


def free_space(store: Store, keep_versions: int, needed: set[str], confirm: Callable[[], None]) -> bool:
    """For a full disk: remove at once what the next clean-up would, and old reports. True if there was any.

    The artifacts that are `needed` stay, and so do the descriptors and readings of a run that did not finish.
    `confirm` raises where another writer has the store.
    """
    confirm()
    n_removed = history.trim(store, n_reports=0)
    _remove_unfinished(store, grace_hours=1)
    versions = store.versions()
    if versions:
        # The version to come counts among those kept. One that readers have fallen back on must stay.
        in_use = Snapshot.published(store.location.url).manifest.version
        for version in versions[: 1 - keep_versions]:
            if version < in_use:
                store.version_location(version).remove()
                n_removed += 1
    kept = [store.manifest(version) for version in store.versions() if store.can_read(version)]
    if draft := store.draft_after(kept[-1].version if kept else 0)[0]:
        kept.append(draft)
    used = needed.union(*(Snapshot(store, manifest).artifacts() for manifest in kept))
    for name in set(store.artifact_names()) - used:
        if not name.startswith(f"{Readings.kind}-"):
            confirm()
            store.artifact(name).remove()
            n_removed += 1
    return bool(n_removed)


def _remove_unfinished(store: Store, grace_hours: float) -> None:
    """What killed writers left outside the artifacts. The page may be writing the table of proposals now."""
    if store.location.is_local:
        remove_abandoned(Path(store.location.url))
        for folder in (".", "runs", "reports", "versions", "lock", "checkpoints"):
            for path in Path(store.location.url, folder).glob(".*.partial"):
                with suppress(OSError):
                    if abs(time.time() - path.stat().st_mtime) >= grace_hours * 3600:
                        Location(str(path)).remove()
