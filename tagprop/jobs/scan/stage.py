"""The scan stage. It leaves an inventory of the files, their tags and the owner's decisions."""

from tagprop.catalog.images import images_of, sizes_of, vocabulary_of
from tagprop.catalog.inventory import InventorySummary
from tagprop.collection.files import sha256_of
from tagprop.collection.survey import survey
from tagprop.collection.thesaurus import Thesaurus
from tagprop.extraction.choice import check_choice
from tagprop.extraction.encoders.registry import chosen_models
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.scan.hashing import identify
from tagprop.jobs.scan.losses import check_losses
from tagprop.jobs.scan.reviewing import read_decisions
from tagprop.jobs.scan.supplied import check_vectors
from tagprop.jobs.scan.tagging import tag_files
from tagprop.store.artifacts.files import File
from tagprop.store.manifest import Manifest


def scan(context: Context, draft: Manifest) -> Manifest:
    settings = context.settings
    check_choice(settings)
    context.lock.confirm()
    context.store.scratch.remove()  # What a killed run left there.
    earlier = context.previous_files()
    files, thesaurus = _tagged_files(context, earlier)
    check_losses(context, files)
    decided = read_decisions(context, files, earlier, thesaurus)
    del earlier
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
    if not chosen_models(settings):  # Otherwise only the loaded models can tell.
        check_beginning(settings, summary.has_examples, reads_text=False)
    draft = draft.changed(inventory=f"inventory-{context.journal.record.id}")
    context.inventory(draft).write(files, images, vocabulary, vector_rows, summary)
    return draft


def _tagged_files(context: Context, earlier: dict[str, File]) -> tuple[list[File], Thesaurus]:
    """The files in the order of their paths, and what is known of their tags."""
    found = survey(context.settings, list(earlier))
    if context.settings.images:
        files = identify(context, found.listing, earlier)
    else:
        files = [File(path, sha256=sha256_of(path.encode())) for path in found.listing.images]
    catalog = context.previous_catalog()
    findings, thesaurus = tag_files(
        context.cluster, context.images_folder, found, files, earlier, catalog.vocabulary if catalog else ()
    )
    for note in findings.notes:
        context.journal.warn(note)
    return sorted(files, key=lambda file: file.path), thesaurus
