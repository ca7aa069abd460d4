"""A run in progress: its lock, its draft of the next version, and what one stage leaves for the next."""

import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any

from distributed import Client

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.cluster.connection import check_reach, connect
from tagprop.cluster.mapping import Cluster
from tagprop.cluster.observer import Observer
from tagprop.errors import DamagedError, InputError
from tagprop.settings import Remembered, Settings
from tagprop.store import history
from tagprop.store.catalog import Catalog, File
from tagprop.store.locations import Location
from tagprop.store.lock import Lock, LockedError
from tagprop.store.manifest import Descriptor, Manifest
from tagprop.store.root import Store, now
from tagprop.store.snapshot import Snapshot

_DESCRIBING = ("images", "inria", "descriptors", "vectors", "functions", "working_size")


class Run:
    def __init__(
        self, settings: Settings, store: Store, published: Manifest | None, lock: Lock, cluster: Cluster
    ) -> None:
        self.settings, self.store, self.lock, self.cluster = settings, store, lock, cluster
        self.previous = Snapshot(store, published) if published else None
        run_id = f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}-{uuid.uuid4().hex[:4]}"
        self.record = history.RunRecord(
            id=run_id, started=now(), links={"Dask dashboard": cluster.client.dashboard_link}
        )
        self.has_begun_work = False
        self.files: list[File] = []
        self.verdicts: dict[str, Verdicts] = {}
        self.moves: list[dict[str, Any]] = []
        self.decision_count = 0
        self.hierarchies: dict[str, list[str]] = {}
        self.vector_descriptors: list[Descriptor] = []
        self.vector_rows: dict[str, dict[str, int]] = {}
        self._start_draft()

    def start_again(self) -> None:
        published = self.store.latest()
        self.previous = Snapshot(self.store, published) if published else None
        self.record.seconds, self.record.version = {}, 0
        self._start_draft()

    def _start_draft(self) -> None:
        version = self.previous.manifest.version if self.previous else 0
        base, settings = self.previous.manifest if self.previous else Manifest(), self.settings.remembered()
        unfinished, was_refit = self.store.draft_after(version)
        # A run that was refused or cancelled must not pass its own choices on to a different one.
        if (
            unfinished
            and was_refit <= self.settings.refit
            and all(unfinished.settings[name] == settings[name] for name in _DESCRIBING)
        ):
            base = unfinished
        carried = base.model_dump(include={"fit", "descriptors", "segments", "index"})
        if self.settings.refit and base is not unfinished:
            del carried["index"]
        self.draft = Manifest(
            parent=version, settings=settings, next_id=(unfinished or base).next_id, **carried
        )

    def save_draft(self) -> None:
        self.store.save_draft(self.draft, self.settings.refit)

    @property
    def snapshot(self) -> Snapshot:
        return Snapshot(self.store, self.draft)

    def previous_catalog(self) -> Catalog | None:
        return self.previous.catalog if self.previous and self.previous.is_whole("catalog") else None

    def baseline(self, *kinds: str) -> Snapshot | None:
        """The latest version that a guard can compare with: the published one unless it is damaged."""
        for version in reversed(self.store.versions()):
            snapshot = Snapshot(self.store, self.store.manifest(version))
            if snapshot.is_whole(*(kind for kind in kinds if getattr(snapshot.manifest, kind))):
                return snapshot
        if self.previous:
            self.warn("Every kept version is damaged, so this run cannot be checked against the last.")
        return None

    def note(self, text: str) -> None:
        self.cluster.observer.note(text)

    def warn(self, text: str) -> None:
        if text not in self.record.warnings:
            self.record.warnings.append(text)
            self.cluster.observer.warn(text)

    def begin_work(self) -> None:
        """From here on the input has passed its checks, and what is written is worth keeping."""
        self.lock.confirm()
        self.has_begun_work = True
        history.close_abandoned(self.store, self.record.id)
        history.save(self.store, self.record)
        self.save_draft()


def resolve(settings: Settings) -> tuple[Settings, Store, Manifest | None]:
    """The settings in full, the store, and its published version."""
    store = Store(Location(settings.require_store()))
    store.check_ownership()
    published = store.latest()
    return settings.over(published.settings if published else {}), store, published


@contextmanager
def open_run(given: Settings, observer: Observer, client: Client | None = None) -> Iterator[Run]:
    store = resolve(given)[1]
    with store.claimed(), Lock(store.location) as lock:
        settings, _, published = resolve(given)
        for name in Remembered.model_fields if published else ():
            before, after = getattr(Remembered(**published.settings), name), getattr(settings, name)  # type: ignore[union-attr]
            if before != after:
                observer.note(f"Setting `{name}` changes from {before} to {after}.")
        with connect(settings, observer, client) as cluster:
            check_reach(cluster, "the store", lock.lease_location)
            run = Run(settings, store, published, lock, cluster)
            pieces_before = set(store.piece_names())
            try:
                yield run
            except BaseException as error:
                with suppress(OSError, LockedError, DamagedError):  # Must not hide the first failure.
                    _after_failure(run, error, pieces_before)
                raise


def _after_failure(run: Run, error: BaseException, pieces_before: set[str]) -> None:
    run.lock.confirm()
    if isinstance(error, InputError) and not run.has_begun_work:
        for name in set(run.store.piece_names()) - pieces_before:
            run.store.piece(name).remove()
        return
    run.record.outcome = "failed" if isinstance(error, Exception) else "cancelled"
    run.record.message = str(error) if isinstance(error, Exception) else ""
    history.save(run.store, run.record)
