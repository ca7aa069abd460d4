"""The scan stage. It leaves an inventory of the files, their tags and the owner's decisions.

Each step makes a table in the engine, for the steps after it:

    listed       every path in the folders, with its size and time    listing.py
    table_rows   the tag table's rows, as they are written            tag_table.py
    from_table   the tag table's tags, by the path that they match    tag_table.py
    untagged     each image file with the hash of its content         hashing.py
    files        each image file with its tags and its facts          tagging.py
    merged       one row for each content, with its files' tags       catalog/labelling.py
    vector_rows  each image's row in each file of ready-made vectors  supplied.py
    images       the rows of `merged`, with their labels              catalog/labelling.py
"""

import os

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import changed_files, load_files
from tagprop.catalog.inventory import Inventory, Sources
from tagprop.catalog.labelling import label_images, merge_copies
from tagprop.features.choice import check_choice
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan import fingerprints
from tagprop.jobs.scan.batch_tags import BatchReader
from tagprop.jobs.scan.hashing import identify_files, identify_vectors
from tagprop.jobs.scan.listing import LISTED_IMAGES, list_files
from tagprop.jobs.scan.losses import check_listing, check_losses
from tagprop.jobs.scan.reviewing import read_decisions, record_rejections
from tagprop.jobs.scan.supplied import check_vectors, match_vectors
from tagprop.jobs.scan.tag_table import match_table, parse_table
from tagprop.jobs.scan.tagging import tag_files
from tagprop.jobs.scan.words import choose_words
from tagprop.sources.folders.listing import Listing
from tagprop.sources.inputs import sources_of, words_of
from tagprop.sources.tags.keywords import rules_of
from tagprop.store.manifest import Manifest, text_descriptor


def scan(context: Context, draft: Manifest) -> Manifest:
    """Fill the workspace. If nothing has changed, return the draft with the last catalog instead."""
    settings, journal = context.settings, context.journal
    check_choice(settings)
    context.lock.confirm()
    context.store.scratch.remove()  # A killed run may have left files there.
    context.workspace.last_scan = None
    previous_catalog = context.previous_catalog()
    # The warnings of an earlier try, or of damage, must not be saved with this scan's fingerprints.
    is_clean_start = not journal.record.warnings and bool(context.previous) == bool(previous_catalog)
    reader = BatchReader(settings, sources_of(settings), reads_facts=bool(settings.images))
    words = words_of(settings)
    inputs_key = fingerprints.inputs_key(context)
    last_scan = fingerprints.reusable_scan(context, draft, inputs_key)
    if last_scan and not settings.images:
        return fingerprints.reuse_catalog(context, draft, last_scan)
    context.workspace.drop_engine()
    engine = context.workspace.engine
    listed = list_files(settings, context.cluster, engine)
    for note in listed.notes:
        journal.note(note)
    if last_scan and last_scan.sources.folders == listed.folders:
        return fingerprints.reuse_catalog(context, draft, last_scan)

    earlier = load_files(engine, previous_catalog)
    # Nothing is built on an early version, but its files can be lost or edited like any others.
    last_seen = context.last_seen()
    seen = load_files(engine, last_seen.catalog if last_seen else None)
    _find_unlisted(engine, seen, listed.failures)
    table = parse_table(settings, engine, context.store)
    table_warnings = table.notes + match_table(settings, engine)
    if chosen_models(settings):
        check_listing(context, engine, seen)
    draft = with_encoders(context, draft)
    if settings.images:
        draft = identify_files(context, engine, draft, earlier, listed.failures)
    else:
        identify_vectors(engine)

    thesaurus, tagged = tag_files(context.cluster, engine, reader, words, previous_catalog)
    record_rejections(context, tagged.rejected)
    for warning in table_warnings + tagged.remarks.all_notes():
        journal.warn(warning)
    must_retry = tagged.has_unread_sidecar or (settings.images and _has_unread_images(engine))
    engine.drop("listed", "from_table")
    check_losses(context, engine)
    merge_copies(engine)
    match_vectors(context, engine)

    decided = read_decisions(context, engine, seen, thesaurus)
    reads_text = text_descriptor(draft.descriptors) is not None
    thesaurus = choose_words(context, engine, decided, reads_text)
    labelling = label_images(engine, decided.decided_labels, settings, thesaurus)
    vector_descriptors, draft = check_vectors(context, engine, draft)
    check_beginning(settings, labelling.has_examples, reads_text)

    is_reusable = is_clean_start and inputs_key and not must_retry and not decided.moves
    context.workspace.inventory = Inventory(
        labelling=labelling,
        decided_labels=decided.decided_labels,
        table=table,
        thesaurus=thesaurus,
        changes=changed_files(engine, earlier),
        keyword_rules=rules_of(settings).key,
        n_decisions=decided.n_decisions,
        renames=decided.renames,
        moves=decided.moves,
        vector_descriptors=vector_descriptors,
        sources=Sources(key=inputs_key, folders=listed.folders) if is_reusable else None,
    )
    return draft


def _has_unread_images(engine: Engine) -> bool:
    read = "(FROM files WHERE stamp != '' AND (taken IS NOT NULL OR problem != ''))"
    return bool(engine.count(f"{LISTED_IMAGES} ANTI JOIN {read} USING (path, size, stamp)"))


def _find_unlisted(engine: Engine, seen: str, failures: dict[str, str]) -> None:
    """Make the table `unlisted`, of the known files that could not be looked at this time."""
    missing = f"SELECT path FROM {seen} ANTI JOIN {LISTED_IMAGES} USING (path)"
    paths = (os.fsdecode(path) for (path,) in engine.each(missing)) if failures else ()
    engine.put_paths("unlisted", filter(Listing(failures=failures).failed_at, paths))
