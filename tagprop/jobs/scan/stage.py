"""The scan stage. It leaves an inventory of the files, their tags and the owner's decisions."""

from dataclasses import replace

from tagprop.catalog.images import images_of, sizes_of, vocabulary_of
from tagprop.catalog.inventory import InventorySummary
from tagprop.collection.files import sha256_of
from tagprop.collection.survey import Survey, survey
from tagprop.collection.thesaurus import Thesaurus
from tagprop.extraction.choice import check_choice
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.encoders import with_encoders
from tagprop.jobs.scan.hashing import identify
from tagprop.jobs.scan.losses import check_listing, check_losses
from tagprop.jobs.scan.reviewing import read_decisions
from tagprop.jobs.scan.supplied import check_vectors
from tagprop.jobs.scan.tagging import tag_files
from tagprop.store.artifacts.files import File
from tagprop.store.manifest import Manifest, text_descriptor


def scan(context: Context, draft: Manifest) -> Manifest:
    settings = context.settings
    check_choice(settings)
    context.lock.confirm()
    context.store.scratch.remove()  # What a killed run left there.
    earlier = context.previous_files()
    seen = earlier or _early_files(context)
    found = survey(settings, list(earlier))
    if chosen_models(settings):
        check_listing(context, found.listing, seen)
    draft, files, thesaurus = _tagged_files(context, draft, found, earlier)
    del found
    check_losses(context, files)
    decided = read_decisions(context, files, seen, thesaurus)
    del earlier, seen
    images = images_of(files, decided.verdicts)
    vocabulary = vocabulary_of(images, settings, decided.thesaurus)
    vector_descriptors, vector_rows = check_vectors(context, draft, files, images)
    summary = InventorySummary(
        sizes=sizes_of(images, vocabulary),
        thesaurus=decided.thesaurus,
        has_examples=any(vocabulary.ids_of(image.examples) for image in images.values()),
        n_decisions=decided.n_decisions,
        renames=decided.renames,
        moves=decided.moves,
        vector_descriptors=vector_descriptors,
    )
    check_beginning(settings, summary.has_examples, text_descriptor(draft.descriptors) is not None)
    draft = draft.changed(inventory=f"inventory-{context.journal.record.id}")
    context.inventory(draft).write(files, images, vocabulary, vector_rows, summary)
    return draft


def _early_files(context: Context) -> dict[str, File]:
    """Nothing is built on an early version, but its files can be lost or edited like any others."""
    last = context.last_seen()
    return {file.path: file for file in last.catalog.files()} if last else {}


def _tagged_files(
    context: Context, draft: Manifest, found: Survey, earlier: dict[str, File]
) -> tuple[Manifest, list[File], Thesaurus]:
    """The draft with its encoders, the files in the order of their paths, and what is known of their tags."""
    draft = with_encoders(context, draft)
    if context.settings.images:
        listing = found.listing
        if context.portion:
            entries = {path: entry for path, entry in listing.images.items() if path in context.portion.paths}
            listing = replace(listing, images=entries)
        draft, files = identify(context, draft, listing, earlier)
    else:
        files = [File(path, sha256=sha256_of(path.encode())) for path in found.listing.images]
    catalog = context.previous_catalog()
    findings, thesaurus = tag_files(
        context.cluster, context.images_folder, found, files, earlier, catalog.vocabulary if catalog else ()
    )
    for note in findings.notes:
        context.journal.warn(note)
    return draft, sorted(files, key=lambda file: file.path), thesaurus
