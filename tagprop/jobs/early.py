"""Early versions of a long first run: which files each one has, and when the rest will be there.

Each is made from nothing, as the last is too. They share only the vectors that the scans have left, so the
final version equals that of a run without them.
"""

import time
import zlib
from collections.abc import Iterator
from itertools import chain, zip_longest
from os import fsencode

from tagprop.catalog.preview import read_annotations
from tagprop.collection.survey import Survey, survey
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.jobs.context import Context, Portion
from tagprop.jobs.opening import first_draft
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan.reading import kept_readings, read_files
from tagprop.store.manifest import Manifest

GROWTH = 4
_LEAST_FILES = 256  # Fewer are described within minutes by any model.
_TIMED_FILES_A_THREAD = 32


def portions(context: Context) -> Iterator[Portion]:
    """Ever more of the files, while more time is left than has passed. Each is read before it is given."""
    settings = context.settings
    if context.previous or not (settings.early_minutes and chosen_models(settings)):
        return
    found, draft = survey(settings), first_draft(context)
    if draft.segments or len(found.listing.images) < _LEAST_FILES:
        return
    context.cluster.observer.stage("scan")
    draft = with_encoders(context, draft)
    context.begin_work(draft)
    # A checksum shuffles the paths in a way that does not depend on the other files.
    spread = sorted(found.listing.images, key=lambda path: zlib.crc32(fsencode(path)))
    done = {reading.path for _, part in kept_readings(context, draft) for reading in part.readings}
    done &= set(spread)
    waiting = [path for path in spread if path not in done]
    timed = waiting[: min(_TIMED_FILES_A_THREAD * context.cluster.threads, len(waiting) // GROWTH**2)]
    seconds_a_file = _read(context, draft, found, timed)
    done.update(timed)
    n_next = max(round(60 * settings.early_minutes / seconds_a_file), len(done))
    if not timed or len(spread) - len(done) < 2 * n_next:
        return
    waiting = [path for path in _tagged_first(context, found, spread) if path not in done]
    while len(waiting) >= 2 * n_next:
        now, waiting = waiting[:n_next], waiting[n_next:]
        seconds_a_file = _read(context, draft, found, now)
        done.update(now)
        yield Portion(frozenset(done), len(waiting), seconds_a_file * len(waiting))
        n_next = (GROWTH - 1) * len(done)


def _read(context: Context, draft: Manifest, found: Survey, paths: list[str]) -> float:
    """The seconds for each file."""
    started = time.perf_counter()
    read_files(context, draft, {path: found.listing.images[path] for path in paths})
    return (time.perf_counter() - started) / max(len(paths), 1)


def _tagged_first(context: Context, found: Survey, spread: list[str]) -> list[str]:
    """Training images take turns with the others. Keywords inside a file are read from its header alone."""
    context.journal.note("This run is long, so the tagged images are looked for, to describe them first.")
    annotations = read_annotations(context.settings, found, spread)[0]
    is_training = {path: bool(given.tags) and not given.test for path, given in annotations.items()}
    training, others = ([path for path in spread if is_training[path] == wanted] for wanted in (True, False))
    return list(filter(None, chain.from_iterable(zip_longest(training, others))))
