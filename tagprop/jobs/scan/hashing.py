"""Which image each file holds. Only a file whose size or time is new is read."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import chain

from tagprop.cluster.connection import check_reach
from tagprop.cluster.trail import ENDS_ITS_WORKER
from tagprop.collection import images
from tagprop.collection.dates import date_taken
from tagprop.collection.folders import Listing, suffix_of
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.encoders import with_trials
from tagprop.jobs.scan.reading import MOST_FILES_A_TASK, read_files
from tagprop.store.artifacts.files import File
from tagprop.store.locations import Location, some_of
from tagprop.store.manifest import Manifest


def identify(
    context: Context, draft: Manifest, listing: Listing, earlier: dict[str, File]
) -> tuple[Manifest, list[File]]:
    """The draft, ready for its encoders where any file had to be read, and the files."""
    files, to_read, deserves_a_try = [], {}, _retry_rule(context)
    for path, entry in listing.images.items():
        old = earlier.get(path)
        if old and old.stamp and (old.size, old.stamp) == entry and not deserves_a_try(old.problem):
            files.append(replace(old))
        else:
            to_read[path] = entry
    check_reach(context.cluster, "the images", context.images_folder / next(iter(listing.images)))
    _add_dates(context, [file for file in files if file.taken is None and not file.problem])
    unavailable = dict(listing.failures)
    if to_read and chosen_models(context.settings):
        draft = with_trials(context, draft)
        context.begin_work(draft)
    for path, size, stamp, sha256, problem, embedded, taken in read_files(context, draft, to_read).values():
        if sha256 is None:
            unavailable[path] = problem
        else:
            files.append(File(path, size, stamp, sha256, problem, embedded, taken=taken))
    if unavailable:
        causes = [f"{path} {reason}" for path, reason in unavailable.items()]
        context.journal.warn(f"Kept as they were, to be tried again on the next run: {some_of(causes)}.")
    away = Listing(failures=unavailable)
    kept = {path: replace(old) for path, old in earlier.items() if old.sha256 and away.failed_at(path)}
    unknown = [
        File(path, problem=reason)
        for path, reason in unavailable.items()
        if path not in kept and suffix_of(path) != ".xmp"
    ]
    return draft, [*files, *kept.values(), *unknown]


def _add_dates(context: Context, files: list[File]) -> None:
    """Release 0.1.0 read no dates. Those of its files are read once, from their headers alone."""
    shares = [files[first : first + MOST_FILES_A_TASK] for first in range(0, len(files), MOST_FILES_A_TASK)]
    locations = [[context.images_folder / file.path for file in share] for share in shares]
    for file, taken in zip(files, chain(*context.cluster.map("scan-dates", _dates, locations)), strict=True):
        file.taken = taken


def _dates(locations: list[Location]) -> list[str | None]:
    dates: list[str | None] = [None] * len(locations)
    for position, location in enumerate(locations):
        with suppress(OSError), location.open() as file:
            dates[position] = date_taken(file, location.name)
    return dates


def _retry_rule(context: Context) -> Callable[[str], bool]:
    """Whether an unchanged file is read again, given the problem that the last run found with it."""
    catalog = context.previous_catalog()
    # A new decoder may read what an earlier one could not.
    if context.settings.retry_skipped or (catalog and catalog.summary.decoders != images.decoders()):
        return bool
    has_more_memory = context.previous and context.worker_bytes > context.previous.manifest.crash_budget
    return lambda problem: bool(has_more_memory) and problem == ENDS_ITS_WORKER
