"""A look at a collection before a run: its counts, and a few of its images described in this process."""

import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.catalog.images import Sizes
from tagprop.catalog.preview import read_annotations
from tagprop.compiled import Array
from tagprop.descriptors import visual_words
from tagprop.errors import InputError
from tagprop.features.choice import check_choice, needs_codebooks, vector_files
from tagprop.features.describing import describe_files
from tagprop.features.encoders.registry import chosen_models
from tagprop.features.extractors import extractors
from tagprop.features.recipes import encoder_descriptors, pixel_descriptors, vector_descriptor
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.planning.everyday_words import uses_everyday_words, with_everyday_words
from tagprop.settings import Settings
from tagprop.sources.decoding.images import decode
from tagprop.sources.decoding.limits import Undecodable, check_size
from tagprop.sources.files import Unavailable, read_image_file, sha256_of
from tagprop.sources.survey import Survey, survey
from tagprop.store.locations import Location
from tagprop.store.manifest import Descriptor, Manifest, text_descriptor
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot

DESCRIBED, MAX_KEYWORDS_READ = 32, 2000
_PATCHES_AN_IMAGE = 100


@dataclass(frozen=True)
class Sample:
    sizes: Sizes
    descriptors: list[Descriptor]
    new_images: int
    evaluated: int
    vectors: list[Array]  # For each descriptor.
    listing_seconds: float
    codebook_seconds: float
    read_seconds: float  # These two are for one image.
    describe_seconds: float


def take_sample(settings: Settings, store: Store, published: Manifest | None) -> Sample:
    started = time.perf_counter()
    found = survey(settings)
    listing_seconds, paths = time.perf_counter() - started, list(found.listing.images)
    paths = [paths[position] for position in np.random.default_rng(0).permutation(len(paths))]
    read = paths[:MAX_KEYWORDS_READ] if settings.reads_keywords else paths
    annotations, vocabulary, _ = read_annotations(settings, found, read)
    tagged = [annotation for annotation in annotations.values() if annotation.tags]
    training = [annotation.tags for annotation in tagged if not annotation.test]
    check_choice(settings)
    read_files, read_seconds = _read(settings, found, paths)
    codebooks, codebook_seconds = _codebooks(settings, read_files)
    descriptors = pixel_descriptors(settings, codebooks)
    for model, encoder in chosen_models(settings).items():
        descriptors += encoder_descriptors(encoder, model, None)
    reads_text, listed = text_descriptor(descriptors) is not None, set(vocabulary.listed)
    check_beginning(settings, bool(training), reads_text)
    earlier = Snapshot(store, published).catalog.summary if published else None
    if uses_everyday_words(settings, reads_text, earlier, training, len(read)):
        listed.update(with_everyday_words(vocabulary.thesaurus).listed)
    described, describe_seconds = _describe(settings, descriptors, codebooks, read_files)
    for name, file in vector_files(settings).items():
        described[name] = file.take(np.arange(min(DESCRIBED, sum(1 for _ in file.paths())))).astype(
            np.float32
        )
        descriptors.append(vector_descriptor(settings, name, described[name].shape[1], ""))
    scale, known = len(paths) / len(read), _known_files(settings, store, published, found)
    n_tags, n_labels = len(listed.union(*training)), sum(map(len, training))
    size = min(map(len, described.values()))
    return Sample(
        Sizes(len(paths), round(scale * len(training)), n_tags, n_labels / max(len(training), 1)),
        descriptors,
        len(paths) - known,
        round(scale * (len(tagged) - len(training) or len(training))),
        [described[descriptor.name][:size] for descriptor in descriptors],
        listing_seconds,
        0 if known else codebook_seconds * min(visual_words.SAMPLE_IMAGES, scale * len(training)),
        read_seconds,
        read_seconds + describe_seconds,
    )


def _known_files(settings: Settings, store: Store, published: Manifest | None, found: Survey) -> int:
    """The number of files whose descriptors the store already has."""
    if not published or settings.refit or not settings.describes_as(published.settings):
        return 0
    files = Snapshot(store, published).catalog.files()
    return sum(found.listing.images.get(file.path) == (file.size, file.stamp) for file in files)


def _read(settings: Settings, found: Survey, paths: list[str]) -> tuple[dict[str, bytes], float]:
    read_files, seconds = {}, 0.0
    for path in paths[:DESCRIBED] if settings.images else ():
        with suppress(Undecodable, Unavailable):
            check_size(found.listing.images[path].size)
            started = time.perf_counter()
            data = read_image_file(Location(settings.images or "") / path)
            sha256_of(data)
            seconds += time.perf_counter() - started
            decode(data, settings.working_size, path)
            read_files[path] = data
    if settings.images and not read_files:
        raise InputError(f"None of {min(DESCRIBED, len(paths))} images that were tried could be read.")
    return read_files, seconds / max(len(read_files), 1)


def _codebooks(settings: Settings, read_files: dict[str, bytes]) -> tuple[dict[str, Array], float]:
    """Rough codebooks, and the seconds for each image of the sample."""
    if not needs_codebooks(settings):
        return {}, 0
    pixels = [decode(data, settings.working_size, path) for path, data in read_files.items()]
    patches = [visual_words.sample_patches(rgb, _PATCHES_AN_IMAGE, 0) for rgb in pixels]
    started = time.perf_counter()
    fitted = {
        kind: visual_words.fit_codebook(np.concatenate([by_kind[kind] for by_kind in patches]), size)
        for kind, size in visual_words.CODEBOOK_SIZES.items()
    }
    return fitted, (time.perf_counter() - started) / len(pixels)


def _describe(
    settings: Settings,
    descriptors: list[Descriptor],
    codebooks: dict[str, Array],
    read_files: dict[str, bytes],
) -> tuple[dict[str, Array], float]:
    manifest = Manifest(settings=settings.remembered(), descriptors=descriptors)
    by_recipe, paths = extractors(manifest, codebooks, settings.functions), list(read_files)
    describe_files(by_recipe, paths[:1], lambda row: read_files[paths[row]])  # This loads the compiled code.
    started = time.process_time()  # A model may compute on several cores here.
    described = describe_files(by_recipe, paths, lambda row: read_files[paths[row]], one_by_one=True)
    return described.by_name, (time.process_time() - started) / max(len(paths), 1)
