"""From the settings to the descriptors that they ask for, and to the code that makes each."""

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pkgutil import resolve_name

import numpy as np

from tagprop.collection.inria import InriaSet
from tagprop.collection.vectors import VectorFile, open_vectors
from tagprop.compiled import Array
from tagprop.descriptors import paper
from tagprop.errors import InputError, unknown
from tagprop.extraction import hugging_face as encoders
from tagprop.neighbours.metric import Histogram
from tagprop.settings import Function, Remembered
from tagprop.store.manifest import Descriptor, EncoderModel, Manifest
from tagprop.store.records import fingerprint

VECTORS, FUNCTION, ENCODER = "vectors", "function", "encoder"
# Squares of larger values, summed over a long vector, would overflow the float32 kernels.
LARGEST_VALUE = 1e15


@dataclass(frozen=True)
class Extractor:
    """Makes the descriptors of one recipe from pixels, at `size` on the longer side, in batches."""

    size: int
    lengths: Mapping[str, int]
    dtype: np.dtype
    describe: Callable[[Sequence[Array]], Mapping[str, Array]]
    batch: int = 1


class Batches:
    """Fills an extractor's arrays from images that come one at a time. A row that never comes stays zero."""

    def __init__(self, extractor: Extractor, n_rows: int) -> None:
        self._extractor = extractor
        self._arrays = {
            name: np.zeros((n_rows, length), extractor.dtype) for name, length in extractor.lengths.items()
        }
        self._waiting: dict[int, Array] = {}

    def add(self, row: int, rgb: Array) -> None:
        self._waiting[row] = rgb
        if len(self._waiting) == self._extractor.batch:
            self.finish()

    def finish(self) -> dict[str, Array]:
        waiting, self._waiting = self._waiting, {}
        for name, vectors in self._extractor.describe(list(waiting.values())).items() if waiting else ():
            self._arrays[name][list(waiting)] = vectors
        return self._arrays


def _one_by_one(
    describe: Callable[[Array], Mapping[str, Array]], images: Sequence[Array]
) -> dict[str, Array]:
    rows = [describe(rgb) for rgb in images]
    return {name: np.stack([row[name] for row in rows]) for name in rows[0]}


def _embed(source: EncoderModel, images: Sequence[Array]) -> dict[str, Array]:
    return encoders.load(source.model, source.revision).embed(images)


def encoder_names(settings: Remembered) -> list[str]:
    named = [name for name in settings.descriptors if encoders.is_encoder(name)]
    return sorted({*named, *(encoders.RECOMMENDED if "deep" in settings.descriptors else ())})


def paper_names(settings: Remembered) -> list[str]:
    """Those of the paper's descriptors that the settings choose, in a fixed order."""
    own = [*settings.vectors, *settings.functions, *map(encoders.short_name, encoder_names(settings))]
    sets = ["paper", "deep"]
    for name in own:
        if (
            name in paper.KINDS
            or name in sets
            or own.count(name) > 1
            or name.removesuffix("-patches") in set(own) - {name}
        ):
            raise InputError(f"The descriptor name {name!r} is taken. Give yours another.")
    for name in settings.descriptors:
        if name not in (*sets, *paper.KINDS, *own) and not encoders.is_encoder(name):
            raise unknown("descriptor", name, [*sets, "none", *paper.KINDS, *own])
    chosen = [name for name in paper.KINDS if name in settings.descriptors or "paper" in settings.descriptors]
    if not chosen and not own:
        raise InputError("There is no descriptor to compare images by. Choose some, or give --vectors.")
    if not settings.images and (
        settings.functions or encoder_names(settings) or (chosen and not settings.inria)
    ):
        raise InputError("Name the folder of images, or pass `--descriptors none` to use only your vectors.")
    return chosen


def needs_codebooks(settings: Remembered) -> bool:
    return bool(settings.images) and any(
        paper.KINDS[name].family == "words" for name in paper_names(settings)
    )


def vector_files(settings: Remembered) -> dict[str, VectorFile]:
    """The descriptors that come ready-made: the authors', where there are no images, and the user's."""
    published = paper_names(settings) if not settings.images else []
    files: dict[str, VectorFile] = {name: InriaSet(settings.inria or "").vectors(name) for name in published}
    return files | {name: open_vectors(spec) for name, spec in sorted(settings.vectors.items())}


def vector_descriptor(settings: Remembered, name: str, length: int, digest: str) -> Descriptor:
    histogram: Histogram
    if name in settings.vectors:
        distance, histogram = str(settings.vectors[name].distance), None
    else:
        # The authors' histograms are compared as the paper does, without roots.
        distance, histogram = paper.KINDS[name].distance, paper.KINDS[name].histogram and "counts"
    recipe = fingerprint(VECTORS, name, digest)
    return Descriptor(
        name=name, source=VECTORS, recipe=recipe, length=length, distance=distance, histogram=histogram
    )


def pixel_descriptors(settings: Remembered, codebooks: Mapping[str, Array]) -> list[Descriptor]:
    chosen = []
    for name in paper_names(settings) if settings.images else []:
        family, length, distance, histogram = paper.KINDS[name]
        learnt = dict(codebooks) if family == "words" else None
        recipe = fingerprint(family, paper.VERSIONS[family], settings.working_size, learnt)
        chosen.append(
            Descriptor(
                name=name, source=family, recipe=recipe, length=length, distance=distance, histogram=histogram
            )
        )
    return chosen + [
        function_descriptor(name, spec, settings.working_size)
        for name, spec in sorted(settings.functions.items())
    ]


def function_descriptor(name: str, spec: Function, size: int) -> Descriptor:
    """One call on a noise image gives the length, and shows a broken function before any real work."""
    noise = np.random.default_rng(0).integers(256, size=(size * 2 // 3, size, 3), dtype=np.uint8)
    length = len(_call(name, spec, None, noise)[name])
    recipe = _function_recipe(name, spec, size)
    return Descriptor(
        name=name, source=FUNCTION, recipe=recipe, length=length, distance=spec.distance, histogram=None
    )


def extractors(
    manifest: Manifest, codebooks: Mapping[str, Array], functions: Mapping[str, Function]
) -> dict[str, Extractor]:
    """By recipe. `functions` must come from the user's settings, never from the store's."""
    size = manifest.settings["working_size"]
    found = {}
    for descriptor in manifest.descriptors:
        name, source = descriptor.name, descriptor.source
        if source == FUNCTION:
            if name not in functions or _function_recipe(name, functions[name], size) != descriptor.recipe:
                stored = manifest.settings["functions"][name]
                raise InputError(
                    f"This store's descriptor {name!r} needs {stored['function']}, version "
                    f"{stored['version']}. "
                    "Code is never loaded because a store names it: give the settings that name "
                    "it with --config."
                )
            describe = partial(_one_by_one, partial(_call, name, functions[name], descriptor.length))
            found[descriptor.recipe] = Extractor(
                size, {name: descriptor.length}, np.dtype(np.float32), describe
            )
        elif descriptor.encoder:
            lengths = {
                own.name: own.length for own in manifest.descriptors if own.recipe == descriptor.recipe
            }
            embed = partial(_embed, descriptor.encoder)
            found[descriptor.recipe] = Extractor(
                descriptor.encoder.side, lengths, np.dtype(np.float32), embed, encoders.BATCH
            )
        elif source != VECTORS:
            lengths = {name: kind.length for name, kind in paper.KINDS.items() if kind.family == source}
            describe = partial(_one_by_one, partial(paper.describe, source, codebooks=codebooks))
            found[descriptor.recipe] = Extractor(size, lengths, paper.storage_type(source, size), describe)
    return found


def value_fault(vectors: Array, distance: str) -> tuple[int, str] | None:
    """The first row that no distance can be taken from, and why."""
    faults = {
        "is not finite": ~np.isfinite(vectors),
        f"exceeds {LARGEST_VALUE:g}": abs(vectors) > LARGEST_VALUE,
    }
    if distance == "chi2":
        faults["is negative, which χ² does not allow"] = vectors < 0
    for reason, places in faults.items():
        if places.any():
            return int(places.any(axis=1).argmax()), f"has a value that {reason}"
    return None


def _function_recipe(name: str, spec: Function, size: int) -> str:
    return fingerprint(FUNCTION, name, spec.function, spec.version, size)


def _call(name: str, spec: Function, length: int | None, rgb: Array) -> dict[str, Array]:
    # A module beside the user is found as `python -m` would find it, but after installed packages.
    if os.getcwd() not in sys.path:  # noqa: PTH109
        sys.path.append(os.getcwd())  # noqa: PTH109
    try:
        vector = np.asarray(resolve_name(spec.function)(rgb.copy()), np.float64)
    except Exception as error:
        raise InputError(
            f"The descriptor {spec.function} failed with {type(error).__name__}: {error}"
        ) from error
    if vector.ndim != 1 or not vector.size or length not in (None, len(vector)):
        raise InputError(
            f"{spec.function} must return vectors of one length, and gave the shape {vector.shape}."
        )
    if fault := value_fault(vector[None], spec.distance):
        raise InputError(f"A vector from {spec.function} {fault[1]}.")
    return {name: vector}
