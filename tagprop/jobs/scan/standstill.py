"""Knowing that a scan would find just what the last one did, without joining a single table.

A run leaves a fingerprint of all that its catalog followed from. Where the next finds the same, it takes that
catalog as it is. No fingerprint is left while any file waits to be tried again.
"""

import hashlib
from contextlib import suppress

from pydantic import ValidationError

import tagprop
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.file_tables import CHANGES
from tagprop.catalog.images import Sizes
from tagprop.catalog.inventory import Sources
from tagprop.descriptors import paper
from tagprop.errors import DamagedError
from tagprop.features.choice import vector_files
from tagprop.jobs.context import Context
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.planning.memory import max_block_rows
from tagprop.sources.survey import sources_of
from tagprop.sources.tags.keywords import rules_of
from tagprop.store import records
from tagprop.store.artifacts.base import Record
from tagprop.store.locations import Location
from tagprop.store.manifest import Manifest

VERSION = 2  # Raise it with any change to how files, tags and decisions become a catalog.
_FILE = "last-scan.json"
_KEPT_BY_A_DRAFT = {"settings", "algorithms", "fit", "descriptors", "segments", "next_id", "search_index"}


class LastScan(Record):
    sources: Sources
    sizes: Sizes
    warnings: list[str]  # Of the stages up to the catalog, which would all be given again.
    manifest: str = ""  # A fingerprint of the version that came of it.


def inputs_key(context: Context) -> str:
    """Of all that a scan reads outside the images' folder. It is empty where that cannot be told cheaply.

    It is taken before anything is read, so that an edit during the run shows in the next.
    """
    settings = context.settings
    if context.portion or settings.inria:
        return ""
    try:
        stamps = {name: vectors.stamp() for name, vectors in vector_files(settings).items()}
        tables = [_sha256_of(Location(url)) for url in (settings.tags, settings.vocabulary) if url]
        decisions = DecisionLog(context.store.location, settings.decisions).stamp()
    except OSError:  # The scan will say what is wrong.
        return ""
    code = VERSION, tagprop.__version__, paper.VERSIONS, context.decoders, rules_of(settings).key
    sources = [source.name for source in sources_of(settings)]
    return "" if None in stamps.values() else records.fingerprint(code, sources, stamps, tables, decisions)


def _sha256_of(location: Location) -> str:
    with location.open() as file:
        return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]


def last_scan(context: Context, draft: Manifest, key: str) -> LastScan | None:
    """The one behind the published version, if only the images' folder can make another differ from it."""
    settings, previous = context.settings, context.previous
    asks_for_more = settings.refit or settings.retry_skipped or settings.allow_loss or settings.distances
    if not (key and previous and (last := _read(context.store.location / _FILE))) or asks_for_more:
        return None
    manifest = previous.manifest
    is_alike = (
        (last.sources.key, last.manifest) == (key, _key_of(manifest))
        and draft.model_dump(include=_KEPT_BY_A_DRAFT) == manifest.model_dump(include=_KEPT_BY_A_DRAFT)
        and manifest.crash_budget in (0, context.worker_bytes)
        and all(context.store.piece(name).is_whole() for name in previous.pieces())
        and set(with_encoders(context, draft).descriptors) == set(manifest.descriptors)
    )
    return last if is_alike else None


def as_before(context: Context, draft: Manifest, last: LastScan) -> Manifest:
    """The draft as the describe stage would leave it."""
    assert context.previous
    settings, manifest = context.settings, context.previous.manifest
    budget = context.cluster.worker_budget(settings.memory)
    draft = draft.changed(
        catalog=manifest.catalog,
        vector_stamps=manifest.vector_stamps,
        crash_budget=manifest.crash_budget,
        max_block_rows=max_block_rows(settings, last.sizes, draft.descriptors, *budget),
    )
    context.journal.record.changes = dict.fromkeys(CHANGES, 0)
    for warning in last.warnings:
        context.journal.warn(warning)
    context.begin_work(draft)
    note(context, last)
    return draft


def note(context: Context, scan: LastScan | None) -> None:
    """Put it by until the run has its version."""
    waiting = Location(str(context.workspace / _FILE))
    if scan:
        waiting.write(records.encode(scan.model_dump()))
    else:
        waiting.remove()


def keep(context: Context, published: Manifest) -> None:
    stored = context.store.location / _FILE
    if noted := _read(Location(str(context.workspace / _FILE))):
        noted = noted.model_copy(update={"manifest": _key_of(published)})
        if noted != _read(stored):
            stored.write(records.encode(noted.model_dump()))
    else:
        stored.remove()


def _read(location: Location) -> LastScan | None:
    with suppress(DamagedError, ValidationError):
        return LastScan.model_validate(records.read(location))
    return None


def _key_of(manifest: Manifest) -> str:
    return records.fingerprint(manifest.model_dump())
