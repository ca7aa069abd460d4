"""The codebooks stage: visual words by k-means, from a sample of the training images."""

from functools import partial

import numpy as np

from tagprop.cluster.trail import Trail, Unavailable, read_image_file
from tagprop.collection.images import Undecodable, decode
from tagprop.descriptors import paper, visual_words
from tagprop.errors import InputError
from tagprop.extraction.extractors import needs_codebooks
from tagprop.jobs.rows import images_of, vocabulary_of
from tagprop.jobs.state import Run
from tagprop.store.arrays import Chunking, StoredArray, write_whole
from tagprop.store.locations import Location, printable
from tagprop.store.manifest import Fit
from tagprop.store.pieces import Part, Piece
from tagprop.store.records import fingerprint

SAMPLE_IMAGES = 750
SAMPLE_PATCHES = 75_000
OUTGROWN_FACTOR = 3


def codebooks(run: Run) -> None:
    images = images_of(run)
    vocabulary = vocabulary_of(images, run.settings)
    training = [
        content for content, image in images.items() if not image.test and vocabulary.ids_of(image.tags)
    ]
    if run.settings.refit or not run.draft.fit.training_images:
        run.draft.fit, run.draft.descriptors = Fit(training_images=len(training)), []
    fit, fitted_on = run.draft.fit, set(run.draft.fit.contents)
    leaked = [
        image.path for content, image in images.items() if image.test and Fit.mark(content) in fitted_on
    ]
    if leaked:
        raise InputError(
            f"{len(leaked)} of the images that the codebooks and scales were fitted on, such as "
            f"{printable(leaked[0])}, are now test images, which would flatter the measures. Run "
            "with --refit."
        )
    if len(training) >= OUTGROWN_FACTOR * fit.training_images:
        run.warn(
            f"The codebooks and scales were fitted on {fit.training_images:,} training images, "
            "and there are now "
            f"{len(training):,}. A run with --refit would renew them, and describe every image again."
        )
    recipe = fingerprint(paper.VERSIONS["words"], run.settings.working_size)
    if not needs_codebooks(run.settings):
        fit.codebooks = ""
    elif fit.recipe != recipe or not fit.codebooks or not run.store.piece(fit.codebooks).is_whole():
        # The order of hashes is a seeded shuffle that does not depend on names or on other images.
        sample = sorted(training)[:SAMPLE_IMAGES]
        fit.codebooks, fit.recipe = (
            _fit(run, recipe, [(images[content].path, content) for content in sample]),
            recipe,
        )
        fit.remember(sample)


def _fit(run: Run, recipe: str, sample: list[tuple[str, str]]) -> str:
    contents = [content for _, content in sample]
    piece = run.store.piece_for("codebooks", recipe, contents)
    if piece.is_whole():
        return piece.name
    chunking = Chunking.of(len(sample), 0, SAMPLE_IMAGES)
    patches = run.store.piece_for("patches", recipe, contents)
    finished = patches.finished_parts()
    chunks = [
        (index, sample[chunking.row_range(index)]) for index in range(len(chunking)) if index not in finished
    ]
    root, count = Location(run.settings.images or ""), SAMPLE_PATCHES // len(sample)
    take = partial(_sample_patches, patches, root, run.settings.working_size, count)
    run.cluster.map_files("codebooks-sample", take, chunks, run.store.scratch)
    used = [index for index in range(len(chunking)) if patches.result(index)]
    if not used:
        raise InputError("There is no tagged image to learn from: none of them could be decoded.")
    kinds = list(visual_words.CODEBOOK_SIZES)
    run.cluster.fill("codebooks-kmeans", piece, len(kinds), partial(_cluster_patches, patches, used, kinds))
    piece.seal(len(kinds), {"kinds": kinds})
    patches.remove()
    return piece.name


def _sample_patches(
    piece: Piece,
    root: Location,
    size: int,
    count: int,
    trail: Trail,
    chunk: tuple[int, list[tuple[str, str]]],
) -> None:
    index, files = chunk
    if piece.has_part(index):
        return
    found = []
    for path, content in files:
        try:
            with trail.at(path):
                rgb = decode(read_image_file(root / path, content), size, path)
                found.append(visual_words.sample_patches(rgb, count, seed=int(content[-8:], 16)))
        except (Undecodable, Unavailable, MemoryError):
            continue  # The describe stage meets the same file, and reports it.
    part = piece.part(index)
    for kind in visual_words.CODEBOOK_SIZES if found else ():
        write_whole(part, f"{kind}-{index}", np.concatenate([own[kind] for own in found]))
    part.finish(len(found))


def _cluster_patches(patches: Piece, used: list[int], kinds: list[str], part: Part) -> None:
    kind = kinds[part.number]
    sample = np.concatenate([StoredArray(patches, f"{kind}-{index}").whole() for index in used])
    write_whole(part, kind, visual_words.fit_codebook(sample, visual_words.CODEBOOK_SIZES[kind]))
