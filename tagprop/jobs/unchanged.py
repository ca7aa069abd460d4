"""Finding that nothing has changed, without the seconds that Prefect and Dask take to start.

The stages themselves decide, so this can miss nothing that a run would see. They stop at the first task.
"""

from tagprop.cluster.connection import local_workers
from tagprop.cluster.idle import IdleCluster, WorkNeeded
from tagprop.cluster.observer import Observer
from tagprop.errors import DamagedError
from tagprop.jobs.context import Context
from tagprop.jobs.exports import exports
from tagprop.jobs.full_disk import locked
from tagprop.jobs.journal import Journal
from tagprop.jobs.opening import first_draft, to_build_on, workspace
from tagprop.jobs.pipeline import STAGES, run_stage
from tagprop.jobs.planning.memory import usual_worker_gb
from tagprop.jobs.planning.resolving import resolve
from tagprop.jobs.scan import fingerprints
from tagprop.jobs.scan.listing import has_folders
from tagprop.jobs.scan.stage import scan
from tagprop.settings import Remembered, Settings
from tagprop.store.artifacts.catalog import Catalog
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot, damaged_versions

# Where something has changed the folders are listed twice. Past both of these, that costs more than a start.
MAX_FILES, MAX_LISTING_SECONDS = 50_000, 60


class _Quiet(Observer):
    """A run that has work to do says it all again."""

    def stage(self, name: str) -> None:
        pass

    def note(self, text: str) -> None:
        pass

    def warn(self, text: str) -> None:
        pass


class _JournalOfNoChange(Journal):
    def save(self, goes_on: bool = False) -> None:
        if self.record.outcome == "unchanged":
            super().save(goes_on)


def confirm_unchanged(given: Settings, observer: Observer) -> Manifest | None:
    """The published version if it is up to date, with a run recorded as ever. None if a run is needed."""
    settings, store, published = resolve(given)
    asks_for_more = settings.refit or settings.distances or settings.experiment or settings.performance_report
    if not published or asks_for_more or settings.scheduler or damaged_versions(store):
        return None
    with locked(settings, store, observer) as lock, workspace() as folder:
        previous, journal = to_build_on(store), _JournalOfNoChange(store, _Quiet(), {})
        cluster = IdleCluster(_Quiet(), *local_workers(settings, usual_worker_gb(settings)))
        try:
            if not previous or not _is_worth_a_look(settings, previous):
                return None
            context = Context(settings, store, cluster, journal, lock, previous, folder)
            published = _through_stages(context, previous)
        except (WorkNeeded, DamagedError, OSError):
            return None
        if settings.exports:
            run_stage("exports", exports, context, published)
            journal.save()
    for warning in journal.record.warnings:
        observer.warn(warning)
    return published


def _is_worth_a_look(settings: Settings, previous: Snapshot) -> bool:
    is_alike = Remembered(**previous.manifest.settings).model_dump() == settings.remembered()
    return is_alike and previous.has_whole(Catalog)


def _through_stages(context: Context, previous: Snapshot) -> Manifest:
    """Nothing is written to the log or published: a run does that."""
    draft = first_draft(context)
    first = scan if len(previous.catalog.ids) <= MAX_FILES else _scan_by_fingerprints
    for name, stage in {**STAGES, "scan": first}.items():
        if name == "publish":
            finished = draft.changed(thumbnails=previous.manifest.thumbnails)
            if finished.results() != previous.manifest.results():
                raise WorkNeeded
        draft = run_stage(name, stage, context, draft)
        if draft.inventory and name == "scan":
            found = context.inventory(draft).summary
            if found.moves or any(found.changes.values()):
                raise WorkNeeded
    return draft


def _scan_by_fingerprints(context: Context, draft: Manifest) -> Manifest:
    last = fingerprints.reusable_scan(context, draft, fingerprints.inputs_key(context))
    if not last or last.sources.listing_seconds > MAX_LISTING_SECONDS:
        raise WorkNeeded
    if context.settings.images and not has_folders(context.settings, last.sources.folders):
        raise WorkNeeded
    return fingerprints.reuse_catalog(context, draft, last)
