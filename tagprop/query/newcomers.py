"""The neighbourhoods of images that are not in a store."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

import numpy as np

from tagprop.collection.images import Undecodable, check_size, decode
from tagprop.compiled import Array
from tagprop.errors import InputError
from tagprop.extraction.extractors import VECTORS, Batches, extractors, value_fault
from tagprop.model.blocks import Neighbourhoods
from tagprop.neighbours import search
from tagprop.query.search_index import SketchIndex
from tagprop.settings import Function
from tagprop.store.locations import printable
from tagprop.store.snapshot import Snapshot


def checked_vectors(snapshot: Snapshot, vectors: dict[str, Array], n_images: int) -> dict[str, Array]:
    needed = {own.name: own for own in snapshot.manifest.descriptors if own.source == VECTORS}
    if missing := needed.keys() - vectors.keys():
        raise InputError(
            f"This store uses ready-made vectors ({', '.join(sorted(missing))}), which cannot "
            "be taken from "
            "pixels. Pass them to StoredCollection.annotate, or name a function that makes "
            "them in `functions`."
        )
    checked = {name: np.asarray(vectors[name], np.float64) for name in needed}
    for name, matrix in checked.items():
        if matrix.shape != (n_images, needed[name].length):
            raise InputError(
                f"{name!r} must have the shape {(n_images, needed[name].length)}, not {matrix.shape}."
            )
        if fault := value_fault(matrix, needed[name].distance):
            raise InputError(f"Row {fault[0]} of {name!r} {fault[1]}.")
    return checked


def describe(
    snapshot: Snapshot, functions: Mapping[str, Function], names: Sequence[str], read: Callable[[str], bytes]
) -> tuple[dict[str, Array], list[str]]:
    """The images' vectors, and the hashes of their contents. Where no pixels are needed, none is read."""
    hashes = []
    makers = extractors(snapshot.manifest, snapshot.codebooks(), functions).values()
    batches = [Batches(maker, len(names)) for maker in makers]
    for row, name in enumerate(names if makers else ()):
        content = read(name)
        hashes.append(hashlib.sha256(content).hexdigest())
        try:
            check_size(len(content))
            pixels = {size: decode(content, size, name) for size in {maker.size for maker in makers}}
        except Undecodable as error:
            raise InputError(f"Cannot annotate {printable(name)}: {error}.") from None
        for maker, batch in zip(makers, batches, strict=True):
            batch.add(row, pixels[maker.size])
    return {name: vectors for batch in batches for name, vectors in batch.finish().items()}, hashes


def neighbourhoods(snapshot: Snapshot, described: dict[str, Array]) -> Neighbourhoods:
    reader, references = snapshot.descriptors(), snapshot.catalog.reference_ids
    count = snapshot.summary("model")["count"]
    queries = [descriptor.metric.prepare(described[descriptor.name]) for descriptor in reader.descriptors]
    strangers = np.full(len(next(iter(described.values()))), -1)
    if snapshot.manifest.index:
        index, measured = SketchIndex(snapshot), snapshot.summary("neighbours")["count"]
        sketches = index.sketch(lambda number: described[reader.descriptors[number].name])
        keys = index.search(
            sketches, strangers, references, snapshot.array("candidates", "keys").row_shape[-1]
        )
    else:
        keys, measured = (
            search.search(reader.metrics, queries, strangers, reader.references(references), count),
            count,
        )
    ids = search.select(keys, snapshot.model().variant.selection, measured)
    distances = search.measure(reader.metrics, queries, ids, reader.references(np.unique(ids[ids >= 0])))
    if snapshot.manifest.index:
        ids, distances = search.nearest_first(ids, distances)
    return Neighbourhoods(ids[:, :count], distances[:, :count])
