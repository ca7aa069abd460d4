"""Extractors: the code that computes each of a store's descriptors from pixels."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from tagprop.compiled import Array, Vectors
from tagprop.descriptors import paper
from tagprop.errors import InputError
from tagprop.features.agreement import agreeing_network
from tagprop.features.config_hashes import FUNCTION, MINIATURES, VECTORS, function_config_hash
from tagprop.features.encoders.protocol import Encoder
from tagprop.features.encoders.registry import ENCODERS
from tagprop.features.functions import call_function
from tagprop.neighbours.miniatures import miniature
from tagprop.settings import Function
from tagprop.store.manifest import Descriptor, EncoderModel, Manifest, Provenance

_FLOAT = np.dtype(np.float32)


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

    def zeros(self, n_images: int) -> dict[str, Vectors]:
        return {name: np.zeros((n_images, length), self.dtype) for name, length in self.lengths.items()}


def extractors(
    manifest: Manifest, codebooks: Mapping[str, Array], functions: Mapping[str, Function]
) -> dict[str, Extractor]:
    """Build the extractors, by config hash. `functions` must be the user's settings, never the store's."""
    size, by_config = manifest.settings["working_size"], {}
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
    )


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
