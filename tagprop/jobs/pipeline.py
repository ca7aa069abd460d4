"""The stages in order, for use with Prefect or without."""

import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

from distributed import Client, span

from tagprop.cluster.mapping import Cluster
from tagprop.cluster.observer import Observer
from tagprop.cluster.small_night import NeedsDask
from tagprop.errors import DamagedError
from tagprop.features.choice import check_choice, vector_files
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Caller, Context, Stage
from tagprop.jobs.describe.codebooks import codebooks
from tagprop.jobs.describe.stage import describe
from tagprop.jobs.early import portions
from tagprop.jobs.evaluate.stage import evaluate
from tagprop.jobs.experiments.experiment import experiment
from tagprop.jobs.experiments.matrices import distances
from tagprop.jobs.exports import check_exports, exports
from tagprop.jobs.full_disk import run_with_room
from tagprop.jobs.journal import EarlyJournal
from tagprop.jobs.neighbours.stage import neighbours
from tagprop.jobs.opening import first_draft, open_run, to_build_on
from tagprop.jobs.planning.resolving import resolve
from tagprop.jobs.predict.stage import predict
from tagprop.jobs.publish.stage import publish
from tagprop.jobs.scan.listing import TooManyFiles
from tagprop.jobs.scan.preview import open_preview
from tagprop.jobs.scan.stage import scan
from tagprop.jobs.train import train
from tagprop.jobs.watch import watched
from tagprop.query.status.summary import still_to_come
from tagprop.query.stored import StoredCollection
from tagprop.settings import Remembered, Settings
from tagprop.store import cache, upkeep
from tagprop.store.manifest import Manifest

_MAX_FILES_CHECKED_EARLY = 100_000  # More would take longer to list than the cluster takes to start.

STAGES: Mapping[str, Stage] = {
    stage.__name__: stage
    for stage in (scan, codebooks, describe, neighbours, train, predict, evaluate, publish)
}


def check_early(given: Settings) -> None:
    """Find the usual mistakes before anything slow starts. Only a first run pays for a second listing."""
    settings, _, published = resolve(given)
    if published is None or Remembered(**published.settings).model_dump() != settings.remembered():
        with suppress(TooManyFiles), open_preview(settings, _MAX_FILES_CHECKED_EARLY):
            pass
    check_choice(settings)
    check_exports(settings)
    vector_files(settings)
    for encoder in chosen_models(settings).values() if not settings.scheduler else ():
        encoder.check_installed()


def run_stage(name: str, stage: Stage, context: Context, draft: Manifest) -> Manifest:
    """Announce a stage, run it as one span on the dashboard, and record its time."""
    started = time.perf_counter()
    context.cluster.observer.stage(name)
    with span(name):
        try:
            draft = run_with_room(stage, context, draft)
        except NeedsDask as reason:  # A stage resumes from its finished tasks.
            context.journal.note(f"Starting Dask, as {reason}.")
            context.executor.cluster = context.executor.start_dask()
            draft = run_with_room(stage, context, draft)
    if draft.catalog:  # The later stages need the memory more than the scan's tables.
        context.workspace.drop_engine()
    context.journal.record.seconds.setdefault(name, round(time.perf_counter() - started, 3))
    return draft


def run_stages(context: Context, call: Caller = lambda name, work: work()) -> Manifest:
    """Publish a version, and then do what else the settings ask for. Gives the version's manifest."""

    def run_in_order(stages: Mapping[str, Stage], context: Context, draft: Manifest) -> Manifest:
        for name, stage in stages.items():
            draft = call(name, partial(run_stage, name, stage, context, draft))
        return draft

    context.cluster.on_every_worker(_import_stages)
    started = time.perf_counter()
    for portion in portions(context, call):
        early = replace(context, portion=portion, journal=EarlyJournal(context.journal))
        with suppress(DamagedError):  # The final pass mends the damage.
            manifest = run_in_order(STAGES, early, first_draft(early))
            context.journal.note(f"Version {manifest.version} is published. {still_to_come(manifest)}")
    if context.journal.is_saved:
        context.journal.record.seconds["early"] = round(time.perf_counter() - started, 3)
    try:
        published = run_in_order(STAGES, context, first_draft(context))
    except DamagedError:
        context = _after_damage(context)
        published = run_in_order(STAGES, context, first_draft(context))
    if context.journal.record.outcome == "unchanged":
        context.journal.note("Nothing has changed.")
    settings = context.settings
    wanted = {exports: settings.exports, distances: settings.distances, experiment: settings.experiment}
    run_in_order({stage.__name__: stage for stage, target in wanted.items() if target}, context, published)
    if any(wanted.values()):
        context.journal.save()
    return published


def run(settings: Settings, client: Client | Cluster | None = None) -> StoredCollection:
    """Run every stage without Prefect, on the client's cluster or on the one that the settings describe.

    >>> import tagprop, tempfile, pathlib
    >>> from tagprop.synthetic import write_collection
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     images, tags = write_collection(pathlib.Path(folder), count=30)
    ...     settings = tagprop.Settings(images=images, tags=tags, store=f"{folder}/store", descriptors="rgb")
    ...     stored = tagprop.run(settings)
    ...     len(stored.paths), stored.descriptor("rgb").shape, len(stored.search(["house"], top=3))
    (30, (30, 4096), 3)
    """
    observer = Observer()
    with watched(settings, observer.warn):
        check_exports(settings)
        with open_run(settings, observer, client) as context:
            run_stages(context)
    return StoredCollection(settings.require_store(), settings)


def _import_stages() -> None:
    """To call this, a worker imports every stage. That time then does not inflate the first estimate."""


def _after_damage(context: Context) -> Context:
    """Find all the damage, so that one more pass through the stages rebuilds it."""
    store, record = context.store, context.journal.record
    faults = upkeep.verify(store, store.artifact_names())
    context.journal.warn(f"The store has missing or damaged files, which are being rebuilt: {len(faults)}.")
    cache.clear()
    record.seconds, record.version = {}, 0
    return replace(context, previous=to_build_on(store))
