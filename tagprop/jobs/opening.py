"""Opening a run: its settings, its lock, its cluster and its first draft, and clearing up if it fails."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import dask
from distributed import Client
from distributed.diskutils import WorkSpace
from threadpoolctl import threadpool_limits

from tagprop.cluster.connection import connect, local_workers
from tagprop.cluster.mapping import Cluster
from tagprop.cluster.observer import Observer
from tagprop.cluster.small_night import SmallNightCluster
from tagprop.errors import DamagedError, InputError
from tagprop.features.encoders.devices import visible_gpus
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Context, Executor, Workspace
from tagprop.jobs.full_disk import locked
from tagprop.jobs.journal import Journal
from tagprop.jobs.planning.memory import usual_worker_gb
from tagprop.jobs.planning.resolving import default_descriptors, resolve
from tagprop.settings import Remembered, Settings
from tagprop.store import history, upkeep
from tagprop.store.artifact import raised_versions
from tagprop.store.artifacts.descriptors import Codebooks
from tagprop.store.artifacts.neighbours import Centroids
from tagprop.store.lock import Lock, LockedError
from tagprop.store.manifest import Manifest, ToCome
from tagprop.store.root import Store, now
from tagprop.store.snapshot import Snapshot


@contextmanager
def open_run(
    given: Settings, observer: Observer, client: Client | Cluster | None = None
) -> Iterator[Context]:
    """Lock the store, and give the stages' context. Without `client`, the settings choose the cluster."""
    settings, store, _ = resolve(given)
    with store.claimed(), locked(settings, store, observer) as lock, _workspace() as workspace:
        unreadable = upkeep.drop_unreadable_versions(store)
        settings, _, published = resolve(given)
        if published:
            _tell_of_changes(observer, Remembered(**published.settings), settings)
        journal = Journal(store, observer)
        if published:  # A first run that is refused leaves nothing behind, and so has no record yet.
            history.close_abandoned(store, journal.record.id)
            history.save(store, journal.record)
        for version in unreadable:
            journal.warn(f"Version {version} is dropped, as its manifest was damaged.")
        if faults := upkeep.verify_passed_over(store):
            journal.warn(f"The store has missing or damaged files, which are being rebuilt: {len(faults)}.")
        latest = store.latest() or Manifest()
        for manifest in filter(None, [latest, store.draft_after(latest.version)[0]]):
            store.convert(manifest)
        with _executor(settings, journal, lock, client) as executor:
            if choice := default_descriptors(given, executor.cluster)[1]:
                journal.note(choice)
                settings = resolve(given, executor.cluster)[0]
            previous, artifacts = to_build_on(store), frozenset(store.artifact_names())
            context = Context(
                settings, store, executor, journal, lock, previous, workspace, artifacts_before=artifacts
            )
            try:
                yield context
            except BaseException as error:
                with suppress(OSError, LockedError, DamagedError):  # Must not hide the first failure.
                    _after_failure(context, error)
                raise


def may_be_small(given: Settings) -> bool:
    """Whether a run only brings a finished store up to date, with the same settings and on this machine."""
    settings, _, published = resolve(given)
    asks_for_more = settings.refit or settings.distances or settings.experiment or settings.performance_report
    if not published or published.to_come or asks_for_more or settings.scheduler:
        return False
    return Remembered(**published.settings).model_dump() == settings.remembered()


@contextmanager
def _executor(
    settings: Settings, journal: Journal, lock: Lock, client: Client | Cluster | None
) -> Iterator[Executor]:
    observer, worker_gb, stack = journal.observer, usual_worker_gb(settings), ExitStack()

    def start_dask(client: Client | None = None) -> Cluster:
        stack.close()  # A small night's child process must free its memory first.
        gpus = partial(_gpus_for, settings)
        cluster = stack.enter_context(connect(settings, observer, worker_gb, client, gpus))
        cluster.check_reach("the store", lock.lease_location, also_later=False)
        cluster.check_reach("the store", journal.store.marker)
        journal.record.links["Dask dashboard"] = cluster.client.dashboard_link
        return cluster

    # On busy cores, the threads of BLAS spin while they wait for each other, and a second becomes a minute.
    with threadpool_limits(1), stack:
        if isinstance(client, Cluster):
            yield Executor(client.reporting_to(observer), start_dask)
        elif client is None and may_be_small(settings):
            small = SmallNightCluster(observer, *local_workers(settings, worker_gb))
            yield Executor(stack.enter_context(closing(small)), start_dask)
        else:
            yield Executor(start_dask(client), start_dask)


@contextmanager
def _workspace() -> Iterator[Workspace]:
    """Its folder is beside those of Dask's workers, and Dask removes it later if this process is killed."""
    base = Path(dask.config.get("temporary-directory", None) or tempfile.gettempdir(), "dask-scratch-space")
    folder = WorkSpace(str(base)).new_work_dir(prefix="tagprop-")
    workspace = Workspace(Path(folder.dir_path))
    try:
        yield workspace
    finally:
        workspace.drop_engine()
        folder.release()


def to_build_on(store: Store) -> Snapshot | None:
    """The published version, unless it is an early one."""
    published = store.latest()
    return Snapshot(store, published) if published and not published.to_come else None


def first_draft(context: Context) -> Manifest:
    """A manifest with what a run keeps of the published version, or of an unfinished run after it."""
    settings = context.settings
    base = context.previous.manifest if context.previous else context.store.latest() or Manifest()
    parent = base.version
    unfinished, was_refit = context.store.draft_after(parent)
    next_id = (unfinished or base).next_id
    # A run that was refused or cancelled must not pass its own choices on to a different one.
    if (
        unfinished
        and was_refit <= settings.refit
        and unfinished.settings["images"] == settings.images
        and settings.describes_as(unfinished.settings)
    ):
        base = unfinished
    # Only the choice of encoders is kept from an early version, so that the final one does not depend on it.
    # The same holds after a change of `colour_profiles`, as the old and new descriptors must not be mixed.
    has_other_colours = (
        base.settings.get("colour_profiles", settings.colour_profiles) != settings.colour_profiles
    )
    if base.to_come or has_other_colours:
        embeddings = [descriptor for descriptor in base.descriptors if descriptor.encoder]
        base = Manifest(descriptors=embeddings, items=base.items, provenance=base.provenance)
    portion = context.portion
    keeps_index = base.is_current(Centroids) and (base is unfinished or not settings.refit)
    return Manifest(
        parent=parent,
        settings=settings.remembered(),
        algorithms=raised_versions(),
        fit=base.fit if base.is_current(Codebooks) else base.fit.changed(codebooks=""),
        descriptors=base.descriptors,
        miniatures=base.miniatures,
        items=base.items,
        segments=base.segments,
        next_id=next_id,
        blank_ids=base.blank_ids,
        reading_version=base.reading_version,
        provenance=base.provenance,
        to_come=ToCome(images=portion.n_left, expected=now(portion.seconds_left)) if portion else None,
        search_index=base.search_index if keeps_index else None,
    )


def _gpus_for(settings: Settings) -> list[str]:
    """This machine's GPUs, if a chosen encoder can use them."""
    encoders = set(chosen_models(settings).values())
    gpus = visible_gpus() if encoders else []
    for encoder in encoders if gpus else ():
        encoder.check_installed()
    return gpus if gpus and any(encoder.can_use_gpus() for encoder in encoders) else []


def _tell_of_changes(observer: Observer, before: Remembered, after: Remembered) -> None:
    for name, old in before:
        if old != (new := getattr(after, name)):
            observer.note(f"Setting `{name}` changes from {old} to {new}.")


def _after_failure(context: Context, error: BaseException) -> None:
    store, journal = context.store, context.journal
    context.lock.confirm()
    with suppress(OSError):  # Tasks that were cancelled may still be writing there.
        store.scratch.remove()
    if isinstance(error, InputError) and not journal.is_saved:  # Refused before it began work.
        for name in set(store.artifact_names()) - context.artifacts_before:
            store.artifact(name).remove()
        return
    journal.record.end_with(error)
    journal.save()
