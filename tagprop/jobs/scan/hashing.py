"""Reading each file whose size or time is new, for its hash, and the keywords and date inside it."""

import io
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

from tagprop.cluster.connection import check_reach
from tagprop.cluster.trail import ENDS_ITS_WORKER, Trail
from tagprop.collection import images
from tagprop.collection.dates import date_taken
from tagprop.collection.files import OUT_OF_MEMORY, Unavailable, read_image_file, sha256_of
from tagprop.collection.folders import Entry, Listing, suffix_of
from tagprop.collection.sidecars import keywords_in
from tagprop.jobs.context import Context
from tagprop.store.arrays import Chunking
from tagprop.store.artifacts.descriptors import Readings
from tagprop.store.artifacts.files import File
from tagprop.store.locations import Location, some_of

_MOST_FILES_A_TASK = 1000

# A file's hash (None where it could not be read), its problem if it has one, its keywords and its date.
Reading = tuple[str | None, str, str, str]


def identify(context: Context, listing: Listing, earlier: dict[str, File]) -> list[File]:
    files, to_read, deserves_a_try = [], [], _retry_rule(context)
    for path, entry in listing.images.items():
        old = earlier.get(path)
        if old and old.stamp and (old.size, old.stamp) == entry and not deserves_a_try(old.problem):
            files.append(replace(old))
        else:
            to_read.append((path, entry))
    check_reach(context.cluster, "the images", context.images_folder / next(iter(listing.images)))
    _add_dates(context, [file for file in files if file.taken is None and not file.problem])
    unavailable = dict(listing.failures)
    for (path, entry), (sha256, problem, embedded, taken) in zip(
        to_read, _read_all(context, to_read), strict=True
    ):
        if sha256 is None:
            unavailable[path] = problem
        else:
            files.append(File(path, entry.size, entry.stamp, sha256, problem, embedded, taken=taken))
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
    return [*files, *kept.values(), *unknown]


def _add_dates(context: Context, files: list[File]) -> None:
    """Release 0.1.0 read no dates. Those of its files are read once, from their headers alone."""
    shares = [files[first : first + _MOST_FILES_A_TASK] for first in range(0, len(files), _MOST_FILES_A_TASK)]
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


def _read_all(context: Context, to_read: list[tuple[str, Entry]]) -> list[Reading]:
    root, store = context.images_folder, context.store
    chunking = Chunking.of(len(to_read), context.settings.block_size, _MOST_FILES_A_TASK)
    readings = store.artifact_for(Readings, root.url, to_read, chunking.block_rows, images.decoders())
    finished = {number: readings.result(number) for number in readings.finished_parts()}
    shares = {
        number: to_read[chunking.row_range(number)]
        for number in range(len(chunking))
        if number not in finished
    }
    read_share = partial(_read_share, readings, root)
    results = context.cluster.map_files("scan", read_share, list(shares.items()), store.scratch)
    context.journal.record.read += sum(map(len, shares.values()))
    finished.update(zip(shares, results, strict=True))
    return [reading for number in sorted(finished) for reading in finished[number]]


def _read_share(
    readings: Readings, root: Location, trail: Trail, share: tuple[int, list[tuple[str, Entry]]]
) -> list[Reading]:
    number, files = share
    if readings.has_part(number):
        return readings.result(number)
    found: list[Reading] = []
    for path, entry in files:
        try:
            images.check_size(entry.size)
            with trail.at(path):
                data = read_image_file(root / path)
                keywords = keywords_in(io.BytesIO(data), path)
                taken = date_taken(io.BytesIO(data), path)
            found.append((sha256_of(data), "", keywords.to_text(), taken))
        except images.Undecodable as error:
            found.append(("", str(error), "", ""))
        except (Unavailable, MemoryError) as error:
            found.append((None, str(error) if isinstance(error, Unavailable) else OUT_OF_MEMORY, "", ""))
    # A receipt would answer the next try too, so there is none where that could end otherwise.
    if all(sha256 is not None and problem != ENDS_ITS_WORKER for sha256, problem, *_ in found):
        readings.part(number).finish(found)
    return found
