"""Early versions of a long first run: which files each one has, and when the rest will be there.

Each version is made from nothing, as the last is too. Versions share only the vectors that the scans have
left, so the final version equals that of a run without early ones.
"""

import time
from collections.abc import Iterator
from functools import partial

from distributed import span

from tagprop.catalog.engine import Engine
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Caller, Context, Portion
from tagprop.jobs.opening import first_draft
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan.listing import LISTED_IMAGES
from tagprop.jobs.scan.preview import Preview, open_preview
from tagprop.jobs.scan.reading import load_read_paths, read_wanted
from tagprop.scoring.heads.registry import head_of
from tagprop.store.manifest import Manifest, text_descriptor

GROWTH = 4
_MIN_FILES = 256  # Fewer are described within minutes by any model.
_TIMED_FILES_A_THREAD = 32
_SEARCH_SECONDS = 60  # For tagged images. On a slow network drive, to open every file would take hours.


def portions(context: Context, call: Caller) -> Iterator[Portion]:
    """Read ever more of the files, and yield after each step, while twice as many are left as it adds."""
    settings = context.settings
    if context.previous or not (settings.early_minutes and chosen_models(settings)):
        return
    with open_preview(settings) as preview:
        engine, draft = preview.engine, first_draft(context)
        if draft.segments or preview.n_images < _MIN_FILES:
            return
        context.cluster.observer.stage("scan")
        draft = call("scan", partial(with_encoders, context, draft))
        context.begin_work(draft)
        load_read_paths(context, engine, draft)
        engine.make(
            "waiting", f"SELECT path, size, stamp FROM {LISTED_IMAGES} ANTI JOIN read_paths USING (path)"
        )
        read_next = partial(_read_next, context, call, engine, draft)

        n_timed = min(_TIMED_FILES_A_THREAD * context.cluster.threads, engine.count("waiting") // GROWTH**2)
        if not n_timed:
            return
        # A hash shuffles the paths in a way that does not depend on the other files.
        seconds_per_file = read_next(n_timed, order="hash(path)")
        n_waiting = engine.count("waiting")
        n_next = max(round(60 * settings.early_minutes / seconds_per_file), preview.n_images - n_waiting)
        if n_waiting < 2 * n_next:
            return
        _find_tagged_images(context, preview, draft)
        # Training images and the others take turns.
        engine.make(
            "waiting",
            """SELECT *, row_number() OVER (PARTITION BY is_training ORDER BY hash(path)) AS turn
            FROM (SELECT *, path IN (SELECT path FROM file_tags WHERE NOT test) is_training FROM waiting)""",
        )
        while n_waiting >= 2 * n_next:
            seconds_per_file = read_next(n_next, order="turn, NOT is_training")
            n_waiting -= n_next
            # With no example at all, the stages either start from the words or say at once how to begin.
            if not 0 < _max_examples(engine, "file_tags ANTI JOIN waiting USING (path)") < settings.min_count:
                yield Portion(n_waiting, seconds_per_file * n_waiting)
            n_next = (GROWTH - 1) * (preview.n_images - n_waiting)


def _read_next(
    context: Context, call: Caller, engine: Engine, draft: Manifest, n_files: int, order: str
) -> float:
    """Read the first files of the table `waiting` and take them out of it. Returns the seconds per file."""
    started = time.perf_counter()
    engine.make("wanted", f"SELECT path, size, stamp FROM waiting ORDER BY {order} LIMIT {n_files}")
    with span("scan"):
        call("scan", partial(read_wanted, context, engine, draft))
    engine.run("DELETE FROM waiting WHERE path IN (SELECT path FROM wanted)")
    return (time.perf_counter() - started) / n_files


def _find_tagged_images(context: Context, preview: Preview, draft: Manifest) -> None:
    """Make the table `file_tags` from the files' headers. It stops early if the run has enough to begin."""
    settings, deadline = context.settings, time.monotonic() + _SEARCH_SECONDS
    context.journal.note("This run is long, so the tagged images are looked for, to describe them first.")
    preview.read_tags(preview.n_images, deadline)
    reads_names = text_descriptor(draft.descriptors) is not None and head_of(settings.variant).reads_names
    can_begin = reads_names or _max_examples(preview.engine, "file_tags") >= settings.min_count
    if not can_begin and time.monotonic() >= deadline:
        preview.read_tags(preview.n_images)


def _max_examples(engine: Engine, file_tags: str) -> int:
    """The number of training images of the most common tag."""
    counts = f"SELECT count(*) AS n_images FROM {file_tags} WHERE NOT test GROUP BY tag"
    return engine.value(f"SELECT coalesce(max(n_images), 0) FROM ({counts})")
