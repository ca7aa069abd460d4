"""The stored catalog: the files that a run found, the rows that they share, and the rows' labels."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.base import Artifact, Record
from tagprop.store.artifacts.files import File, files_in
from tagprop.store.digests import digests_of
from tagprop.store.locations import printable
from tagprop.store.lookup import rows_with_ids
from tagprop.store.partitions import id_ranges
from tagprop.store.pieces import Piece
from tagprop.store.records import fingerprint

FILES, ROWS = "files.parquet", "rows.parquet"
ROW_SCHEMA = pa.schema(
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
        "unseen": pa.list_(pa.int32()),
    }
)


class Check(NamedTuple):
    """A proposal that was drawn by a known chance. `rank` is the one that it then had in its image."""

    row: int
    tag_id: int
    chance: float
    rank: int
    right: bool | None = None


@dataclass(frozen=True)
class Reviewed:
    """The owner's decisions, as rows × tags, the rows that they are done with, and their checks."""

    accepted: sparse.csr_array
    rejected: sparse.csr_array
    done: Array
    checks: Sequence[Check] = ()  # The answered ones, in order.
    waiting: Sequence[Check] = ()

    def accepted_rows(self, tag_id: int) -> Array:
        return _rows_with(self.accepted, tag_id)

    def rejected_rows(self, tag_id: int) -> Array:
        return _rows_with(self.rejected, tag_id)

    def decided_rows(self, tag_id: int) -> Array:
        return np.concatenate([self.accepted_rows(tag_id), self.rejected_rows(tag_id)])


def _rows_with(matrix: sparse.csr_array, tag_id: int) -> Array:
    entries = np.flatnonzero(matrix.indices == tag_id).astype(matrix.indptr.dtype)
    return np.searchsorted(matrix.indptr, entries, "right") - 1


class CatalogSummary(Record):
    vocabulary: list[str]
    parents: dict[str, list[str]] = Field(alias="hierarchies")
    decoders: str
    keyword_rules: str = ""  # Those by which the files' keywords were read.
    n_decisions: int = Field(alias="decisions")
    renames: list[str] = []  # The ids of the log's renames that the vocabulary has had.
    listed: dict[str, str] = {}  # The tags that a list of words gave, each with any description.
    synonyms: dict[str, str] = {}  # Those of that list.
    done_tagged: list[str] = []  # The hashes of the images that have given tags, and were marked as done.
    checks: dict[str, list[tuple[int, float, int, bool]]] = {}  # By hash: the rest of each answered `Check`.
    partitions: list[str] = []  # One for each range of ids. A catalog of format 1 holds its tables itself.
    skipped: str = ""  # The partition of the files that have no row.


class CatalogPartition(Artifact[None]):
    """The files and the rows of one range of ids. It is named by what it holds, so versions share it."""

    kind = "catalog-partition"


class Catalog(Artifact[CatalogSummary]):
    """Arrays here have one entry for each row, in the order of the ids. Columns load when first needed."""

    kind = "catalog"

    def borrowed(self) -> list[str]:
        return [*self.summary.partitions, *filter(None, [self.summary.skipped])]

    @cached_property
    def _partitions(self) -> list[Piece]:
        return [Piece(self.location.parent / name) for name in self.borrowed()] or [Piece(self.location)]

    def table(self, key: str, columns: list[str] | None = None) -> pa.Table:
        return pa.concat_tables(piece.table(key, columns) for piece in self._partitions)

    @property
    def vocabulary(self) -> list[str]:
        return self.summary.vocabulary

    @cached_property
    def ids(self) -> Array:
        return self._column("id").to_numpy()

    @cached_property
    def test(self) -> Array:
        return self._column("test").to_numpy()

    @cached_property
    def complete(self) -> Array:
        return self._column("complete").to_numpy()

    @cached_property
    def training(self) -> Array:
        return self.complete & ~self.test

    @cached_property
    def reference_ids(self) -> Array:
        """The ids of the training rows, which are everyone's possible neighbours."""
        return self.ids[self.training]

    @cached_property
    def row_paths(self) -> pa.ChunkedArray:
        """The first path of each row, as text."""
        return self._column("path")

    @cached_property
    def path_ranks(self) -> Array:
        """Each row's place in the order of the paths."""
        return np.argsort(pc.sort_indices(self.row_paths).to_numpy())

    def first_paths(self, rows: Array | Sequence[int]) -> list[str]:
        """As `row_paths`, for some rows."""
        return [path for [path] in self._look_up(ROWS, "path", rows)]

    @cached_property
    def digests(self) -> Array:
        """Each row's SHA-256, as four numbers. Only the driver needs them all, for the names of pieces."""
        return self._words_of_digests(slice(None))

    @cached_property
    def hash_prefixes(self) -> Array:
        """The first 64 bits of each row's hash, which stay whatever its id."""
        return self._words_of_digests(slice(1))[:, 0]

    @cached_property
    def hash_suffixes(self) -> Array:
        """The last 64 bits, which a sample by the first leaves as random as they were."""
        return self._words_of_digests(slice(3, 4))[:, 0]

    def _words_of_digests(self, words: slice) -> Array:
        if "digests" in vars(self):
            return self.digests[:, words]
        of_partitions = (digests_of(piece.table(ROWS, ["content"])[0]) for piece in self._partitions)
        return np.concatenate([digests[:, words].copy() for digests in of_partitions])

    def sha256s(self, rows: Array | Sequence[int]) -> list[str]:
        return [sha256 for [sha256] in self._look_up(ROWS, "content", rows)]

    @cached_property
    def _by_prefix(self) -> tuple[Array, Array]:
        order = np.argsort(self.hash_prefixes)
        return self.hash_prefixes[order], order

    def rows_of(self, sha256s: Sequence[str]) -> dict[str, int]:
        """The row of each hash that the collection has."""
        if not sha256s:
            return {}
        prefixes, order = self._by_prefix
        wanted = np.array([int(sha256[:16], 16) for sha256 in sha256s], np.uint64)
        rows = order[shared_positions(wanted, prefixes)[1]]
        found = dict(zip(self.sha256s(rows), rows.tolist(), strict=True))
        return {sha256: found[sha256] for sha256 in sha256s if sha256 in found}

    def rows_at(self, paths: Sequence[str]) -> dict[str, int]:
        """The row at each of the paths that has one. Paths are as `printable` gives them."""
        if not paths:
            return {}
        (file_ids, names), wanted = self._all_paths, set(paths)
        encoded = pa.array([path.encode() for path in paths], pa.binary())
        # To compare is several times quicker than to hash.
        is_wanted = (pc.equal(names, encoded[0]) if len(paths) == 1 else pc.is_in(names, encoded)).to_numpy()
        if any("\\x" in path for path in paths):
            is_wanted = np.array([printable(os.fsdecode(name)) in wanted for name in names.to_pylist()])
        return {
            printable(os.fsdecode(names[file].as_py())): int(np.searchsorted(self.ids, file_ids[file]))
            for file in np.flatnonzero(is_wanted)
            if file_ids[file] >= 0
        }

    @cached_property
    def truth(self) -> sparse.csr_array:
        """Rows × tags, with the test rows' tags. Only evaluation may look at those."""
        return self._matrix("words")

    @cached_property
    def given(self) -> sparse.csr_array:
        """Rows × tags, as the owner's table or files have them. Decisions apply on top of these."""
        return self._matrix("given")

    @cached_property
    def tagged(self) -> Array:
        """The rows with given tags. A row without any is complete too, once review is done."""
        return np.diff(self.given.indptr) > 0

    @cached_property
    def given_in_training(self) -> sparse.csr_array:
        known = sparse.csr_array(self.given.multiply(self.training[:, None]))
        known.eliminate_zeros()
        return known

    def rows_given(self, tag_id: int) -> Array:
        """The training rows that have a tag from the owner's table or files, ascending."""
        return self._given_by_tag.indices[slice(*self._given_by_tag.indptr[tag_id : tag_id + 2])]

    @cached_property
    def _given_by_tag(self) -> sparse.csc_array:
        return self.given_in_training.tocsc()

    @cached_property
    def reviewed(self) -> Reviewed:
        """The decisions as the run found them."""
        done = self.complete & ~self.tagged
        done[list(self.rows_of(self.summary.done_tagged).values())] = True
        answered = self.summary.checks
        checks = [
            Check(row, *rest)
            for sha256, row in self.rows_of(list(answered)).items()
            for rest in answered[sha256]
        ]
        accepted = self._matrix("accepted")
        if self._has(ROWS, "unseen"):
            accepted = accepted + self._matrix("unseen")
        return Reviewed(accepted, self._matrix("rejected"), done, sorted(checks))

    @cached_property
    def partial_labels(self) -> sparse.csr_array:
        """Rows × tags: 1 or −1 for the few known labels of rows that are not complete."""
        signs = self._matrix("accepted").astype(np.int8) - self.reviewed.rejected.astype(np.int8)
        known = sparse.csr_array(signs.multiply((~self.complete & ~self.test)[:, None]))
        known.eliminate_zeros()
        return known

    @cached_property
    def labels(self) -> sparse.csr_array:
        """The training rows' tags, indexed by id as neighbours are."""
        known = self.truth[self.training]
        lengths = np.zeros(self.ids[-1] + 2, known.indptr.dtype)
        lengths[self.reference_ids + 1] = np.diff(known.indptr)
        shape = (len(lengths) - 1, len(self.vocabulary))
        return sparse.csr_array((known.data, known.indices, np.cumsum(lengths, out=lengths)), shape=shape)

    @cached_property
    def n_examples(self) -> Array:
        """For each tag, the training rows that have it."""
        return self.labels.sum(axis=0)

    @cached_property
    def examples(self) -> sparse.csr_array:
        """Rows × tags: the training images' tags, and those accepted on other images."""
        examples = sparse.csr_array(self.truth.multiply(self.training[:, None]) + (self.partial_labels > 0))
        examples.eliminate_zeros()
        return examples

    def sample(self, among: Array, n_rows: int) -> Array:
        """Some rows, ascending. The order of hashes is a seeded shuffle that other images do not disturb."""
        return self.sample_of(np.flatnonzero(among), n_rows)

    def sample_of(self, rows: Array, n_rows: int) -> Array:
        """As `sample`, from rows that ascend."""
        if len(rows) <= n_rows:
            return rows
        return np.sort(rows[np.argpartition(self.hash_prefixes[rows], n_rows)[:n_rows]])

    @cached_property
    def evaluated(self) -> Array:
        """The tagged test rows, or the training rows where there are none."""
        return self.test & self.complete if self.has_test_split else self.training

    @property
    def is_measurable(self) -> bool:
        """With no tagged image there is nothing to be right about, and a single one always ranks first."""
        return bool(self.truth[self.evaluated].nnz) and (self.has_test_split or len(self.reference_ids) > 1)

    @property
    def has_test_split(self) -> bool:
        return bool((self.test & self.complete).any())

    @cached_property
    def rows_key(self) -> str:
        return fingerprint(self.ids, self.digests, self.training)

    @cached_property
    def training_key(self) -> str:
        """A fingerprint of all that is learnt from. Untagged images, test images and paths are not."""
        known, partial = self.truth[self.training], self.partial_labels.tocoo()
        decided = self.hash_prefixes[partial.row], partial.col.astype(np.int32), partial.data
        return fingerprint(
            self.reference_ids,
            self.digests[self.training],
            self.vocabulary,
            known.indptr,
            known.indices,
            decided,
        )

    def files(self) -> Iterator[File]:
        return chain.from_iterable(map(files_in, self.file_tables()))

    def file_tables(self) -> Iterator[pa.Table]:
        return (piece.table(FILES) for piece in self._partitions)

    @cached_property
    def file_ids(self) -> Array:
        """The id of each file's row, and −1 for a file that is skipped."""
        return self.table(FILES, ["id"])[0].to_numpy()

    @cached_property
    def _all_paths(self) -> tuple[Array, pa.ChunkedArray]:
        return self.file_ids, self.table(FILES, ["path"])[0]

    def paths(self, rows: Array | Sequence[int]) -> list[list[str]]:
        """The paths of every copy, for each of the given rows."""
        return [list(map(os.fsdecode, names)) for names in self._look_up(FILES, "path", rows)]

    def tags_in_files(self, row: int) -> list[str]:
        """As the owner wrote them, with those that are not in the vocabulary."""
        return list(dict.fromkeys(chain.from_iterable(self._look_up(FILES, "tags", [row])[0])))

    def taken_at(self, row: int) -> str:
        """As `taken`, for one row, and as text."""
        return (self._look_up(FILES, "taken", [row])[0][-1] or "") if self._has(FILES, "taken") else ""

    def _look_up(self, key: str, column: str, rows: Array | Sequence[int]) -> list[list[Any]]:
        """For each of the given rows, a column's values in the rows of a table that have its id."""
        rows = np.asarray(rows, np.int64)
        found: dict[int, list[Any]] = {row_id: [] for row_id in self.ids[rows].tolist()}
        numbers = np.searchsorted(self._first_rows, rows, "right") - 1
        for number in np.unique(numbers).tolist():
            ids = np.unique(self.ids[rows[numbers == number]])
            table = rows_with_ids(self._partitions[number], key, column, ids)
            for row_id, value in zip(table["id"].to_pylist(), table[column].to_pylist(), strict=True):
                found[row_id].append(value)
        return [found[row_id] for row_id in self.ids[rows].tolist()]

    @cached_property
    def _first_rows(self) -> list[int]:
        return [span.start for span in id_ranges(self.ids)] if self.summary.partitions else [0]

    def rows_under(self, folder: str) -> Array:
        """Whether each row has a file in a folder, or below it."""
        file_ids, names = self._all_paths
        is_under = pc.starts_with(names, os.fsencode(f"{folder}/")).to_numpy()
        return np.isin(self.ids, file_ids[is_under])

    @cached_property
    def taken(self) -> Array | None:
        """When each row was taken, or NaT. Release 0.1.0 read no dates, so its versions have none."""
        if not self._has(FILES, "taken"):
            return None
        texts, usable = self.table(FILES, ["taken"])[0], self.file_ids >= 0
        times = pc.strptime(texts, "%Y-%m-%dT%H:%M:%S", "s", error_is_null=True).to_numpy()
        taken = np.full(len(self.ids), np.datetime64("NaT", "s"))
        taken[np.searchsorted(self.ids, self.file_ids[usable])] = times[usable]
        return taken

    def _has(self, table: str, column: str) -> bool:
        with self._partitions[0].parquet(table) as file:
            return column in file.schema_arrow.names

    def skipped(self) -> list[dict[str, str]]:
        table = self.table(FILES, ["path", "problem"])
        chosen = table.filter(pc.not_equal(table["problem"], ""))
        return [
            {"path": printable(os.fsdecode(path)), "reason": problem}
            for path, problem in zip(*chosen.to_pydict().values(), strict=True)
        ]

    def _column(self, name: str) -> pa.ChunkedArray:
        return self.table(ROWS, [name])[0]

    def _matrix(self, column: str) -> sparse.csr_array:
        tag_ids = self._column(column).combine_chunks()
        parts = (np.ones(len(tag_ids.values), bool), np.array(tag_ids.values), np.array(tag_ids.offsets))
        return sparse.csr_array(parts, shape=(len(self.ids), len(self.vocabulary)))


# A catalog is named by what it holds, so a worker may keep it from task to task.
open_catalog = lru_cache(maxsize=2)(Catalog)
