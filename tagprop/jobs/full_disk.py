"""A run on a full disk frees space at once, as it would never reach the clean-up that follows publishing."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tagprop.cluster.observer import Observer
from tagprop.errors import DiskFullError, RunError
from tagprop.jobs.context import Context, Stage
from tagprop.settings import Settings
from tagprop.store import upkeep
from tagprop.store.files.local_files import has_room
from tagprop.store.lock import BusyError, Lock
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store

_MIN_FREE_BYTES = 2**16  # For the lock, the run's record and the draft.
_FREED = "The store's disk was full, so old reports, the oldest version and unused files were removed."


@contextmanager
def locked(settings: Settings, store: Store, observer: Observer) -> Iterator[Lock]:
    """Hold the store's lock. The lock needs room too, so on a full disk space is freed before it is taken."""
    lock = Lock(store.location)

    def confirm_no_writer() -> None:
        if lock.is_taken():
            raise BusyError(f"Another run is writing to {store.location}.")

    is_full = store.location.is_local and not has_room(Path(store.location.url), _MIN_FREE_BYTES)
    if is_full and upkeep.free_space(store, settings.keep_versions, set(), confirm_no_writer):
        observer.warn(_FREED)
    with lock:
        yield lock


def run_with_room(stage: Stage, context: Context, draft: Manifest) -> Manifest:
    """Run a stage. If the store's disk fills, free some space once, and let the stage resume."""
    store, may_free = context.store, True
    while True:
        try:
            return stage(context, draft)
        except DiskFullError as error:
            if not _is_on_disk_of(store, Path(error.filename)):
                raise
            needed = {
                *context.open(draft).artifacts(),
                *set(store.artifact_names()) - context.artifacts_before,
            }
            if not (
                may_free
                and upkeep.free_space(store, context.settings.keep_versions, needed, context.lock.confirm)
            ):
                raise RunError(_advice(store, context.settings, error)) from None
            context.journal.warn(_FREED)
            may_free = False


def _is_on_disk_of(store: Store, folder: Path) -> bool:
    existing = next(path for path in (folder, *folder.parents) if path.exists())
    return store.location.is_local and existing.stat().st_dev == Path(store.location.url).stat().st_dev


def _advice(store: Store, settings: Settings, error: DiskFullError) -> str:
    disk = shutil.disk_usage(store.location.url)
    fewer = " Or set `keep_versions` to 2." if settings.keep_versions > 2 else ""
    return (
        f"The disk that holds the store {store.location} is full ({error.strerror}), with "
        f"{disk.free / 1e6:,.1f} of {disk.total / 1e6:,.1f} MB free, and the store has nothing more to "
        f"remove. Free some space on that disk, or move the store to a larger one.{fewer} Then run again."
    )
