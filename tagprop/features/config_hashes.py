"""Planning descriptors: each one's length, its distance, and the config hash that names how it is made."""

from collections.abc import Mapping, Sequence

import numpy as np

from tagprop.compiled import Array
from tagprop.descriptors import paper
from tagprop.errors import RunError
from tagprop.features.choice import paper_names
from tagprop.features.encoders.protocol import Encoder, short_name
from tagprop.features.functions import call_function
from tagprop.neighbours import miniatures
from tagprop.neighbours.metric import Histogram
from tagprop.settings import Function, Remembered
from tagprop.store.manifest import Descriptor, EncoderModel
from tagprop.store.records import fingerprint

VECTORS, FUNCTION = "vectors", "function"  # Sources of descriptors, beside families and encoders.
MINIATURES = Descriptor(
    name="pixel-miniature",
    source="miniatures",
    config_hash=fingerprint("miniatures", miniatures.VERSION),
    length=miniatures.LENGTH,
    distance="l2",
    histogram=None,
)


def miniatures_with(descriptors: Sequence[Descriptor]) -> Descriptor | None:
    """Give the miniatures' descriptor if any of these needs the images decoded anyway, and else None."""
    return MINIATURES if any(descriptor.source != VECTORS for descriptor in descriptors) else None


def vector_descriptor(settings: Remembered, name: str, length: int, digest: str) -> Descriptor:
    """Plan a descriptor whose vectors come from a file. `digest` identifies the file's contents."""
    histogram: Histogram
    if name in settings.vectors:
        distance, histogram = str(settings.vectors[name].distance), None
    else:
        # The authors' histograms are compared as the paper does, without roots.
        distance, histogram = paper.KINDS[name].distance, paper.KINDS[name].histogram and "counts"
    config_hash = fingerprint(VECTORS, name, digest)
    return Descriptor(
        name=name,
        source=VECTORS,
        config_hash=config_hash,
        length=length,
        distance=distance,
        histogram=histogram,
    )


def pixel_descriptors(settings: Remembered, codebooks: Mapping[str, Array]) -> list[Descriptor]:
    """Plan the chosen descriptors of the paper, and then those of the user's functions."""
    chosen = []
    for name in paper_names(settings) if settings.images else []:
        family, length, distance, histogram = paper.KINDS[name]
        learnt = dict(codebooks) if family == paper.VISUAL_WORDS else None
        config_hash = fingerprint(family, paper.VERSIONS[family], settings.working_size, learnt)
        chosen.append(
            Descriptor(
                name=name,
                source=family,
                config_hash=config_hash,
                length=length,
                distance=distance,
                histogram=histogram,
            )
        )
    for name, spec in sorted(settings.functions.items()):
        chosen.append(_function_descriptor(name, spec, settings.working_size))
    return chosen


def function_config_hash(name: str, spec: Function, size: int) -> str:
    return fingerprint(FUNCTION, name, spec.function, spec.version, size)


def _function_descriptor(name: str, spec: Function, size: int) -> Descriptor:
    """Call the function once on noise, which gives its length and shows a fault before any real work."""
    noise = np.random.default_rng(0).integers(256, size=(size * 2 // 3, size, 3), dtype=np.uint8)
    try:
        length = len(call_function(spec, None, noise))
    except MemoryError:
        raise RunError(f"The descriptor {spec.function} ran out of memory on a trial image.") from None
    config_hash = function_config_hash(name, spec, size)
    return Descriptor(
        name=name,
        source=FUNCTION,
        config_hash=config_hash,
        length=length,
        distance=spec.distance,
        histogram=None,
    )


def encoder_config_hash(encoder: Encoder, model: str, revision: str) -> str:
    return fingerprint(encoder.name, encoder.version, short_name(model), revision)


def encoder_descriptors(encoder: Encoder, model: str, revision: str | None) -> list[Descriptor]:
    """Load a model, at its current revision if none is given, and plan a descriptor for each output."""
    revision = revision or encoder.current_revision(model)
    network = encoder.load(model, revision)
    source = EncoderModel(model=model, revision=revision, side=network.side, reads_text=network.reads_text)
    return [
        Descriptor(
            name=name,
            source=encoder.name,
            config_hash=encoder_config_hash(encoder, model, revision),
            length=vectors.shape[1],
            distance="cosine",
            histogram=None,
            encoder=source,
        )
        for name, vectors in network.embed([np.zeros((network.side, network.side, 3), np.uint8)]).items()
    ]
