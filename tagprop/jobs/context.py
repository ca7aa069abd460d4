"""What every stage is given beside the manifest."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from tagprop.catalog.engine import Engine
from tagprop.catalog.inventory import Inventory, LastScan
from tagprop.cluster.mapping import Cluster
from tagprop.jobs.journal import Journal
from tagprop.settings import Settings
from tagprop.sources.decoding import contents
from tagprop.store import history
from tagprop.store.artifact import Artifact
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.files.locations import Location
from tagprop.store.lock import Lock
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot


@dataclass(frozen=True)
class Portion:
    """An early version of a long first run is made from the files that were read so far."""

    n_left: int  # The other files, which are still to be read.
    seconds_left: float


@dataclass
class Executor:
    """The cluster that runs the tasks now. A night that turns out not to be small replaces it with Dask."""

    cluster: Cluster
    start_dask: Callable[[], Cluster]


class Workspace:
    """What stays on the driver from the scan to the later stages, as it is too large for the manifest."""

    inventory: Inventory  # The scan sets it.

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.last_scan: LastScan | None = None  # It is saved once the run has published.

    @cached_property
    def engine(self) -> Engine:
        """Has the scan's tables. A later stage works in its `scratch`, so that it can be tried again."""
        return Engine(self._folder)

    def drop_engine(self) -> None:
        if engine := vars(self).pop("engine", None):
            engine.close()


@dataclass(frozen=True)
class Context:
    settings: Settings
    store: Store
    executor: Executor
    journal: Journal
    lock: Lock
    previous: Snapshot | None  # The published version, unless it is an early one.
    workspace: Workspace
    portion: Portion | None = None
    artifacts_before: frozenset[str] = frozenset()  # The artifacts that the store had when the run began.

    @property
    def cluster(self) -> Cluster:
        return self.executor.cluster

    @property
    def images_folder(self) -> Location:
        return Location(self.settings.images or "")

    @property
    def worker_bytes(self) -> int:
        """The budget of the smallest worker."""
        return int(min(self.cluster.worker_budget(self.settings.memory)[0], 2**62))

    @cached_property
    def decoders(self) -> str:
        """The image decoders that the workers have, since the workers read the images."""
        of_workers = self.cluster.on_every_worker(contents.decoders).values() if self.settings.images else ()
        return " | ".join(sorted(set(of_workers))) or contents.decoders()

    def open(self, draft: Manifest) -> Snapshot:
        return Snapshot(self.store, draft)

    def previous_catalog(self) -> Catalog | None:
        return self.previous.catalog if self.previous and self.previous.has_whole(Catalog) else None

    def last_seen(self) -> Snapshot | None:
        """The version that the owner has been deciding on, early or not, if its catalog is whole."""
        latest = self.previous or ((manifest := self.store.latest()) and self.open(manifest))
        return latest if latest and latest.has_whole(Catalog) else None

    def baseline(self, *kinds: type[Artifact[Any]], may_be_early: bool = False) -> Snapshot | None:
        """The latest version that a guard can compare with: the published one unless it is damaged."""
        for version in reversed(self.store.versions()):
            snapshot = Snapshot(self.store, self.store.manifest(version))
            counts = may_be_early or not snapshot.manifest.to_come
            if counts and snapshot.has_whole(*filter(snapshot.__contains__, kinds)):
                return snapshot
        if self.previous:
            self.journal.warn(
                "Every kept version is damaged, so this run cannot be checked against the last."
            )
        return None

    def begin_work(self, draft: Manifest) -> None:
        """Record the run, as what it writes from here on is worth keeping even if it is refused."""
        self.lock.confirm()
        history.close_abandoned(self.store, self.journal.record.id)
        self.journal.save()
        self.save_draft(draft)

    def save_draft(self, draft: Manifest) -> None:
        self.store.save_draft(draft, self.settings.refit)


Stage = Callable[[Context, Manifest], Manifest]
# Does a step of a stage, given the stage's name. The flows make each call a Prefect task.
Caller = Callable[[str, Callable[[], Any]], Any]
