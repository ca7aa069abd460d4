"""From the inventory to the catalog, once it is known which images could be described."""

from dataclasses import replace
from typing import Any

from tagprop.catalog.changes import changed_files
from tagprop.catalog.decisions.log import DecisionLog
from tagprop.catalog.images import Image, images_of, vocabulary_of
from tagprop.catalog.inventory import Inventory
from tagprop.catalog.rows import checks_of, row_of, write_catalog
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.cluster.trail import ENDS_ITS_WORKER
from tagprop.collection.images import decoders
from tagprop.jobs.context import Context
from tagprop.jobs.journal import Journal
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.scan.losses import check_losses
from tagprop.store.artifacts.catalog import Catalog, CatalogSummary
from tagprop.store.artifacts.descriptors import Hole
from tagprop.store.artifacts.files import File
from tagprop.store.locations import printable, some_of
from tagprop.store.manifest import Manifest, text_descriptor


def catalogue(context: Context, draft: Manifest, ids: dict[str, int], holes: dict[int, Hole]) -> Manifest:
    """`ids` gives the row of each hash, and `holes` the rows that have no descriptors."""
    inventory, journal = context.inventory(draft), context.journal
    files = inventory.files()
    if any(ids.get(file.sha256) in holes for file in files):
        earlier = context.previous_files()
        files = [_set_aside(journal, file, earlier.get(file.path), ids, holes) for file in files]
        check_losses(context, files)
    catalog = _write(context, inventory, files, ids)
    # The only tagged images may be among those that could not be described.
    check_beginning(
        context.settings, bool(catalog.examples.nnz), text_descriptor(draft.descriptors) is not None
    )
    previous = context.previous_catalog()
    journal.record.changes = changed_files(previous.files() if previous else (), files)
    _note_moves(context, inventory.summary.moves)
    if skipped := [f"{file.path}: {file.problem}" for file in files if file.problem]:
        journal.warn(f"Skipped files, which `tagprop status` lists in full: {some_of(skipped)}.")
    has_crashes = any(file.problem == ENDS_ITS_WORKER for file in files)
    if has_crashes:
        journal.warn(
            "A file that ends its worker is tried again with more --memory, or with --retry-skipped."
        )
    return draft.changed(catalog=catalog.name, inventory="", crash_budget=context.worker_bytes * has_crashes)


def _set_aside(
    journal: Journal, file: File, old: File | None, ids: dict[str, int], holes: dict[int, Hole]
) -> File:
    """A file that could not be described is skipped. After a passing failure, its earlier image stands."""
    if (hole := holes.get(ids.get(file.sha256, -1))) is None:
        return file
    if hole.lasting:
        return replace(file, problem=hole.reason)
    if old and not old.problem and old.sha256 in ids and ids[old.sha256] not in holes:
        journal.warn(
            f"{printable(file.path)} {hole.reason}. It is kept as it was, and tried again on the next run."
        )
        return replace(file, sha256=old.sha256, embedded=old.embedded, taken=old.taken, stamp="")
    return replace(file, problem=hole.reason, stamp="")


def _write(context: Context, inventory: Inventory, files: list[File], ids: dict[str, int]) -> Catalog:
    images = images_of(files, inventory.verdicts())
    vocabulary = vocabulary_of(images, context.settings, inventory.summary.thesaurus)
    _tell_of_oddities(context.journal, images, vocabulary)
    for sha256, image in images.items():
        for file in image.files:
            file.id = ids[sha256]
    rows = [
        row_of(ids[sha256], sha256, images[sha256], vocabulary)
        for sha256 in sorted(images, key=ids.__getitem__)
    ]
    reviewed = {
        sha256: image.verdicts for sha256, image in images.items() if image.verdicts and not image.test
    }
    answered = {
        sha256: [(*drawn, right) for *drawn, right in checks_of(verdicts, vocabulary) if right is not None]
        for sha256, verdicts in reviewed.items()
    }
    summary = CatalogSummary(
        vocabulary=vocabulary.tags,
        parents=vocabulary.parents,
        decoders=decoders(),
        n_decisions=inventory.summary.n_decisions,
        renames=inventory.summary.renames,
        listed=vocabulary.listed,
        synonyms=vocabulary.thesaurus.synonyms,
        done_tagged=[row.sha256 for row in rows if row.given and images[row.sha256].is_done],
        checks={sha256: checks for sha256, checks in answered.items() if checks},
    )
    return write_catalog(context.store, files, rows, summary)


def _tell_of_oddities(journal: Journal, images: dict[str, Image], vocabulary: Vocabulary) -> None:
    tested = [image for image in images.values() if image.test]
    if copied := [image.path for image in images.values() if len(image.files) > 1]:
        journal.note(f"Images with identical copies, which share their tags: {some_of(copied)}.")
    if in_both := [
        image.path for image in tested if any(file.tags and not file.test for file in image.files)
    ]:
        journal.warn(f"Images in both splits, which count as test images only: {some_of(in_both)}.")
    if unlearnable := sorted({tag for image in tested for tag in vocabulary.outside(image.tags)}):
        journal.warn(
            f"Tags of test images that are not in the vocabulary, and are not measured: "
            f"{some_of(unlearnable)}."
        )


def _note_moves(context: Context, moves: list[dict[str, Any]]) -> None:
    try:
        log = DecisionLog(context.store.location, context.settings.decisions)
        log.record(moves)
        log.mark_store()
    except OSError as error:
        context.journal.warn(
            f"The decisions' log cannot be told of {len(moves):,} moved or edited images: {error}"
        )
