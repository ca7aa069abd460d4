"""Making the table `untagged`, with each file's hash. Only a file whose size or time is new is read."""

import os
from collections.abc import Callable

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import SCHEMA, table_of
from tagprop.cluster.trail import ENDS_ITS_WORKER
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.encoders import with_trials
from tagprop.jobs.scan.listing import LISTED_IMAGES
from tagprop.jobs.scan.reading import load_read_paths, read_wanted
from tagprop.jobs.scan.tagging import has_same_keyword_rules
from tagprop.sources.folders.sidecar_names import SUFFIXES
from tagprop.sources.folders.walking import suffix_of
from tagprop.store.catalog.files import File
from tagprop.store.files.locations import some_of
from tagprop.store.manifest import Manifest

_COLUMNS = "path, size, stamp, content, problem, embedded, taken, shown"


def identify_vectors(engine: Engine) -> None:
    """Without image files there is no content to hash, so the path's hash identifies an image."""
    engine.make(
        "untagged",
        """SELECT path, size, stamp, sha256(path) AS content, '' AS problem, '' AS embedded,
        NULL::VARCHAR AS taken, shown FROM listed""",
    )


def identify_files(
    context: Context, engine: Engine, draft: Manifest, earlier: str, failures: dict[str, str]
) -> Manifest:
    """Make `untagged`, and return the draft, with its encoders' trial vectors if any file had to be read.

    `earlier` names the last catalog's files. `unlisted` has the known files whose folders are away.
    """
    listed = LISTED_IMAGES
    if context.portion:  # An early version has the files that were read so far.
        load_read_paths(context, engine, draft)
        listed = f"(FROM {listed} SEMI JOIN read_paths USING (path))"
    problems = (problem for (problem,) in engine.rows(f"SELECT DISTINCT problem FROM {earlier}"))
    engine.put_texts("tried_again", "problem", filter(_retry_rule(context), problems))
    engine.make(
        "untagged",
        f"""SELECT {_COLUMNS} FROM {earlier} SEMI JOIN {listed} USING (path, size, stamp)
        ANTI JOIN tried_again USING (problem) WHERE stamp != ''""",
    )
    engine.make("wanted", f"SELECT path, size, stamp, shown FROM {listed} ANTI JOIN untagged USING (path)")
    first = os.fsdecode(engine.value(f"SELECT min(path) FROM {listed}"))
    context.cluster.check_reach("the images", context.images_folder / first, also_later=False)
    if not has_same_keyword_rules(context.settings, context.previous_catalog()):
        engine.run("UPDATE untagged SET taken = NULL")  # `tag_files` reads the header of a file with no date.
    if engine.count("wanted") and chosen_models(context.settings):
        draft = with_trials(context, draft)
        context.begin_work(draft)
    read_wanted(context, engine, draft)
    engine.run(f"""
        INSERT INTO untagged SELECT {_COLUMNS} FROM readings JOIN wanted USING (path, size, stamp)
        WHERE content IS NOT NULL
    """)
    unread = engine.each("SELECT path, problem FROM readings WHERE content IS NULL ORDER BY path")
    _keep_unavailable(context, engine, earlier, failures | {os.fsdecode(path): why for path, why in unread})
    engine.drop("wanted", "readings")
    return draft


def _keep_unavailable(context: Context, engine: Engine, earlier: str, unavailable: dict[str, str]) -> None:
    """A file that cannot be read for now keeps its earlier row, or gets one that names the problem."""
    if not unavailable:
        return
    causes = [f"{path} {reason}" for path, reason in unavailable.items()]
    context.journal.warn(f"Kept as they were, to be tried again on the next run: {some_of(causes)}.")
    unknown = [
        File(path, problem=reason) for path, reason in unavailable.items() if suffix_of(path) not in SUFFIXES
    ]
    engine.put("unknown", SCHEMA, [table_of(unknown)])
    engine.run(f"""
        INSERT INTO untagged SELECT {_COLUMNS} FROM {earlier}
        SEMI JOIN (SELECT path FROM unlisted UNION SELECT path FROM unknown) USING (path) WHERE content != ''
    """)
    engine.run(f"INSERT INTO untagged SELECT {_COLUMNS} FROM unknown ANTI JOIN untagged USING (path)")


def _retry_rule(context: Context) -> Callable[[str], bool]:
    """A test of whether to read an unchanged file again, given the last run's problem with it."""
    catalog = context.previous_catalog()
    # A new decoder may read what an earlier one could not.
    if context.settings.retry_skipped or (catalog and catalog.summary.decoders != context.decoders):
        return lambda problem: problem != ""
    has_more_memory = context.previous and context.worker_bytes > context.previous.manifest.crash_budget
    return lambda problem: bool(has_more_memory) and problem == ENDS_ITS_WORKER
