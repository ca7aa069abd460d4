"""Extractors: the code that computes each of a store's descriptors from pixels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import cv2
import numpy as np

from tagprop.compiled import Array, Vectors
from tagprop.descriptors import paper
from tagprop.errors import InputError
from tagprop.features import regions
from tagprop.features.agreement import agreeing_network
from tagprop.features.config_hashes import FUNCTION, MINIATURES, VECTORS, function_config_hash
from tagprop.features.encoders.protocol import Encoder
from tagprop.features.encoders.registry import ENCODERS
from tagprop.features.faces.describing import FaceDescriber, crop_encoder
from tagprop.features.functions import call_function
from tagprop.neighbours.miniatures import miniature
from tagprop.settings import Function
from tagprop.sources.decoding.contents import Pictures
from tagprop.store.arrays import ragged
from tagprop.store.manifest import (
    CROPS,
    FACES,
    FRAMES,
    REGIONS,
    Descriptor,
    EncoderModel,
    Manifest,
    Provenance,
)

_FLOAT, _RAGGED = np.dtype(np.float32), np.dtype(object)


@dataclass(frozen=True)
class Extractor:
    """Makes the descriptors of one config hash from pixels, at `size` on the longer side, in batches."""

    size: int
    lengths: Mapping[str, int]  # By the descriptor's name.
    dtype: np.dtype
    describe: Callable[[Sequence[Array]], Mapping[str, Vectors]]
    batch: int = 1
    takes_previews: bool = False
    runtime: Callable[[], str] | None = None  # Loads and checks an encoder's model, and names its runtime.
    uses_profiles: bool = True  # The store's setting `colour_profiles`.
    describe_film: Callable[[Pictures], Mapping[str, Vectors]] | None = None  # Default: its frames' mean.

    def zeros(self, n_images: int) -> dict[str, Vectors]:
        if self.dtype == _RAGGED:
            return {name: ragged([b""] * n_images) for name in self.lengths}
        return {name: np.zeros((n_images, length), self.dtype) for name, length in self.lengths.items()}

    def describe_files(self, files: Sequence[Pictures]) -> dict[str, Vectors]:
        """A row for each file. The still images are described together."""
        stills = [position for position, file in enumerate(files) if not file.times]
        films = [position for position, file in enumerate(files) if file.times]
        parts = [self.describe([files[position].pixels[0] for position in stills])] if stills else []
        parts += [(self.describe_film or self._mean_of_frames)(files[position]) for position in films]
        order = np.argsort(stills + films)
        return {name: np.concatenate([part[name] for part in parts])[order] for name in parts[0]}

    def _mean_of_frames(self, film: Pictures) -> dict[str, Vectors]:
        means = {name: rows.mean(axis=0, keepdims=True) for name, rows in self.describe(film.pixels).items()}
        return {name: mean if self.dtype.kind == "f" else mean.round() for name, mean in means.items()}


def extractors(
    manifest: Manifest, codebooks: Mapping[str, Array], functions: Mapping[str, Function]
) -> dict[str, Extractor]:
    """Build the extractors, by config hash. `functions` must be the user's settings, never the store's."""
    size, by_config = manifest.settings["working_size"], dict[str, Extractor]()
    for descriptor in manifest.descriptors:
        config_hash, source = descriptor.config_hash, descriptor.source
        if source == FUNCTION:
            describe = partial(_call_on_each, descriptor, _checked_function(manifest, descriptor, functions))
            by_config[config_hash] = Extractor(size, {descriptor.name: descriptor.length}, _FLOAT, describe)
        elif descriptor.encoder:
            lengths = {
                other.name: other.length for other in manifest.descriptors if other.config_hash == config_hash
            }
            provenance = manifest.provenance.get(config_hash)
            by_config[config_hash] = _encoder_extractor(
                ENCODERS[source], descriptor.encoder, provenance, lengths
            )
        elif source != VECTORS:
            lengths = {name: kind.length for name, kind in paper.KINDS.items() if kind.family == source}
            describe = partial(_describe_each, source, codebooks)
            by_config[config_hash] = Extractor(size, lengths, paper.storage_type(source, size), describe)
    if manifest.miniatures:
        by_config[MINIATURES.config_hash] = _miniature_extractor(list(by_config.values()), size)
    by_config = _item_extractors(manifest) | by_config  # The regions' pass gives the encoder's vectors too.
    uses_profiles = manifest.settings["colour_profiles"]
    return {key: replace(extractor, uses_profiles=uses_profiles) for key, extractor in by_config.items()}


def _miniature_extractor(others: Sequence[Extractor], working_size: int) -> Extractor:
    """Make miniatures from the pixels that another extractor needs, so that no file is decoded again."""
    shared = max(others, key=lambda other: other.runtime is not None, default=None)
    return Extractor(
        shared.size if shared else working_size,
        {MINIATURES.name: MINIATURES.length},
        np.dtype(np.uint8),
        lambda images: {MINIATURES.name: np.stack([miniature(rgb) for rgb in images])},
        takes_previews=bool(shared and shared.takes_previews),
        describe_film=lambda film: {MINIATURES.name: miniature(_mosaic(film.pixels))[None]},
    )


def _mosaic(frames: Sequence[Array]) -> Array:
    """Four frames in a square, so that a film is no copy of a photo, or of a film with the same title."""
    height, width = frames[0].shape[:2]
    chosen = (frames[round(number)] for number in np.linspace(0, len(frames) - 1, 4))
    tiles = [cv2.resize(rgb, (width, height)) for rgb in chosen]
    return np.vstack([np.hstack(tiles[:2]), np.hstack(tiles[2:])])


def _item_extractors(manifest: Manifest) -> dict[str, Extractor]:
    by_config, whole, network = {}, crop_encoder(manifest.descriptors), None
    if whole and whole.encoder:
        encoder, provenance = ENCODERS[whole.source], manifest.provenance.get(whole.config_hash)
        network = cast(regions.Load, partial(agreeing_network, encoder, whole.encoder, provenance))
    if (kind := manifest.item(REGIONS)) and kind.encoder and network:
        by_config[kind.config_hash] = of_regions = Extractor(
            kind.encoder.side,
            {REGIONS: 0, FRAMES: 0},
            _RAGGED,
            partial(regions.describe_photos, network),
            encoder.batch,
            encoder.takes_previews,
            describe_film=partial(regions.describe_film, network, kind.length),
        )
        if kind := manifest.item(CROPS):
            by_config[kind.config_hash] = replace(
                of_regions,
                size=round(regions.CROP_SCALE * of_regions.size),
                lengths={CROPS: 0},
                describe=partial(regions.describe_crops, network, kind.length),
                describe_film=lambda _: {CROPS: ragged([b""])},  # Each frame would take five passes.
            )
    if (kind := manifest.item(FACES)) and kind.encoder:
        faces = FaceDescriber(kind, network)
        by_config[kind.config_hash] = Extractor(
            kind.encoder.side,
            {FACES: 0},
            _RAGGED,
            faces.of_photos,
            takes_previews=True,
            describe_film=faces.of_film,
        )
    return by_config


def _checked_function(
    manifest: Manifest, descriptor: Descriptor, functions: Mapping[str, Function]
) -> Function:
    """Find a descriptor's function in the user's settings. It must be the version that the store used."""
    name, size = descriptor.name, manifest.settings["working_size"]
    if name not in functions or function_config_hash(name, functions[name], size) != descriptor.config_hash:
        stored = manifest.settings["functions"][name]
        raise InputError(
            f"This store's descriptor {name!r} needs {stored['function']}, version {stored['version']}. "
            "Code is never loaded because a store names it: give the settings that name it with --config."
        )
    return functions[name]


def _call_on_each(descriptor: Descriptor, spec: Function, images: Sequence[Array]) -> dict[str, Array]:
    return {descriptor.name: np.stack([call_function(spec, descriptor.length, rgb) for rgb in images])}


def _describe_each(family: str, codebooks: Mapping[str, Array], images: Sequence[Array]) -> dict[str, Array]:
    rows = [paper.describe(family, rgb, codebooks) for rgb in images]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _encoder_extractor(
    encoder: Encoder, source: EncoderModel, provenance: Provenance | None, lengths: Mapping[str, int]
) -> Extractor:
    network = partial(agreeing_network, encoder, source, provenance)
    return Extractor(
        source.side,
        lengths,
        _FLOAT,
        describe=lambda images: network().embed(images),
        batch=encoder.batch,
        takes_previews=encoder.takes_previews,
        runtime=lambda: network().runtime,
    )
