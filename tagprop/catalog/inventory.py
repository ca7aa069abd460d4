"""The inventory: what a scan found. It waits in the store's scratch folder until the catalog is written."""

import os
from collections.abc import Mapping
from typing import Any, NamedTuple

import pyarrow as pa
from pydantic import TypeAdapter

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.catalog.images import Image, Sizes
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.collection.thesaurus import Thesaurus
from tagprop.store.artifacts.base import Artifact, Record
from tagprop.store.artifacts.files import FILE_SCHEMA, File, as_table, files_in
from tagprop.store.manifest import Descriptor

_FILES, _IMAGES, _VECTOR_ROWS, _VERDICTS = (
    "files.parquet",
    "images.parquet",
    "vector-rows.parquet",
    "verdicts.json",
)
_VERDICTS_BY_SHA256 = TypeAdapter(dict[str, Verdicts])


class InventorySummary(Record):
    sizes: Sizes
    thesaurus: Thesaurus
    has_examples: bool  # Whether any training image has a tag, given or accepted.
    n_decisions: int = 0
    renames: list[str] = []
    moves: list[dict[str, Any]] = []  # Entries for the log of decisions, once the catalog is written.
    vector_descriptors: list[Descriptor] = []


class ListedImage(NamedTuple):
    path: str
    test: bool
    training: bool


class Inventory(Artifact[InventorySummary]):
    kind = "inventory"

    def write(
        self,
        files: list[File],
        images: dict[str, Image],
        vocabulary: Vocabulary,
        vector_rows: Mapping[str, Mapping[str, int]],
        summary: InventorySummary,
    ) -> None:
        """`vector_rows` gives, for each file of ready-made vectors, the row of each image by its hash."""
        part = self.part(0)
        part.write_table(_FILES, as_table(files, File, FILE_SCHEMA))
        columns = {
            "sha256": list(images),
            "path": [os.fsencode(image.path) for image in images.values()],
            "test": [image.test for image in images.values()],
            "training": [not image.test and bool(vocabulary.ids_of(image.tags)) for image in images.values()],
        }
        part.write_table(_IMAGES, pa.table(columns))
        in_order = {name: [rows[sha256] for sha256 in images] for name, rows in vector_rows.items()}
        part.write_table(_VECTOR_ROWS, pa.table(in_order))
        verdicts = {sha256: image.verdicts for sha256, image in images.items() if image.verdicts}
        part.write(_VERDICTS, _VERDICTS_BY_SHA256.dump_json(verdicts))
        part.finish()
        self.seal(1, summary)

    def files(self) -> list[File]:
        return list(files_in(self.table(_FILES)))

    def images(self) -> dict[str, ListedImage]:
        """The usable images by hash, at a fraction of the files' cost."""
        sha256s, paths, *flags = self.table(_IMAGES).to_pydict().values()
        return dict(zip(sha256s, map(ListedImage, map(os.fsdecode, paths), *flags), strict=True))

    def vector_rows(self) -> dict[str, dict[str, int]]:
        columns = self.table(_VECTOR_ROWS).to_pydict()
        sha256s = self.table(_IMAGES, ["sha256"])[0].to_pylist() if columns else []
        return {name: dict(zip(sha256s, rows, strict=True)) for name, rows in columns.items()}

    def verdicts(self) -> dict[str, Verdicts]:
        return _VERDICTS_BY_SHA256.validate_json(self.read(_VERDICTS))
