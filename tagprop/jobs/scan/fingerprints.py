"""The test for "nothing has changed", which compares fingerprints and joins no table.

A run saves fingerprints of all the inputs of its catalog. If the next run finds the same fingerprints, it
reuses that catalog. No fingerprints are saved while a file waits to be tried again.
"""

from contextlib import suppress

from pydantic import ValidationError

import tagprop
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.file_tables import CHANGES
from tagprop.catalog.inventory import LastScan
from tagprop.catalog.partitions import VERSION
from tagprop.descriptors import paper
from tagprop.errors import DamagedError, InputError
from tagprop.features.choice import vector_files
from tagprop.jobs.context import Context
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.planning.memory import max_block_rows
from tagprop.sources.inputs import sources_of
from tagprop.sources.tags.keywords import rules_of
from tagprop.sources.user_files import sha256_of_file
from tagprop.store import records
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Manifest

_FILE = "last-scan.json"
_KEPT_BY_A_DRAFT = {"settings", "algorithms", "fit", "descriptors", "segments", "next_id", "search_index"}


def inputs_key(context: Context) -> str:
    """A fingerprint of the inputs outside the images' folder, or "" if there is no cheap one.

    Take it before reading the inputs, so that the next run notices an edit made during this one.
    """
    settings = context.settings
    if context.portion or settings.inria:
        return ""
    try:
        stamps = {name: vectors.stamp() for name, vectors in vector_files(settings).items()}
        tables = [sha256_of_file(Location(url)) for url in (settings.tags, settings.vocabulary) if url]
        decisions = DecisionLog(context.store.location, settings.decisions).stamp()
    except (OSError, InputError):  # The scan will say what is wrong.
        return ""
    code = VERSION, tagprop.__version__, paper.VERSIONS, context.decoders, rules_of(settings).key
    sources = [source.name for source in sources_of(settings)]
    return "" if None in stamps.values() else records.fingerprint(code, sources, stamps, tables, decisions)


def reusable_scan(context: Context, draft: Manifest, key: str) -> LastScan | None:
    """The last scan, if every input outside the images' folder is unchanged. The folder is checked later."""
    settings, previous = context.settings, context.previous
    asks_for_more = settings.refit or settings.retry_skipped or settings.allow_loss or settings.distances
    if not (key and previous and (last := _read(context.store.location / _FILE))) or asks_for_more:
        return None
    manifest = previous.manifest
    is_unchanged = (
        (last.sources.key, last.manifest) == (key, _fingerprint_of(manifest))
        and draft.model_dump(include=_KEPT_BY_A_DRAFT) == manifest.model_dump(include=_KEPT_BY_A_DRAFT)
        and manifest.crash_budget in (0, context.worker_bytes)
        and all(context.store.artifact(name).is_whole() for name in previous.artifacts())
        and set(with_encoders(context, draft).stored_descriptors()) == set(manifest.stored_descriptors())
    )
    return last if is_unchanged else None


def reuse_catalog(context: Context, draft: Manifest, last: LastScan) -> Manifest:
    """Give the draft the published catalog, which skips the describe stage."""
    assert context.previous
    settings, manifest = context.settings, context.previous.manifest
    budget = context.cluster.worker_budget(settings.memory)
    draft = draft.changed(
        catalog=manifest.catalog,
        boxes=manifest.boxes,
        tag_rows=manifest.tag_rows,
        vector_stamps=manifest.vector_stamps,
        vector_checksums=manifest.vector_checksums,
        crash_budget=manifest.crash_budget,
        max_block_rows=max_block_rows(settings, last.sizes, draft.descriptors, *budget),
    )
    context.journal.record.changes = dict.fromkeys(CHANGES, 0)
    for warning in last.warnings:
        context.journal.warn(warning)
    context.begin_work(draft)
    context.workspace.last_scan = last
    return draft


def save_pending(context: Context, published: Manifest) -> None:
    """Store the fingerprints of this run's scan, for the next run to compare with."""
    stored = context.store.location / _FILE
    if pending := context.workspace.last_scan:
        pending = pending.model_copy(update={"manifest": _fingerprint_of(published)})
        if pending != _read(stored):
            stored.write(records.encode(pending.model_dump()))
    else:
        stored.remove()


def _read(location: Location) -> LastScan | None:
    with suppress(DamagedError, ValidationError):
        return LastScan.model_validate(records.read(location))
    return None


def _fingerprint_of(manifest: Manifest) -> str:
    return records.fingerprint(manifest.model_dump())
