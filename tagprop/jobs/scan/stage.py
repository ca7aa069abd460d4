"""The scan stage. It leaves an inventory of the files, their tags and the owner's decisions."""

import os

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import changed_files, load_files
from tagprop.catalog.inventory import InventorySummary
from tagprop.catalog.labelling import label_images
from tagprop.collection.folders import Listing
from tagprop.collection.survey import sources_of, words_of
from tagprop.collection.thesaurus import Thesaurus
from tagprop.extraction.choice import check_choice
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan.hashing import identify, identify_vectors
from tagprop.jobs.scan.listing import IMAGE, list_files
from tagprop.jobs.scan.losses import check_listing, check_losses
from tagprop.jobs.scan.reviewing import read_decisions
from tagprop.jobs.scan.supplied import check_vectors, match_vectors
from tagprop.jobs.scan.tagging import load_table, tag_files
from tagprop.store.manifest import Manifest, text_descriptor


def scan(context: Context, draft: Manifest) -> Manifest:
    settings = context.settings
    check_choice(settings)
    context.lock.confirm()
    context.store.scratch.remove()  # What a killed run left there.
    with context.engine() as engine:
        earlier = load_files(engine, context.previous_catalog())
        # Nothing is built on an early version, but its files can be lost or edited like any others.
        last = context.last_seen()
        seen = load_files(engine, last.catalog if last else None)
        draft, thesaurus = _find_files(context, engine, draft, earlier, seen)
        check_losses(context, engine)
        match_vectors(context, engine)
        decided = read_decisions(context, engine, seen, thesaurus)
        labelling = label_images(engine, decided.verdicts, settings, decided.thesaurus)
        vector_descriptors, stamps = check_vectors(context, engine, draft)
        summary = InventorySummary(
            labelling=labelling,
            thesaurus=decided.thesaurus,
            changes=changed_files(engine, earlier),
            n_decisions=decided.n_decisions,
            renames=decided.renames,
            moves=decided.moves,
            vector_descriptors=vector_descriptors,
        )
        check_beginning(settings, labelling.has_examples, text_descriptor(draft.descriptors) is not None)
        draft = draft.changed(inventory=f"inventory-{context.journal.record.id}", vector_stamps=stamps)
        context.inventory(draft).write(engine, decided.verdicts, summary)
    return draft


def _find_files(
    context: Context, engine: Engine, draft: Manifest, earlier: str, seen: str
) -> tuple[Manifest, Thesaurus]:
    """Make the table `files`. Gives the draft with its encoders, and what is known of the tags themselves."""
    settings = context.settings
    sources, words, failures = sources_of(settings), words_of(settings), list_files(context, engine)
    _find_unlisted(engine, seen, failures)
    notes = load_table(context, engine)
    if chosen_models(settings):
        check_listing(context, engine, seen)
    draft = with_encoders(context, draft)
    if settings.images:
        draft = identify(context, engine, draft, earlier, failures)
    else:
        identify_vectors(engine)
    more_notes, thesaurus = tag_files(context, engine, sources, words, earlier)
    for note in notes + more_notes:
        context.journal.warn(note)
    engine.drop("listed")
    return draft, thesaurus


def _find_unlisted(engine: Engine, seen: str, failures: dict[str, str]) -> None:
    """Make the table `unlisted`, of the known files that could not be looked at this time."""
    missing = f"SELECT path FROM {seen} ANTI JOIN (FROM listed WHERE kind = '{IMAGE}') USING (path)"
    paths = (os.fsdecode(path) for (path,) in engine.each(missing)) if failures else ()
    engine.put_paths("unlisted", filter(Listing(failures=failures).failed_at, paths))
