"""The descriptors, the facts and the neighbourhoods of images that are not in a store."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import PurePath
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.compiled import Array, Ids
from tagprop.errors import InputError, RunError
from tagprop.features.config_hashes import MINIATURES, VECTORS, miniatures_with
from tagprop.features.describing import describe_files
from tagprop.features.extractors import extractors
from tagprop.features.values import value_fault
from tagprop.model.blocks import Neighbourhoods, no_neighbours
from tagprop.scoring.head import Head, Images
from tagprop.scoring.neighbour_search import NeighbourSearch, Queries
from tagprop.settings import Function
from tagprop.sources.decoding.contents import Content, open_content
from tagprop.sources.decoding.limits import Undecodable
from tagprop.sources.files import sha256_of
from tagprop.sources.metadata.dates import date_in_name
from tagprop.sources.metadata.embedded import Embedded
from tagprop.sources.xmp.keywords import Keywords, Rules
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.facts import FACTS_QUERY, as_facts
from tagprop.store.catalog.files import FILE_SCHEMA, File, as_table
from tagprop.store.files.locations import printable
from tagprop.store.segments import Which
from tagprop.store.snapshot import Snapshot


def checked_vectors(snapshot: Snapshot, vectors: Mapping[str, Array], n_images: int) -> dict[str, Array]:
    """Check that the caller has given each kind of ready-made vector that the store uses."""
    needed = {
        descriptor.name: descriptor
        for descriptor in snapshot.manifest.descriptors
        if descriptor.source == VECTORS
    }
    if missing := needed.keys() - vectors.keys():
        raise InputError(
            f"This store uses ready-made vectors ({', '.join(sorted(missing))}), which cannot be taken from "
            "pixels. Pass them to StoredCollection.annotate, or name a function that makes them in "
            "`functions`."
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


class DescribedFiles(NamedTuple):
    vectors: dict[str, Array]
    sha256s: dict[int, str]  # By position. Where no pixels are needed, no file is read or hashed.
    failures: dict[int, Exception]  # Their vectors are zeros.
    files: list[File]  # With the date and the facts that each has inside it.


def describe(
    snapshot: Snapshot,
    functions: Mapping[str, Function],
    names: Sequence[str],
    read: Callable[[str], Content],
) -> DescribedFiles:
    sha256s: dict[int, str] = {}
    failures: dict[int, Exception] = {}
    files = [File(PurePath(name).name) for name in names]

    def read_and_hash(position: int) -> Content | None:
        try:
            content = read(names[position])
            sha256s[position], files[position] = sha256_of(content), file_of(names[position], content)
        except (InputError, OSError) as error:
            failures[position] = error
            return None
        return content

    manifest = snapshot.manifest.changed(miniatures=miniatures_with(snapshot.manifest.descriptors))
    described = describe_files(extractors(manifest, snapshot.codebooks(), functions), names, read_and_hash)
    for position, (reason, lasting) in described.failures.items():
        error_type = InputError if lasting else RunError
        failures[position] = error_type(f"Cannot annotate {printable(names[position])}: {reason}.")
    return DescribedFiles(described.by_name, sha256s, failures, files)


def file_of(name: str, content: Content) -> File:
    """A file from outside the collection, with the date and the facts that are inside it."""
    inside = Keywords()
    with suppress(Undecodable), open_content(content) as file:  # Describing it says what is wrong.
        inside = Embedded(file, name, Rules()).keywords()
    return File(PurePath(name).name, taken=inside.taken or date_in_name(name), facts=json.dumps(inside.facts))


def as_images(head: Head, described: Mapping[str, Array], files: Sequence[File]) -> Images:
    vectors = [described[descriptor.name] for descriptor in head.snapshot.manifest.descriptors]
    ids = np.full(len(vectors[0]), -1)
    neighbourhoods = _neighbourhoods(head, ids, vectors) if head.has_neighbours else no_neighbours(len(ids))
    miniatures = described.get(MINIATURES.name)
    facts = cache(partial(facts_of, head.snapshot.catalog, files))  # Each taught or explained tag asks.
    rows: dict[Which, Array] = dict([*enumerate(vectors), *described.items()])
    return Images(ids, neighbourhoods, lambda chosen, which: rows[which][chosen], facts, miniatures)


def facts_of(catalog: Catalog, files: Sequence[File]) -> pa.Table:
    found = as_table([replace(file, id=number) for number, file in enumerate(files)], File, FILE_SCHEMA)
    named = pa.table({"id": found["id"], "path": [printable(file.path) for file in files]})
    facts = as_facts(catalog.tables.sql(FACTS_QUERY, labelled=named, found=found))
    return facts.set_column(0, "id", [np.full(len(files), -1, np.int32)])


def _neighbourhoods(head: Head, ids: Ids, vectors: list[Array]) -> Neighbourhoods:
    search, n_neighbours = NeighbourSearch(head.snapshot), head.summary.n_neighbours
    found = search.neighbourhoods(Queries(search.reader, ids, vectors.__getitem__))
    return Neighbourhoods(found.ids[:, :n_neighbours], found.distances[:, :n_neighbours])
