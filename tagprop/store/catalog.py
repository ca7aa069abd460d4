"""The catalog: the files that a run found, the rows that they share, and the rows' labels."""

import heapq
import os
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.calibration import frequencies
from tagprop.places import printable
from tagprop.store.pieces import Piece
from tagprop.store.records import fingerprint
from tagprop.store.root import Store

_FILES, _ROWS = "files.parquet", "rows.parquet"
_FILE_SCHEMA = pa.schema(
    {
        "path": pa.binary(),  # A file's name need not be UTF-8.
        "size": pa.int64(),
        "stamp": pa.string(),
        "content": pa.string(),
        "problem": pa.string(),
        "embedded": pa.string(),
        "sidecars": pa.string(),
        "tags": pa.list_(pa.string()),
        "test": pa.bool_(),
        "id": pa.int32(),
    }
)
_ROW_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "content": pa.string(),
        "path": pa.string(),
        "test": pa.bool_(),
        "complete": pa.bool_(),
        "words": pa.list_(pa.int32()),
    }
)


@dataclass(slots=True)
class File:
    """`stamp` is the time or ETag at which `content` was hashed, and empty where it must be read again."""

    path: str
    size: int = 0
    stamp: str = ""
    content: str = ""
    problem: str = ""
    embedded: str = ""  # The keywords inside it, as JSON.
    sidecars: str = ""  # The size, stamp and keywords of each, as JSON.
    tags: Sequence[str] = ()
    test: bool = False
    id: int = -1


@dataclass(frozen=True)
class Row:
    """One image, however many copies it has. Where it is `complete`, a word that it lacks is absent."""

    id: int
    content: str
    path: str
    test: bool
    complete: bool
    words: list[int]


def write_catalog(store: Store, files: list[File], rows: list[Row], summary: dict[str, Any]) -> Piece:
    file_columns = {name: [getattr(file, name) for file in files] for name in _FILE_SCHEMA.names}
    row_columns = {name: [getattr(row, name) for row in rows] for name in _ROW_SCHEMA.names}
    piece = store.piece_for("catalog", file_columns, row_columns, summary)
    if not piece.is_whole():
        file_columns["path"] = [os.fsencode(path) for path in file_columns["path"]]
        part = piece.part(0)
        part.write_table(_FILES, pa.table(file_columns, _FILE_SCHEMA))
        part.write_table(_ROWS, pa.table(row_columns, _ROW_SCHEMA))
        part.finish()
        piece.seal(1, summary)
    return piece


class Catalog:
    """Arrays here have one entry for each row, in the order of the ids."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.summary: dict[str, Any] = piece.summary()
        self.vocabulary: list[str] = self.summary["vocabulary"]
        self.rows = piece.table(_ROWS)
        self.ids: Array = self.rows["id"].to_numpy()
        self.test: Array = self.rows["test"].to_numpy()
        self.complete: Array = self.rows["complete"].to_numpy()
        self.training = self.complete & ~self.test
        self.reference_ids = self.ids[self.training]

    @cached_property
    def contents(self) -> list[str]:
        return self.rows["content"].to_pylist()

    @cached_property
    def truth(self) -> sparse.csr_array:
        """Rows × words, with the test rows' tags. Only evaluation may look at those."""
        words = self.rows["words"].combine_chunks()
        parts = (np.ones(len(words.values), bool), np.array(words.values), np.array(words.offsets))
        return sparse.csr_array(parts, shape=(len(self.ids), len(self.vocabulary)))

    @cached_property
    def labels(self) -> sparse.csr_array:
        """The training rows' tags, indexed by id as neighbours are."""
        known = self.truth[self.training]
        lengths = np.zeros(self.ids[-1] + 2, np.int64)
        lengths[self.reference_ids + 1] = np.diff(known.indptr)
        shape = (len(lengths) - 1, len(self.vocabulary))
        return sparse.csr_array((known.data, known.indices, np.cumsum(lengths)), shape=shape)

    def training_sample(self, count: int) -> Array:
        """Rows, ascending. The order of hashes is a seeded shuffle that other images do not disturb."""
        return np.sort(heapq.nsmallest(count, np.flatnonzero(self.training), key=self.contents.__getitem__))

    @cached_property
    def frequencies(self) -> Array:
        return frequencies(self.labels)

    @property
    def evaluated(self) -> Array:
        """The tagged test rows, or the training rows where there are none."""
        held_out = self.test & self.complete
        return held_out if held_out.any() else self.training

    @property
    def has_test_split(self) -> bool:
        return bool((self.test & self.complete).any())

    @cached_property
    def rows_key(self) -> str:
        return fingerprint(self.ids, self.contents, self.training)

    @cached_property
    def training_key(self) -> str:
        """Unchanged by untagged images, test images and paths."""
        known = self.truth[self.training]
        contents = self.rows["content"].filter(self.training).to_pylist()
        return fingerprint(self.reference_ids, contents, self.vocabulary, known.indptr, known.indices)

    @cached_property
    def file_table(self) -> pa.Table:
        return self.piece.table(_FILES)

    def files(self) -> list[File]:
        columns = self.file_table.to_pydict()
        columns["path"] = [os.fsdecode(path) for path in columns["path"]]
        return [
            File(*values) for values in zip(*(columns[field.name] for field in fields(File)), strict=True)
        ]

    def paths(self, ids: Array) -> dict[int, list[str]]:
        """Every copy of each of the given rows."""
        chosen = self.file_table.select(["id", "path"]).filter(np.isin(self.file_table["id"].to_numpy(), ids))
        paths: dict[int, list[str]] = {}
        for row_id, path in zip(*chosen.to_pydict().values(), strict=True):
            paths.setdefault(row_id, []).append(os.fsdecode(path))
        return paths

    def skipped(self) -> list[dict[str, str]]:
        chosen = self.file_table.select(["path", "problem"]).filter(
            pc.not_equal(self.file_table["problem"], "")
        )
        return [
            {"path": printable(os.fsdecode(path)), "reason": problem}
            for path, problem in zip(*chosen.to_pydict().values(), strict=True)
        ]


# A catalog is named by its content, so a worker may keep it from task to task.
open_catalog = lru_cache(maxsize=2)(Catalog)
