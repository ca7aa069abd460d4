"""The publish stage: the new version, the run's report, and the clearing up."""

import time
from contextlib import suppress
from functools import partial

from tagprop.errors import InputError
from tagprop.jobs.context import Context
from tagprop.jobs.publish.quality import check_quality
from tagprop.jobs.scan import fingerprints
from tagprop.query.answers import Answers
from tagprop.query.current import keep_current
from tagprop.sources.decoding.contents import as_jpeg, still
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import Unavailable, read_image_file
from tagprop.store import history, upkeep
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.evaluation import Thumbnails
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest
from tagprop.store.snapshot import Snapshot
from tagprop.views import report

_THUMBNAIL_SIDE = 192


def publish(context: Context, draft: Manifest) -> Manifest:
    started, store, record = time.perf_counter(), context.store, context.journal.record
    # Where this is a retry and the version is out, only the clearing up is left.
    published = store.manifest(record.version) if record.version else _publish(context, draft)
    fingerprints.save_pending(context, published)
    _keep_table_current(context, published)
    upkeep.remove_unused(store, context.settings.keep_versions, context.settings.grace_hours, context.lock)
    store.draft_location.remove()
    store.scratch.remove()
    record.seconds["publish"] = round(time.perf_counter() - started, 3)
    page = report.render(context.open(published), record).encode()
    history.report_location(store, record).write(page)
    store.report_location.write(page)
    settings = context.settings
    context.journal.save(goes_on=bool(settings.exports or settings.distances or settings.experiment))
    history.trim(store)
    return published


def _publish(context: Context, draft: Manifest) -> Manifest:
    snapshot, record = context.open(draft), context.journal.record
    check_quality(context, snapshot)
    if context.settings.images:
        draft = snapshot.holding(_thumbnails(context, snapshot)).manifest
    if context.previous and context.previous.manifest.results() == draft.results():
        published, record.outcome = context.previous.manifest, "unchanged"
    else:
        published, record.outcome = context.store.publish(draft, draft.parent, context.lock), "published"
    record.version = published.version
    return published


def _keep_table_current(context: Context, published: Manifest) -> None:
    try:
        keep_current(Answers(context.open(published), context.settings))
    except InputError as error:  # A taught tag may need a text model, which only the workers must have.
        context.journal.warn(f"The table of current proposals could not be written: {error}")


def _thumbnails(context: Context, snapshot: Snapshot) -> Thumbnails:
    """The report's examples are kept in the store, so that an unchanged run opens no image."""
    catalog, previous = snapshot.catalog, context.previous
    ids = report.example_ids(catalog)
    examples = {
        sha256: context.images_folder / paths[0]
        for sha256, paths in zip(catalog.sha256s(ids), catalog.paths(ids), strict=True)
    }
    thumbnails = context.store.artifact_for(Thumbnails, list(examples))
    if not thumbnails.is_whole():
        earlier = previous[Thumbnails].by_sha256() if previous and previous.has_whole(Thumbnails) else {}
        [made] = context.cluster.fill(
            "publish-thumbnails", thumbnails, 1, partial(_shrink, examples, earlier)
        )
        thumbnails.seal(1, made)
    return thumbnails


def _shrink(examples: dict[str, Location], earlier: dict[str, bytes], output: TaskOutput) -> list[str]:
    made = []
    for sha256, location in examples.items():
        with suppress(Unavailable, Undecodable, OSError):
            jpeg = earlier.get(sha256) or as_jpeg(
                still(read_image_file(location, sha256), _THUMBNAIL_SIDE, location.name)
            )
            Thumbnails.write(output, sha256, jpeg)
            made.append(sha256)
    return made
