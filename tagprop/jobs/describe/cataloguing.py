"""From the inventory to the catalog, once it is known which images could be described."""

from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from tagprop.catalog.boxes import write_boxes
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import changed_files, files_from, load_files, table_of
from tagprop.catalog.inventory import LastScan
from tagprop.catalog.labelling import Labelling, label_images, merge_copies
from tagprop.catalog.partitions import plan_partitions
from tagprop.cluster.trail import ENDS_ITS_WORKER
from tagprop.jobs.context import Context
from tagprop.jobs.index.arranging import arranged
from tagprop.jobs.journal import Journal
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.rounds import map_in_rounds
from tagprop.jobs.scan.losses import check_losses
from tagprop.sources.decoding import films
from tagprop.store.artifacts.descriptors import Hole
from tagprop.store.catalog.files import File
from tagprop.store.catalog.tables import Partition
from tagprop.store.catalog.writing import write_catalog, write_partition
from tagprop.store.files.locations import printable
from tagprop.store.manifest import Manifest, text_descriptor

_MAX_PARTITIONS_AT_ONCE = 16  # The driver holds their rows, about 20 MB of each.


def catalogue(context: Context, engine: Engine, draft: Manifest, holes: dict[int, Hole]) -> Manifest:
    """The engine has the inventory's tables and `ids`. `holes` are the rows that have no descriptors."""
    found, journal = context.workspace.inventory, context.journal
    labelling, changes = found.labelling, found.changes
    engine.put_table("holes", pa.table({"id": pa.array(list(holes), pa.int32())}))
    engine.make("undescribed", "FROM ids SEMI JOIN holes USING (id) SEMI JOIN merged USING (content)")
    if engine.count("undescribed"):
        earlier = load_files(engine, context.previous_catalog())
        _set_aside(journal, engine, earlier, holes)
        check_losses(context, engine)
        merge_copies(engine)
        labelling = label_images(engine, found.decided_labels, context.settings, found.thesaurus)
        changes = changed_files(engine, earlier)
    for note in labelling.notes:
        journal.note(note)
    for warning in labelling.warnings:
        journal.warn(warning)
    summary = labelling.summary.model_copy(
        update={
            "n_decisions": found.n_decisions,
            "renames": found.renames,
            "decoders": context.decoders,
            "keyword_rules": found.keyword_rules,
        }
    )
    with arranged(context, engine, draft) as draft:
        partitions = _write_partitions(context, engine, labelling)
        catalog = write_catalog(context.store.artifacts_folder, summary, labelling.checks, partitions)
        boxes = write_boxes(context.store, engine)
    # The only tagged images may be among those that could not be described.
    has_examples = bool(catalog.example_counts.any())
    check_beginning(context.settings, has_examples, text_descriptor(draft.descriptors) is not None)
    journal.record.changes = changes
    _note_moves(context, found.moves)
    if n_films := engine.value("SELECT count(*) FROM files WHERE problem = ?", films.NEEDS_EXTRA):
        journal.warn(f"Films that were left out: {n_films:,}. To tag them too: {films.INSTALL_COMMAND}")
    others = f"problem NOT IN ('', '{films.NEEDS_EXTRA}')"
    if skipped := engine.some_of(f"SELECT shown || ': ' || problem FROM files WHERE {others} ORDER BY path"):
        journal.warn(f"Skipped files, which `tagprop status` lists in full: {skipped}.")
    has_crashes = bool(engine.value("SELECT count(*) FROM files WHERE problem = ?", ENDS_ITS_WORKER))
    if has_crashes:
        journal.warn(
            "A file that ends its worker is tried again with more --memory, or with --retry-skipped."
        )
    # An image that had a blank row, or may be described next time, makes this run unlike the next.
    blank_before = context.previous.manifest.blank_ids if context.previous else {}
    has_blank = any(ids for config_hash, ids in draft.blank_ids.items() if config_hash not in blank_before)
    if (
        found.sources
        and not has_blank
        and all(holes[row_id].lasting for _, row_id in engine.each("FROM undescribed"))
    ):
        warnings = journal.record.warnings
        context.workspace.last_scan = LastScan(
            sources=found.sources, sizes=labelling.sizes, warnings=warnings
        )
    return draft.changed(
        catalog=catalog.name,
        boxes=boxes,
        tag_rows=found.table.keep(engine),
        crash_budget=context.worker_bytes * has_crashes,
    )


def _write_partitions(context: Context, engine: Engine, labelling: Labelling) -> list[Partition]:
    plan = plan_partitions(engine, labelling, context.previous_catalog())
    write = partial(write_partition, context.store.artifacts_folder)
    at_once = min(context.cluster.threads, _MAX_PARTITIONS_AT_ONCE)
    return [
        *plan.kept,
        *map_in_rounds(context.cluster, "describe-catalog", write, plan.new, plan.n_new, at_once),
    ]


def _set_aside(journal: Journal, engine: Engine, earlier: str, holes: dict[int, Hole]) -> None:
    """A file that could not be described is skipped. After a passing failure, its earlier image stands."""
    affected = "(FROM files SEMI JOIN undescribed USING (content))"
    usable = f"""(
        FROM {earlier} SEMI JOIN {affected} USING (path)
        SEMI JOIN (FROM ids ANTI JOIN holes USING (id)) USING (content) WHERE problem = ''
    )"""
    earlier_files = {file.path: file for file in files_from(engine, usable)}
    hole_of = {sha256: holes[row_id] for sha256, row_id in engine.each("FROM undescribed")}
    files = [
        _without_image(journal, file, earlier_files.get(file.path), hole_of[file.sha256])
        for file in files_from(engine, affected)
    ]
    engine.make("described", "FROM files ANTI JOIN undescribed USING (content)")
    engine.append("described", table_of(files))
    engine.run("ALTER TABLE described RENAME TO files")


def _without_image(journal: Journal, file: File, old: File | None, hole: Hole) -> File:
    if hole.lasting:
        return replace(file, problem=hole.reason)
    if old:
        journal.warn(
            f"{printable(file.path)} {hole.reason}. It is kept as it was, and tried again on the next run."
        )
        return replace(
            file, sha256=old.sha256, embedded=old.embedded, taken=old.taken, facts=old.facts, stamp=""
        )
    return replace(file, problem=hole.reason, stamp="")


def _note_moves(context: Context, moves: list[dict[str, Any]]) -> None:
    try:
        log = DecisionLog(context.store.location, context.settings.decisions)
        log.record(moves)
        log.mark_store()
    except OSError as error:
        context.journal.warn(
            f"The decisions' log cannot be told of {len(moves):,} moved or edited images: {error}"
        )
