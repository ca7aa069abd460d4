"""A look at a collection before a run: its counts, and a few of its images described in this process."""

import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.catalog.preview import read_annotations
from tagprop.cluster.trail import Unavailable, read_image_file, sha256_of
from tagprop.collection.images import Undecodable, check_size, decode
from tagprop.collection.survey import Survey, survey
from tagprop.compiled import Array
from tagprop.descriptors import visual_words
from tagprop.errors import InputError
from tagprop.extraction.extractors import (
    Batches,
    encoder_names,
    extractors,
    needs_codebooks,
    pixel_descriptors,
    vector_descriptor,
    vector_files,
)
from tagprop.jobs.describe import codebooks as fitting
from tagprop.jobs.describe.encoders import probe
from tagprop.jobs.planning.memory import Sizes
from tagprop.settings import Settings
from tagprop.store.locations import Location
from tagprop.store.manifest import Descriptor, Manifest
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot

DESCRIBED, MOST_KEYWORDS_READ = 32, 2000
_PATCHES_AN_IMAGE = 100


@dataclass(frozen=True)
class Sample:
    sizes: Sizes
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
    paths = [paths[place] for place in np.random.default_rng(0).permutation(len(paths))]
    read = paths[:MOST_KEYWORDS_READ] if settings.reads_keywords else paths
    annotations = read_annotations(settings, found, read)[0].values()
    tagged = [annotation for annotation in annotations if annotation.tags]
    training = [annotation.tags for annotation in tagged if not annotation.test]
    if not training:
        raise InputError(
            f"There is no tagged image to learn from among the {len(read):,} that were looked at."
        )
    contents, read_seconds = _read(settings, found, paths)
    codebooks, codebook_seconds = _codebooks(settings, contents)
    descriptors = pixel_descriptors(settings, codebooks)
    descriptors += [own for model in encoder_names(settings) for own in probe((model, None))]
    described, describe_seconds = _describe(settings, descriptors, codebooks, contents)
    for name, file in vector_files(settings).items():
        described[name] = file.take(np.arange(min(DESCRIBED, len(file.paths())))).astype(np.float32)
        descriptors.append(vector_descriptor(settings, name, described[name].shape[1], ""))
    scale, known = len(paths) / len(read), _known_files(settings, store, published, found)
    n_tags, n_tags = len({tag for own in training for tag in own}), sum(map(len, training))
    size = min(map(len, described.values()))
    return Sample(
        Sizes(len(paths), round(scale * len(training)), n_tags, n_tags / len(training), descriptors),
        len(paths) - known,
        round(scale * (len(tagged) - len(training) or len(training))),
        [described[own.name][:size] for own in descriptors],
        listing_seconds,
        0 if known else codebook_seconds * min(fitting.SAMPLE_IMAGES, scale * len(training)),
        read_seconds,
        read_seconds + describe_seconds,
    )


def _known_files(settings: Settings, store: Store, published: Manifest | None, found: Survey) -> int:
    """Those whose descriptors the store already has."""
    describing = ("descriptors", "vectors", "functions", "working_size")
    if (
        not published
        or settings.refit
        or any(published.settings[name] != settings.remembered()[name] for name in describing)
    ):
        return 0
    files = Snapshot(store, published).catalog.files()
    return sum(found.listing.images.get(file.path) == (file.size, file.stamp) for file in files)


def _read(settings: Settings, found: Survey, paths: list[str]) -> tuple[dict[str, bytes], float]:
    contents, seconds = {}, 0.0
    for path in paths[:DESCRIBED] if settings.images else ():
        with suppress(Undecodable, Unavailable):
            check_size(found.listing.images[path].size)
            started = time.perf_counter()
            content = read_image_file(Location(settings.images or "") / path)
            sha256_of(content)
            seconds += time.perf_counter() - started
            decode(content, settings.working_size, path)
            contents[path] = content
    if settings.images and not contents:
        raise InputError(f"None of {min(DESCRIBED, len(paths))} images that were tried could be read.")
    return contents, seconds / max(len(contents), 1)


def _codebooks(settings: Settings, contents: dict[str, bytes]) -> tuple[dict[str, Array], float]:
    """Rough ones, and the seconds for each image of the sample."""
    if not needs_codebooks(settings):
        return {}, 0
    pixels = [decode(content, settings.working_size, path) for path, content in contents.items()]
    patches = [visual_words.sample_patches(rgb, _PATCHES_AN_IMAGE, 0) for rgb in pixels]
    started = time.perf_counter()
    fitted = {
        kind: visual_words.fit_codebook(np.concatenate([own[kind] for own in patches]), size)
        for kind, size in visual_words.CODEBOOK_SIZES.items()
    }
    return fitted, (time.perf_counter() - started) / len(pixels)


def _describe(
    settings: Settings, descriptors: list[Descriptor], codebooks: dict[str, Array], contents: dict[str, bytes]
) -> tuple[dict[str, Array], float]:
    manifest = Manifest(settings=settings.remembered(), descriptors=descriptors)
    makers = extractors(manifest, codebooks, settings.functions).values()
    for files in (list(contents.items())[:1], list(contents.items())):  # The first loads the kernels.
        started, batches = time.perf_counter(), [Batches(maker, len(files)) for maker in makers]
        for row, (path, content) in enumerate(files):
            pixels = {size: decode(content, size, path) for size in {maker.size for maker in makers}}
            for maker, batch in zip(makers, batches, strict=True):
                batch.add(row, pixels[maker.size])
        described = {name: vectors for batch in batches for name, vectors in batch.finish().items()}
    return described, (time.perf_counter() - started) / max(len(contents), 1)
