"""A look at a collection before a run: its counts, and a few of its images described in this process."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import load_files
from tagprop.catalog.images import Sizes
from tagprop.compiled import Array
from tagprop.descriptors import visual_words
from tagprop.errors import InputError
from tagprop.features.choice import check_choice, needs_codebooks, vector_files
from tagprop.features.config_hashes import encoder_descriptors, pixel_descriptors, vector_descriptor
from tagprop.features.describing import describe_files
from tagprop.features.encoders.registry import chosen_models
from tagprop.features.extractors import extractors
from tagprop.features.faces.describing import plan_faces
from tagprop.features.regions import plan_regions
from tagprop.jobs.planning.beginning import check_beginning
from tagprop.jobs.scan.listing import LISTED_IMAGES
from tagprop.jobs.scan.preview import Preview, open_preview
from tagprop.jobs.scan.words import uses_everyday_words, with_everyday_words
from tagprop.settings import Settings
from tagprop.sources.decoding.contents import Content, check_file_size, still
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import Unavailable, read_image_file, sha256_of
from tagprop.store.files.locations import Location
from tagprop.store.manifest import Descriptor, Manifest, text_descriptor
from tagprop.store.root import Store
from tagprop.store.snapshot import Snapshot

_N_DESCRIBED, _MAX_HEADERS_READ = 32, 2000
_PATCHES_PER_IMAGE = 100


@dataclass(frozen=True)
class Sample:
    sizes: Sizes
    descriptors: list[Descriptor]
    new_images: int
    evaluated: int
    vectors: list[Array]  # For each descriptor.
    item_bytes: float  # Of one image's regions, frames and faces.
    listing_seconds: float
    codebook_seconds: float
    read_seconds: float  # For one image.
    describe_seconds: float  # For one image.


def take_sample(settings: Settings, store: Store, published: Manifest | None) -> Sample:
    started = time.perf_counter()
    with open_preview(settings) as preview:
        previous = Snapshot(store, published) if published else None
        return _sample_of(settings, preview, previous, listing_seconds=time.perf_counter() - started)


def _sample_of(
    settings: Settings, preview: Preview, previous: Snapshot | None, listing_seconds: float
) -> Sample:
    engine, n_images = preview.engine, preview.n_images
    n_read = min(n_images, _MAX_HEADERS_READ) if settings.reads_keywords else n_images
    vocabulary, _ = preview.read_tags(n_read)
    n_training = engine.value("SELECT count(DISTINCT path) FROM file_tags WHERE NOT test")
    n_test = engine.value("SELECT count(DISTINCT path) FROM file_tags WHERE test")
    check_choice(settings)

    read_files, read_seconds = _read(settings, engine)
    codebooks, codebook_seconds = _codebooks(settings, read_files)
    descriptors = pixel_descriptors(settings, codebooks)
    for model, encoder in chosen_models(settings).items():
        descriptors += encoder_descriptors(encoder, model, None)
    reads_text = text_descriptor(descriptors) is not None
    check_beginning(settings, n_training > 0, reads_text)

    tags = {
        *vocabulary.listed,
        *(tag for (tag,) in engine.rows("SELECT DISTINCT tag FROM file_tags WHERE NOT test")),
    }
    training_tags = (its_tags for _, its_tags in preview.tags_by_path("NOT test"))
    earlier = previous.catalog.summary if previous else None
    if uses_everyday_words(settings, reads_text, earlier, training_tags, n_read):
        tags.update(with_everyday_words(vocabulary.thesaurus).listed)

    described, describe_seconds = _describe(settings, descriptors, codebooks, read_files)
    for name, file in vector_files(settings).items():
        n_rows = sum(1 for _ in file.paths())
        described[name] = file.take(np.arange(min(_N_DESCRIBED, n_rows))).astype(np.float32)
        descriptors.append(vector_descriptor(settings, name, described[name].shape[1], ""))
    n_described = min(map(len, described.values()))

    scale, n_known = n_images / n_read, _count_known_files(settings, engine, previous)
    tags_per_image = engine.count("file_tags WHERE NOT test") / max(n_training, 1)
    n_codebook_images = 0 if n_known else min(visual_words.SAMPLE_IMAGES, scale * n_training)
    return Sample(
        sizes=Sizes(n_images, round(scale * n_training), len(tags), tags_per_image),
        descriptors=descriptors,
        new_images=n_images - n_known,
        evaluated=round(scale * (n_test or n_training)),
        vectors=[described[descriptor.name][:n_described] for descriptor in descriptors],
        item_bytes=sum(
            sum(map(len, rows)) / len(rows) for rows in described.values() if rows.dtype.hasobject
        ),
        listing_seconds=listing_seconds,
        codebook_seconds=codebook_seconds * n_codebook_images,
        read_seconds=read_seconds,
        describe_seconds=read_seconds + describe_seconds,
    )


def _count_known_files(settings: Settings, engine: Engine, previous: Snapshot | None) -> int:
    """The number of files whose descriptors the store already has."""
    if not previous or settings.refit or not settings.describes_as(previous.manifest.settings):
        return 0
    earlier = load_files(engine, previous.catalog)
    return engine.count(f"{LISTED_IMAGES} SEMI JOIN {earlier} USING (path, size, stamp)")


def _read(settings: Settings, engine: Engine) -> tuple[dict[str, Content], float]:
    """The contents of a few images by their paths, and the seconds to read and hash one."""
    if not settings.images:
        return {}, 0
    read_files, seconds = {}, 0.0
    tried = engine.rows(f"SELECT path, size FROM {LISTED_IMAGES} ORDER BY hash(path) LIMIT {_N_DESCRIBED}")
    for name, size in tried:
        path = os.fsdecode(name)
        with suppress(Undecodable, Unavailable, OSError):
            check_file_size(path, size)
            started = time.perf_counter()
            data = read_image_file(Location(settings.images) / path)
            sha256_of(data)
            seconds += time.perf_counter() - started
            still(data, settings.working_size, path)
            read_files[path] = data
    if not read_files:
        raise InputError(f"None of {len(tried)} images that were tried could be read.")
    return read_files, seconds / len(read_files)


def _codebooks(settings: Settings, read_files: dict[str, Content]) -> tuple[dict[str, Array], float]:
    """Rough codebooks, and the seconds for each image of the sample."""
    if not needs_codebooks(settings):
        return {}, 0
    pixels = [still(data, settings.working_size, path) for path, data in read_files.items()]
    patches = [visual_words.sample_patches(rgb, _PATCHES_PER_IMAGE, 0) for rgb in pixels]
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
    read_files: dict[str, Content],
) -> tuple[dict[str, Array], float]:
    faces = [plan_faces(descriptors, settings.faces)] if settings.faces else []
    items = plan_regions(settings, descriptors) + faces
    manifest = Manifest(settings=settings.remembered(), descriptors=descriptors, items=items)
    by_config, paths = extractors(manifest, codebooks, settings.functions), list(read_files)
    describe_files(by_config, paths[:1], lambda row: read_files[paths[row]])  # This loads the compiled code.
    started = time.process_time()  # A model may compute on several cores here.
    described = describe_files(by_config, paths, lambda row: read_files[paths[row]], one_by_one=True)
    return described.by_name, (time.process_time() - started) / max(len(paths), 1)
