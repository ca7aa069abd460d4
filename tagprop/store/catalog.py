"""The catalog: the files that a run found, the rows that they share, and the rows' labels."""

import hashlib
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from tagprop.compiled import Array
from tagprop.model.calibration import frequencies
from tagprop.store.locations import printable
from tagprop.store.pieces import Piece, parquet_of
from tagprop.store.records import fingerprint
from tagprop.store.root import Store

_FILES, _ROWS = "files.parquet", "rows.parquet"
_ROW_GROUP = 65536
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
        "given": pa.list_(pa.int32()),
        "accepted": pa.list_(pa.int32()),
        "rejected": pa.list_(pa.int32()),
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


@dataclass(slots=True)
class Row:
    """One image, however many copies it has. Where it is `complete`, a word that it lacks is absent."""

    id: int
    content: str
    path: str
    test: bool
    complete: bool
    words: Sequence[int]
    given: Sequence[int]  # By the owner's table or files, before any decision.
    accepted: Sequence[int] = ()
    rejected: Sequence[int] = ()


@dataclass(frozen=True)
class Reviewed:
    """The owner's decisions, as rows × words, and the rows that they are done with."""

    accepted: sparse.csr_array
    rejected: sparse.csr_array
    done: Array

    @classmethod
    def of(cls, verdicts: dict[int, dict[int, bool]], done: Array, n_tags: int) -> "Reviewed":
        entries = np.array(
            [(row, *own) for row, words in verdicts.items() for own in words.items()], np.int32
        ).reshape(-1, 3)
        accepted, rejected = (
            sparse.csr_array((np.ones(len(own), bool), (own[:, 0], own[:, 1])), shape=(len(done), n_tags))
            for own in (entries[entries[:, 2] == holds] for holds in (True, False))
        )
        return cls(accepted, rejected, done)


def write_catalog(store: Store, files: list[File], rows: list[Row], summary: dict[str, Any]) -> Piece:
    def table(records: Sequence[Any], schema: pa.Schema) -> pa.Table:
        def column(field: pa.Field) -> pa.Array:
            values = map(attrgetter(field.name), records)
            return pa.array(
                list(map(os.fsencode, values) if field.type == pa.binary() else values), field.type
            )

        return pa.table(list(map(column, schema)), schema=schema)

    return _write(store, table(files, _FILE_SCHEMA), table(rows, _ROW_SCHEMA), summary)


def write_renumbered(store: Store, catalog: "Catalog", new_ids: Array) -> Piece:
    """The same catalog, with another id for each row."""
    files, rows = catalog.piece.table(_FILES), catalog.piece.table(_ROWS)
    old = files["id"].to_numpy()
    file_ids = np.where(old < 0, old, new_ids[np.searchsorted(catalog.ids, old)])
    files = files.set_column(files.schema.get_field_index("id"), "id", pa.array(file_ids, pa.int32()))
    rows = rows.set_column(0, "id", pa.array(new_ids, pa.int32())).take(np.argsort(new_ids))
    return _write(store, files, rows, catalog.summary)


def _write(store: Store, files: pa.Table, rows: pa.Table, summary: dict[str, Any]) -> Piece:
    contents = {
        key: parquet_of(table.cast(schema).combine_chunks(), row_group_size=_ROW_GROUP)
        for key, table, schema in ((_FILES, files, _FILE_SCHEMA), (_ROWS, rows, _ROW_SCHEMA))
    }
    piece = store.piece_for(
        "catalog", [hashlib.sha256(own).hexdigest() for own in contents.values()], summary
    )
    if not piece.is_whole():
        part = piece.part(0)
        for key, content in contents.items():
            part.write(key, content)
        part.finish()
        piece.seal(1, summary)
    return piece


class Catalog:
    """Arrays here have one entry for each row, in the order of the ids. Columns load when first needed."""

    def __init__(self, piece: Piece) -> None:
        self.piece = piece
        self.summary: dict[str, Any] = piece.summary()
        self.vocabulary: list[str] = self.summary["vocabulary"]
        rows = piece.table(_ROWS, ["id", "test", "complete"])
        self.ids, self.test, self.complete = (column.to_numpy() for column in rows.columns)
        self.training = self.complete & ~self.test
        self.reference_ids = self.ids[self.training]

    @cached_property
    def row_paths(self) -> pa.ChunkedArray:
        """The first path of each row, as text."""
        return self.piece.table(_ROWS, ["path"])[0]

    @cached_property
    def digests(self) -> Array:
        """Each row's SHA-256, as four numbers."""
        column = self.piece.table(_ROWS, ["content"])[0]
        texts = (column.slice(first, _ROW_GROUP).to_pylist() for first in range(0, len(column), _ROW_GROUP))
        return np.concatenate(
            [np.frombuffer(bytes.fromhex("".join(own)), ">u8") for own in texts], dtype=np.uint64
        ).reshape(-1, 4)

    @property
    def hash_prefixes(self) -> Array:
        """A number for each row's content, which stays whatever its id."""
        return self.digests[:, 0]

    def sha256s(self, rows: Array | Sequence[int]) -> list[str]:
        return [digest.tobytes().hex() for digest in self.digests[rows].astype(">u8")]

    @cached_property
    def _by_mark(self) -> tuple[Array, Array]:
        order = np.argsort(self.hash_prefixes)
        return self.hash_prefixes[order], order

    def rows_of(self, contents: Sequence[str]) -> dict[str, int]:
        """The row of each hash that the collection has."""
        if not contents:
            return {}
        marks, order = self._by_mark
        rows = order[shared_positions(np.array([int(own[:16], 16) for own in contents], np.uint64), marks)[1]]
        found = dict(zip(self.sha256s(rows), rows.tolist(), strict=True))
        return {own: found[own] for own in contents if own in found}

    def rows_at(self, paths: Sequence[str]) -> dict[str, int]:
        """The row at each of the paths that has one. Paths are as `printable` gives them."""
        if not paths:
            return {}
        (file_ids, names), wanted = self._paths_by_id, set(paths)
        is_wanted = pc.is_in(names, pa.array([path.encode() for path in paths], pa.binary())).to_numpy()
        if any("\\x" in path for path in paths):
            is_wanted = np.array([printable(os.fsdecode(name)) in wanted for name in names.to_pylist()])
        return {
            printable(os.fsdecode(names[place].as_py())): int(np.searchsorted(self.ids, file_ids[place]))
            for place in np.flatnonzero(is_wanted & (file_ids >= 0))
        }

    @cached_property
    def truth(self) -> sparse.csr_array:
        """Rows × words, with the test rows' tags. Only evaluation may look at those."""
        return self._matrix("words")

    @cached_property
    def given(self) -> sparse.csr_array:
        """Rows × words, as the owner's table or files have them. Decisions apply on top of these."""
        return self._matrix("given")

    @cached_property
    def tagged(self) -> Array:
        """A row without given tags is complete too, once review is done."""
        return np.diff(self.given.indptr) > 0

    @cached_property
    def given_in_training(self) -> sparse.csr_array:
        known = sparse.csr_array(self.given.multiply(self.training[:, None]))
        known.eliminate_zeros()
        return known

    @cached_property
    def reviewed(self) -> Reviewed:
        """The decisions as the run found them."""
        return Reviewed(self._matrix("accepted"), self._matrix("rejected"), self.complete & ~self.tagged)

    @cached_property
    def partial_labels(self) -> sparse.csr_array:
        """Rows × words: 1 or −1 for the few known labels of rows that are not complete."""
        signs = self.reviewed.accepted.astype(np.int8) - self.reviewed.rejected.astype(np.int8)
        known = sparse.csr_array(signs.multiply((~self.complete & ~self.test)[:, None]))
        known.eliminate_zeros()
        return known

    def _matrix(self, column: str) -> sparse.csr_array:
        words = self.piece.table(_ROWS, [column])[0].combine_chunks()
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

    def sample(self, among: Array, count: int) -> Array:
        """Rows, ascending. The order of hashes is a seeded shuffle that other images do not disturb."""
        rows = np.flatnonzero(among)
        return (
            rows
            if len(rows) <= count
            else np.sort(rows[np.argpartition(self.hash_prefixes[rows], count)[:count]])
        )

    @cached_property
    def frequencies(self) -> Array:
        return frequencies(self.labels)

    @cached_property
    def evaluated(self) -> Array:
        """The tagged test rows, or the training rows where there are none."""
        held_out = self.test & self.complete
        return held_out if held_out.any() else self.training

    @property
    def has_test_split(self) -> bool:
        return bool((self.test & self.complete).any())

    @cached_property
    def rows_key(self) -> str:
        return fingerprint(self.ids, self.digests, self.training)

    @cached_property
    def training_key(self) -> str:
        """Unchanged by untagged images, test images and paths."""
        known = self.truth[self.training]
        contents = self.digests[self.training]
        partial = self.partial_labels.tocoo()
        decided = self.hash_prefixes[partial.row], partial.col.astype(np.int32), partial.data
        return fingerprint(
            self.reference_ids, contents, self.vocabulary, known.indptr, known.indices, decided
        )

    def files(self) -> Iterator[File]:
        for batch in self.piece.table(_FILES).to_batches(_ROW_GROUP):
            columns = batch.to_pydict()
            columns["path"] = [os.fsdecode(path) for path in columns["path"]]
            yield from map(File, *(columns[field.name] for field in fields(File)))

    @cached_property
    def file_ids(self) -> Array:
        """−1 for a file that is skipped."""
        return self.piece.table(_FILES, ["id"])[0].to_numpy()

    @cached_property
    def _paths_by_id(self) -> tuple[Array, pa.Array]:
        order = np.argsort(self.file_ids, kind="stable")
        return self.file_ids[order], self.piece.table(_FILES, ["path"])[0].take(order)

    def paths(self, ids: Array) -> dict[int, list[str]]:
        """Every copy of each of the given rows."""
        (file_ids, names), ids = self._paths_by_id, np.asarray(ids, np.int32)
        starts, stops = (np.searchsorted(file_ids, ids, side) for side in ("left", "right"))
        return {
            row_id: [os.fsdecode(names[place].as_py()) for place in range(start, stop)]
            for row_id, start, stop in zip(ids.tolist(), starts.tolist(), stops.tolist(), strict=True)
        }

    def skipped(self) -> list[dict[str, str]]:
        table = self.piece.table(_FILES, ["path", "problem"])
        chosen = table.filter(pc.not_equal(table["problem"], ""))
        return [
            {"path": printable(os.fsdecode(path)), "reason": problem}
            for path, problem in zip(*chosen.to_pydict().values(), strict=True)
        ]


def shared_positions(ids: Array, among: Array) -> tuple[Array, Array]:
    """Where the ids that are also `among` stand in each. `among` ascends, and may be far longer."""
    places = np.searchsorted(among, ids.astype(among.dtype, copy=False))
    found = np.flatnonzero(among[np.minimum(places, len(among) - 1)] == ids) if len(among) else places[:0]
    return found, places[found]


# A catalog is named by its content, so a worker may keep it from task to task.
open_catalog = lru_cache(maxsize=2)(Catalog)
