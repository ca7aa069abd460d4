"""The scan stage. It leaves an inventory of the files, their tags and the owner's decisions."""

import os

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import changed_files, load_files
from tagprop.catalog.inventory import InventorySummary, Sources
from tagprop.catalog.labelling import label_images
from tagprop.features.choice import check_choice
from tagprop.features.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan import fingerprints
from tagprop.jobs.scan.hashing import identify, identify_vectors
from tagprop.jobs.scan.listing import IMAGE, list_files
from tagprop.jobs.scan.losses import check_listing, check_losses
from tagprop.jobs.scan.reviewing import read_decisions
from tagprop.jobs.scan.supplied import check_vectors, match_vectors
from tagprop.jobs.scan.tagging import load_table, tag_files
from tagprop.jobs.scan.words import choose_words
from tagprop.sources.folders.listing import Listing
from tagprop.sources.survey import sources_of, words_of
from tagprop.sources.tags.keywords import rules_of
from tagprop.store.manifest import Manifest, text_descriptor


def scan(context: Context, draft: Manifest) -> Manifest:
    """Gives a draft with an inventory, or where nothing has changed, with the last catalog."""
    settings = context.settings
    check_choice(settings)
    context.lock.confirm()
    context.store.scratch.remove()  # What a killed run left there.
    fingerprints.set_pending(context, None)
    # The warnings of an earlier try, and those of damage, must not be kept as this scan's.
    is_usual = not context.journal.record.warnings and bool(context.previous) == bool(
        context.previous_catalog()
    )
    sources, words, key = sources_of(settings), words_of(settings), fingerprints.inputs_key(context)
    last = fingerprints.reusable_scan(context, draft, key)
    if last and not settings.images:
        return fingerprints.reuse_catalog(context, draft, last)
    with context.engine() as engine:
        listed = list_files(context, engine)
        if last and last.sources.folders == listed.folders:
            return fingerprints.reuse_catalog(context, draft, last)
        earlier = load_files(engine, context.previous_catalog())
        # Nothing is built on an early version, but its files can be lost or edited like any others.
        last_seen = context.last_seen()
        seen = load_files(engine, last_seen.catalog if last_seen else None)
        _find_unlisted(engine, seen, listed.failures)
        notes = load_table(context, engine)
        draft = _identify(context, engine, draft, earlier, seen, listed.failures)
        more_notes, thesaurus, has_unread = tag_files(context, engine, sources, words, earlier)
        for note in notes + more_notes:
            context.journal.warn(note)
        is_settled = is_usual and key and not (has_unread or (settings.images and _has_unread_images(engine)))
        engine.drop("listed")
        check_losses(context, engine)
        match_vectors(context, engine)
        decided = read_decisions(context, engine, seen, thesaurus)
        reads_text = text_descriptor(draft.descriptors) is not None
        thesaurus = choose_words(context, engine, decided, reads_text)
        labelling = label_images(engine, decided.decided_labels, settings, thesaurus)
        vector_descriptors, stamps = check_vectors(context, engine, draft)
        read = Sources(key=key, folders=listed.folders, listing_seconds=listed.seconds)
        summary = InventorySummary(
            labelling=labelling,
            thesaurus=thesaurus,
            changes=changed_files(engine, earlier),
            keyword_rules=rules_of(settings).key,
            n_decisions=decided.n_decisions,
            renames=decided.renames,
            moves=decided.moves,
            vector_descriptors=vector_descriptors,
            sources=read if is_settled and not decided.moves else None,
        )
        check_beginning(settings, labelling.has_examples, reads_text)
        draft = draft.changed(inventory=f"inventory-{context.journal.record.id}", vector_stamps=stamps)
        context.inventory(draft).write(engine, decided.decided_labels, summary)
    return draft


def _identify(
    context: Context, engine: Engine, draft: Manifest, earlier: str, seen: str, failures: dict[str, str]
) -> Manifest:
    """Make the table `untagged`. Gives the draft with its encoders."""
    if chosen_models(context.settings):
        check_listing(context, engine, seen)
    draft = with_encoders(context, draft)
    if context.settings.images:
        return identify(context, engine, draft, earlier, failures)
    identify_vectors(engine)
    return draft


def _has_unread_images(engine: Engine) -> bool:
    read = "(FROM files WHERE stamp != '' AND (taken IS NOT NULL OR problem != ''))"
    return bool(engine.count(f"listed ANTI JOIN {read} USING (path, size, stamp) WHERE kind = '{IMAGE}'"))


def _find_unlisted(engine: Engine, seen: str, failures: dict[str, str]) -> None:
    """Make the table `unlisted`, of the known files that could not be looked at this time."""
    missing = f"SELECT path FROM {seen} ANTI JOIN (FROM listed WHERE kind = '{IMAGE}') USING (path)"
    paths = (os.fsdecode(path) for (path,) in engine.each(missing)) if failures else ()
    engine.put_paths("unlisted", filter(Listing(failures=failures).failed_at, paths))
