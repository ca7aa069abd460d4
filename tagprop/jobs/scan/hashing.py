"""Which image each file holds, as the table `untagged`. Only a file whose size or time is new is read."""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import chain

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import SCHEMA, table_of
from tagprop.cluster.trail import ENDS_ITS_WORKER
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.encoders import with_trials
from tagprop.jobs.scan.listing import IMAGE
from tagprop.jobs.scan.reading import MAX_FILES_A_TASK, read_wanted
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.folders.sidecar_names import SUFFIXES
from tagprop.sources.folders.walking import suffix_of
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.xmp.keywords import Rules
from tagprop.store.catalog.files import File
from tagprop.store.locations import Location, some_of
from tagprop.store.manifest import Manifest

_KEPT = "path, size, stamp, content, problem, embedded, taken, shown"
_HEADERS = pa.schema({"opened": pa.binary(), "date": pa.string(), "keywords": pa.string()})


def identify_vectors(engine: Engine) -> None:
    """Without images, a path is all that there is to tell one from another."""
    engine.make(
        "untagged",
        """SELECT path, size, stamp, sha256(path) AS content, '' AS problem, '' AS embedded,
        NULL::VARCHAR AS taken, shown FROM listed""",
    )


def identify(
    context: Context, engine: Engine, draft: Manifest, earlier: str, failures: dict[str, str]
) -> Manifest:
    """Gives the draft, ready for its encoders where any file had to be read.

    The table `unlisted` has the known files whose folders could not be listed.
    """
    listed = f"(FROM listed WHERE kind = '{IMAGE}')"
    if context.portion:
        engine.put_paths("portion", context.portion.paths)
        listed = f"(FROM {listed} SEMI JOIN portion USING (path))"
    problems = (problem for (problem,) in engine.rows(f"SELECT DISTINCT problem FROM {earlier}"))
    engine.put_texts("tried_again", "problem", filter(_retry_rule(context), problems))
    engine.make(
        "untagged",
        f"""SELECT {_KEPT} FROM {earlier} SEMI JOIN {listed} USING (path, size, stamp)
        ANTI JOIN tried_again USING (problem) WHERE stamp != ''""",
    )
    engine.make("wanted", f"SELECT path, size, stamp, shown FROM {listed} ANTI JOIN untagged USING (path)")
    first = os.fsdecode(engine.value(f"SELECT min(path) FROM {listed}"))
    context.cluster.check_reach("the images", context.images_folder / first, also_later=False)
    _read_headers(context, engine)
    if engine.count("wanted") and chosen_models(context.settings):
        draft = with_trials(context, draft)
        context.begin_work(draft)
    read_wanted(context, engine, draft)
    engine.run(f"""
        INSERT INTO untagged SELECT {_KEPT} FROM readings JOIN wanted USING (path, size, stamp)
        WHERE content IS NOT NULL
    """)
    unread = engine.each("SELECT path, problem FROM readings WHERE content IS NULL ORDER BY path")
    _keep_unavailable(context, engine, earlier, failures | {os.fsdecode(path): why for path, why in unread})
    engine.drop("wanted", "readings")
    return draft


def _keep_unavailable(context: Context, engine: Engine, earlier: str, unavailable: dict[str, str]) -> None:
    if not unavailable:
        return
    causes = [f"{path} {reason}" for path, reason in unavailable.items()]
    context.journal.warn(f"Kept as they were, to be tried again on the next run: {some_of(causes)}.")
    unknown = [
        File(path, problem=reason) for path, reason in unavailable.items() if suffix_of(path) not in SUFFIXES
    ]
    engine.put("unknown", SCHEMA, [table_of(unknown)])
    engine.run(f"""
        INSERT INTO untagged SELECT {_KEPT} FROM {earlier}
        SEMI JOIN (SELECT path FROM unlisted UNION SELECT path FROM unknown) USING (path) WHERE content != ''
    """)
    engine.run(f"INSERT INTO untagged SELECT {_KEPT} FROM unknown ANTI JOIN untagged USING (path)")


def _read_headers(context: Context, engine: Engine) -> None:
    """Of the files whose keywords were read by other rules, or without their dates, as release 0.1.0 did.

    A file has no date until that is done, so one that is away this time is read the next.
    """
    if not context.has_same_keyword_rules():
        engine.run("UPDATE untagged SET taken = NULL")
    engine.put("headers", _HEADERS)
    read = partial(_headers, rules_of(context.settings))
    for table in engine.batches("SELECT path FROM untagged WHERE taken IS NULL AND problem = ''"):
        locations = [context.images_folder / os.fsdecode(path) for path in table[0].to_pylist()]
        shares = [
            locations[first : first + MAX_FILES_A_TASK] for first in range(0, len(table), MAX_FILES_A_TASK)
        ]
        found = chain(*context.cluster.map("scan-headers", read, shares))
        engine.append("headers", pa.table([table[0], *zip(*found, strict=True)], schema=_HEADERS))
    engine.run(
        """UPDATE untagged SET taken = date, embedded = coalesce(keywords, embedded)
        FROM headers WHERE path = opened"""
    )


def _headers(rules: Rules, locations: list[Location]) -> list[tuple[str | None, str | None]]:
    found: list[tuple[str | None, str | None]] = [(None, None)] * len(locations)
    for position, location in enumerate(locations):
        with suppress(OSError), location.open() as file:
            try:
                keywords = Embedded(file, location.name, rules).keywords()
                found[position] = keywords.taken, keywords.to_text()
            except Undecodable:
                found[position] = "", None
    return found


def _retry_rule(context: Context) -> Callable[[str], bool]:
    """Whether an unchanged file is read again, given the problem that the last run found with it."""
    catalog = context.previous_catalog()
    # A new decoder may read what an earlier one could not.
    if context.settings.retry_skipped or (catalog and catalog.summary.decoders != context.decoders):
        return bool
    has_more_memory = context.previous and context.worker_bytes > context.previous.manifest.crash_budget
    return lambda problem: bool(has_more_memory) and problem == ENDS_ITS_WORKER
