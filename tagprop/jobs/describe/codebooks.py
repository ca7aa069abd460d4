"""The codebooks stage: visual words by k-means, from a sample of the training images."""

import os
from functools import partial

import numpy as np

from tagprop.catalog.labelling import count_images
from tagprop.cluster.trail import ENDS_ITS_WORKER, Trail
from tagprop.descriptors import paper, visual_words
from tagprop.descriptors.visual_words import SAMPLE_IMAGES, SAMPLE_PATCHES
from tagprop.errors import InputError, RunError
from tagprop.features.choice import needs_codebooks
from tagprop.jobs.context import Context
from tagprop.jobs.planning.beginning import fits_on_untagged
from tagprop.settings import Settings
from tagprop.sources.decoding.contents import still
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import Unavailable, read_image_file
from tagprop.store.arrays import Chunking
from tagprop.store.artifact_folder import TaskOutput
from tagprop.store.artifacts.descriptors import Codebooks, CodebooksSummary, Patches
from tagprop.store.files.locations import Location, some_of
from tagprop.store.manifest import Fit, Manifest
from tagprop.store.records import fingerprint

OUTGROWN_FACTOR = 3

Sample = dict[str, str]  # The path of each hash.


def codebooks(context: Context, draft: Manifest) -> Manifest:
    if draft.catalog:  # The scan found no change.
        return draft
    settings = context.settings
    with context.workspace.engine.scratch() as engine:
        is_few = fits_on_untagged(settings, count_images(engine, "training"))
        is_training = "NOT test" if is_few else "training"
        n_training = count_images(engine, is_training)
        engine.put_texts("sampled", "prefix", draft.fit.sampled)
        sampled_tests = f"merged SEMI JOIN sampled ON left(content, {Fit.PREFIX_LENGTH}) = prefix WHERE test"
        leaked = [path for (path,) in engine.rows(f"SELECT shown FROM {sampled_tests} ORDER BY path")]
    if settings.refit or not draft.fit.training_images:
        embeddings = [
            descriptor.changed(scale=None) for descriptor in draft.descriptors if descriptor.encoder
        ]
        draft = draft.changed(fit=Fit(training_images=n_training), descriptors=embeddings)
    fit = draft.fit
    if leaked and fit.sampled:
        raise InputError(
            f"{len(leaked)} of the images that the codebooks and scales were fitted on, such as "
            f"{leaked[0]}, are now test images, which would flatter the measures. "
            "Run with --refit."
        )
    if n_training >= OUTGROWN_FACTOR * fit.training_images:
        context.journal.warn(
            f"The codebooks and scales were fitted on {fit.training_images:,} training images, and there are "
            f"now {n_training:,}. A run with --refit would renew them, and describe every image again."
        )
    if not needs_codebooks(settings):
        return draft.changed(fit=fit.changed(codebooks=""))
    colours = ["managed"] * settings.colour_profiles
    config_hash = fingerprint(paper.VERSIONS[paper.VISUAL_WORDS], settings.working_size, *colours)
    if fit.config_hash == config_hash and fit.codebooks and context.store.artifact(fit.codebooks).is_whole():
        return draft
    # The order of hashes is a seeded shuffle that does not depend on names or on other images.
    first = f"SELECT content, path FROM images WHERE {is_training} ORDER BY content LIMIT {SAMPLE_IMAGES}"
    sample = {sha256: os.fsdecode(path) for sha256, path in engine.rows(first)}
    fitted, sample = _fit_on_what_can_be_read(context, config_hash, sample)
    return draft.changed(
        fit=fit.changed(codebooks=fitted.name, config_hash=config_hash).with_sample(list(sample))
    )


def _fit_on_what_can_be_read(context: Context, config_hash: str, wanted: Sample) -> tuple[Codebooks, Sample]:
    """Codebooks are named for the images that went into them, so that a refit tries the others again."""
    sample = wanted
    while True:
        fitted = context.store.artifact_for(Codebooks, config_hash, *sample)
        if fitted.is_whole() or not (missed := _fit(context, fitted, sample)):
            break
        sample = {sha256: path for sha256, path in sample.items() if sha256 not in missed}
        if 2 * len(sample) < len(wanted):
            raise RunError(
                "Most of the images that the codebooks are fitted on could not be read, or needed more "
                f"memory than a worker has: {_left_out(wanted, sample)}."
            )
    if sample != wanted:
        context.journal.warn(
            "The codebooks are fitted without some images that could not be read this time: "
            f"{_left_out(wanted, sample)}. A run with --refit would use them."
        )
    return fitted, sample


def _left_out(wanted: Sample, sample: Sample) -> str:
    return some_of([path for sha256, path in wanted.items() if sha256 not in sample])


def _fit(context: Context, fitted: Codebooks, sample: Sample) -> set[str]:
    """Write the codebooks, or else give the hashes of the images that failed for a reason that may pass."""
    store, files = context.store, list(sample.items())
    chunking, patches = Chunking.of(len(files), 0, SAMPLE_IMAGES), store.artifact_for(Patches, fitted.name)
    batches = [(number, files[chunking.row_range(number)]) for number in range(len(chunking))]
    n_patches = SAMPLE_PATCHES // len(files)
    take = partial(_sample_patches, patches, context.settings, n_patches)
    if missed := set().union(*context.cluster.map_files("codebooks-sample", take, batches, store.scratch)):
        return missed
    used = [number for number in range(len(chunking)) if patches.result(number)]
    if not used:
        raise InputError("There is no tagged image to learn from: none of them could be decoded.")
    kinds = list(visual_words.CODEBOOK_SIZES)
    context.cluster.fill(
        "codebooks-kmeans", fitted, len(kinds), partial(_k_means, patches, used, fitted, kinds)
    )
    fitted.seal(len(kinds), CodebooksSummary(kinds=kinds))
    patches.remove()
    return set()


def _sample_patches(
    patches: Patches,
    settings: Settings,
    n_patches: int,
    trail: Trail,
    batch: tuple[int, list[tuple[str, str]]],
) -> list[str]:
    """Write one task's output, or else give the hashes of the images that were missed."""
    number, files = batch
    if patches.has_output(number):
        return []
    found, missed = [], []
    for sha256, path in files:
        try:
            with trail.at(path):
                content = read_image_file(Location(settings.images or "") / path, sha256)
                rgb = still(content, settings.working_size, path, managed=settings.colour_profiles)
                found.append(visual_words.sample_patches(rgb, n_patches, seed=int(sha256[-8:], 16)))
        except (Unavailable, MemoryError, OSError):
            missed.append(sha256)
        except Undecodable as error:  # The describe stage meets the same file, and reports it.
            if str(error) == ENDS_ITS_WORKER:
                missed.append(sha256)
    if not missed:
        output = patches.output(number)
        for kind in visual_words.CODEBOOK_SIZES if found else ():
            patches.of(kind, number).write_whole(output, np.concatenate([by_kind[kind] for by_kind in found]))
        output.finish(len(found))
    return missed


def _k_means(
    patches: Patches, used: list[int], fitted: Codebooks, kinds: list[str], output: TaskOutput
) -> None:
    kind = kinds[output.number]
    sample = np.concatenate([patches.of(kind, number).whole() for number in used])
    fitted.array(kind).write_whole(
        output, visual_words.fit_codebook(sample, visual_words.CODEBOOK_SIZES[kind])
    )
