"""Early versions of a long first run: which files each one has, and when the rest will be there.

Each is made from nothing, as the last is too. They share only the vectors that the scans have left, so the
final version equals that of a run without them.
"""

import math
import time
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from os import fsencode

from distributed import span

from tagprop.catalog.preview import read_annotations
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Caller, Context, Portion
from tagprop.jobs.opening import first_draft
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan.reading import kept_readings, read_files
from tagprop.scoring.heads.registry import head_of
from tagprop.sources.survey import Survey, survey
from tagprop.store.manifest import text_descriptor

GROWTH = 4
_MIN_FILES = 256  # Fewer are described within minutes by any model.
_TIMED_FILES_A_THREAD = 32
_SEARCH_SECONDS = 60  # For tagged images. On a slow share, to open every file would take hours.


def portions(context: Context, call: Caller) -> Iterator[Portion]:
    """Ever more of the files, while twice as many are left as the next would add. Each is read first."""
    settings = context.settings
    if context.previous or not (settings.early_minutes and chosen_models(settings)):
        return
    found, draft = survey(settings), first_draft(context)
    if draft.segments or len(found.listing.images) < _MIN_FILES:
        return
    context.cluster.observer.stage("scan")
    draft = call("scan", partial(with_encoders, context, draft))
    context.begin_work(draft)
    # A checksum shuffles the paths in a way that does not depend on the other files.
    spread = sorted(found.listing.images, key=lambda path: zlib.crc32(fsencode(path)))
    done = {reading.path for _, part in kept_readings(context, draft) for reading in part.readings}
    done &= set(spread)

    def read(paths: list[str]) -> float:
        """Gives the seconds for each file."""
        started, entries = time.perf_counter(), {path: found.listing.images[path] for path in paths}
        with span("scan"):
            call("scan", partial(read_files, context, draft, entries))
        done.update(paths)
        return (time.perf_counter() - started) / len(paths)

    waiting = [path for path in spread if path not in done]
    if not (n_timed := min(_TIMED_FILES_A_THREAD * context.cluster.threads, len(waiting) // GROWTH**2)):
        return
    n_next = max(round(60 * settings.early_minutes / read(waiting[:n_timed])), len(done))
    if len(spread) - len(done) < 2 * n_next:
        return
    reads_names = text_descriptor(draft.descriptors) is not None and head_of(settings.variant).reads_names
    training = _training_tags(context, found, spread, reads_names)
    turns = zip_longest(training, (path for path in spread if path not in training))
    waiting = [path for path in chain.from_iterable(turns) if path and path not in done]
    while len(waiting) >= 2 * n_next:
        seconds_a_file, waiting = read(waiting[:n_next]), waiting[n_next:]
        n_examples = Counter(tag for path in done for tag in training.get(path, ()))
        # With no example at all, the stages either start from the words or say at once how to begin.
        if not 0 < max(n_examples.values(), default=0) < settings.min_count:
            yield Portion(frozenset(done), len(waiting), seconds_a_file * len(waiting))
        n_next = (GROWTH - 1) * len(done)


def _training_tags(
    context: Context, found: Survey, paths: list[str], reads_names: bool
) -> dict[str, list[str]]:
    """Of the training images among `paths`, or of enough of them to begin with. Only headers are read."""
    settings, deadline = context.settings, time.monotonic() + _SEARCH_SECONDS
    context.journal.note("This run is long, so the tagged images are looked for, to describe them first.")

    def search(until: float) -> dict[str, list[str]]:
        annotations = read_annotations(settings, found, paths, until)[0]
        return {path: given.tags for path, given in annotations.items() if given.tags and not given.test}

    training = search(deadline)
    n_examples = Counter(chain.from_iterable(training.values()))
    can_begin = reads_names or max(n_examples.values(), default=0) >= settings.min_count
    return training if can_begin or time.monotonic() < deadline else search(math.inf)
