"""The stored catalog: the files that a run found, the rows that they share, and the rows' labels."""

import os
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import chain, groupby
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pydantic import Field
from scipy import sparse

from tagprop.compiled import Array
from tagprop.store.arrays import shared_positions
from tagprop.store.artifacts.base import Artifact, Record
from tagprop.store.artifacts.files import FILE_SCHEMA, File, files_in
from tagprop.store.artifacts.rows import (
    ROWS,
    Check,
    Legend,
    PartitionRows,
    RowGroups,
    Rows,
    SomeRows,
    only_rows,
)
from tagprop.store.digests import prefixes_of
from tagprop.store.locations import printable
from tagprop.store.lookup import footer_of, rows_with_ids
from tagprop.store.pieces import Piece
from tagprop.store.records import fingerprint

FILES = "files.parquet"


class CatalogSummary(Record):
    vocabulary: list[str]
    parents: dict[str, list[str]] = Field(alias="hierarchies")
    decoders: str
    keyword_rules: str = ""  # Those by which the files' keywords were read.
    n_decisions: int = Field(alias="decisions")
    renames: list[str] = []  # The ids of the log's renames that the vocabulary has had.
    listed: dict[str, str] = {}  # The tags that a list of words gave, each with any description.
    synonyms: dict[str, str] = {}  # Those of that list.
    has_everyday_words: bool = False  # Whether that list is the built-in one.
    done_tagged: list[str] = []  # The hashes of the images that have given tags, and were marked as done.
    checks: dict[str, list[tuple[int, float, int, bool]]] = {}  # By hash: the rest of each answered `Check`.
    partitions: list[str] = []  # One for each range of ids. A catalog of format 1 holds its tables itself.
    skipped: str = ""  # The partition of the files that have no row.


class CatalogPartition(Artifact[dict[str, Any] | None]):
    """The files and the rows of one range of ids. It is named by what it holds, so versions share it.

    The summary has the checksums of its files' footers.
    """

    kind = "catalog-partition"


class Totals(NamedTuple):
    """Over the training rows."""

    n_examples: Array  # For each tag.
    n_labelled: int  # The rows that have any.


class Catalog(Artifact[CatalogSummary], Rows):
    """Its arrays are as long as the collection, so tasks leave them alone. They ask for their own rows with
    `at`, `find` and `labels_of`, and for counts, which are taken a partition at a time."""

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
    def legend(self) -> Legend:
        done_tagged = np.sort(prefixes_of(self.summary.done_tagged))
        return Legend(len(self.vocabulary), done_tagged, self._has(ROWS, "unseen"))

    @cached_property
    def _row_groups(self) -> RowGroups:
        return RowGroups(self._partitions)

    @property
    def n_rows(self) -> int:
        return self._row_groups.n_rows

    def at(self, rows: Array) -> Rows:
        """The rows ascend."""
        return SomeRows(self._row_groups, rows, self.legend)

    def find(self, ids: Array) -> tuple[Array, Array]:
        """Of some ids, which ascend: the positions of those that have a row, and those rows."""
        return self._row_groups.find(ids)

    def are_chosen(self, chooses: Callable[[Array], Array | bool], ids: Array) -> Array:
        """Of some ids, which ascend: whether each has a row, and `chooses` that row."""
        (positions, rows), are_chosen = self.find(ids), np.zeros(len(ids), bool)
        are_chosen[positions] = chooses(rows)
        return are_chosen

    def are_references(self, ids: Array) -> Array:
        return self.are_chosen(lambda rows: self.at(rows).training, ids)

    def labels_of(self, reference_ids: Array) -> tuple[Array, sparse.csr_array]:
        """The ids, in any shape, as rows of a small matrix of their tags, and that matrix. −1 stays."""
        is_filled, positions = reference_ids >= 0, np.full(reference_ids.shape, -1, np.int32)
        ids, positions[is_filled] = np.unique(reference_ids[is_filled], return_inverse=True)
        return positions, self.at(self.find(ids)[1]).truth

    def by_partition(self) -> Iterator[PartitionRows]:
        return (PartitionRows(piece, self.legend) for piece in self._partitions)

    @cached_property
    def n_references(self) -> int:
        return sum(int(np.count_nonzero(rows.training)) for rows in self.by_partition())

    @cached_property
    def reference_ids(self) -> Array:
        return np.concatenate([rows.reference_ids for rows in self.by_partition()])

    @cached_property
    def totals(self) -> Totals:
        n_examples, n_labelled = np.zeros(len(self.vocabulary), np.int64), 0
        for rows in self.by_partition():
            known = only_rows(rows.truth, rows.training)
            n_examples += np.bincount(known.indices, minlength=len(n_examples))
            n_labelled += int(np.count_nonzero(np.diff(known.indptr)))
        return Totals(n_examples, n_labelled)

    @property
    def n_examples(self) -> Array:
        """For each tag, the training rows that have it."""
        return self.totals.n_examples

    @cached_property
    def checks(self) -> Sequence[Check]:
        answered = self.summary.checks
        by_prefix = dict(zip(prefixes_of(list(answered)).tolist(), answered.values(), strict=True))
        wanted, checks, n_before = np.sort(prefixes_of(list(answered))), [], 0
        for prefixes in (rows.hash_prefixes for rows in self.by_partition()) if answered else ():
            for row in shared_positions(prefixes, wanted)[0].tolist():
                checks += [Check(n_before + row, *rest) for rest in by_prefix[int(prefixes[row])]]
            n_before += len(prefixes)
        return sorted(checks)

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

    def _words_of_digests(self, words: slice) -> Array:
        if "digests" in vars(self):
            return self.digests[:, words]
        return np.concatenate([rows._words_of_digests(words) for rows in self.by_partition()])

    def sha256s(self, rows: Array | Sequence[int]) -> list[str]:
        return [sha256 for [sha256] in self._look_up(ROWS, "content", rows)]

    @cached_property
    def _by_prefix(self) -> tuple[Array, Array]:
        order = np.argsort(self.hash_prefixes)
        return self.hash_prefixes[order], order.astype(np.int32)

    def rows_of(self, sha256s: Sequence[str]) -> dict[str, int]:
        """The row of each hash that the collection has."""
        if not sha256s:
            return {}
        prefixes, order = self._by_prefix
        rows = order[shared_positions(prefixes_of(sha256s), prefixes)[1]]
        found = dict(zip(self.sha256s(rows), rows.tolist(), strict=True))
        return {sha256: found[sha256] for sha256 in sha256s if sha256 in found}

    def rows_at(self, paths: Sequence[str]) -> dict[str, int]:
        """The row at each of the paths that has one. Paths are as `printable` gives them."""
        if not paths:
            return {}
        (file_ids, names), wanted = self._all_paths, set(paths)
        encoded = pa.array([path.encode() for path in paths], pa.binary())
        if any("\\x" in path for path in paths):
            files = np.flatnonzero([printable(os.fsdecode(name)) in wanted for name in names.to_pylist()])
        elif len(paths) == 1:  # To compare until it is found is many times quicker than to hash them all.
            files = np.setdiff1d(pc.index(names, encoded[0]).as_py(), -1)
        else:
            files = np.flatnonzero(pc.is_in(names, encoded).to_numpy())
        return {
            printable(os.fsdecode(names[file].as_py())): int(np.searchsorted(self.ids, file_ids[file]))
            for file in files
            if file_ids[file] >= 0
        }

    def rows_given(self, tag_id: int) -> Array:
        """The rows, test images aside, that have a tag from the owner's table or files, ascending."""
        return self._given_by_tag.indices[slice(*self._given_by_tag.indptr[tag_id : tag_id + 2])]

    @cached_property
    def _given_by_tag(self) -> sparse.csc_array:
        return self.given_outside_test.tocsc()

    @cached_property
    def labels(self) -> sparse.csr_array:
        """All the training rows' tags, indexed by id as neighbours are."""
        known = self.truth[self.training]
        lengths = np.zeros(self.ids[-1] + 2, known.indptr.dtype)
        lengths[self.reference_ids + 1] = np.diff(known.indptr)
        shape = (len(lengths) - 1, len(self.vocabulary))
        return sparse.csr_array((known.data, known.indices, np.cumsum(lengths, out=lengths)), shape=shape)

    @cached_property
    def examples(self) -> sparse.csr_array:
        """Rows × tags: the training images' tags, and those accepted on other images."""
        known = only_rows(self.truth, self.training)
        return known + (self.partial_labels > 0) if self.partial_labels.nnz else known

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
        return bool(self.truth[self.evaluated].nnz) and (self.has_test_split or self.n_references > 1)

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

    @property
    def has_all_file_columns(self) -> bool:
        """The catalogs of earlier releases lack the last ones."""
        return self._has(FILES, FILE_SCHEMA.names[-1])

    def keyword_edits(self) -> Iterator[tuple[str, str]]:
        """The path and the `edits` of each file that has any."""
        for piece in self._partitions if self.has_all_file_columns else ():
            table = piece.table(FILES, ["path", "edits"]).filter(pc.field("edits") != "")
            paths = map(os.fsdecode, table["path"].to_pylist())
            yield from zip(paths, table["edits"].to_pylist(), strict=True)

    def file_tables(self) -> Iterator[pa.Table]:
        return (piece.table(FILES) for piece in self._partitions)

    def file_contents(self) -> Iterator[bytes]:
        """The same tables in Parquet, for a reader that does not look at the pages' checksums."""
        return (piece.read_verified(FILES, 0) for piece in self._partitions)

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
        """A row's date as text, or empty. Of identical files with different dates, the earliest counts."""
        return min(filter(None, self.dates([row])[0]), default="")

    def dates(self, rows: Array | Sequence[int]) -> list[list[str | None]]:
        """As `paths`: each copy's date as text, or None where it has none."""
        if not self.has_dates:
            return [[None] * len(copies) for copies in self.paths(rows)]
        return [[date or None for date in dates] for dates in self._look_up(FILES, "taken", rows)]

    def _look_up(self, key: str, column: str, rows: Array | Sequence[int]) -> list[list[Any]]:
        """For each of the given rows, a column's values in the rows of a table that have its id."""
        ascending, positions = np.unique(np.asarray(rows, np.int64), return_inverse=True)
        found: dict[int, list[Any]] = {}
        for piece, shares in groupby(self._row_groups.of(ascending), lambda share: share[0].piece):
            ids = np.concatenate([group.ids[within] for group, within in shares])
            found |= {row_id: [] for row_id in ids.tolist()}
            table = rows_with_ids(piece, key, column, ids)
            for row_id, value in zip(table["id"].to_pylist(), table[column].to_pylist(), strict=True):
                found[row_id].append(value)
        return list(map(list(found.values()).__getitem__, positions.tolist()))

    def rows_under(self, folder: str) -> Array:
        """Whether each row has a file in a folder, or below it."""
        file_ids, names = self._all_paths
        is_under = pc.starts_with(names, os.fsencode(f"{folder}/")).to_numpy()
        return np.isin(self.ids, file_ids[is_under])

    @cached_property
    def taken(self) -> Array | None:
        """The second at which each row was taken. It is NaT where only the day is known, or nothing."""
        if not self.has_dates:
            return None
        texts, usable = self.table(FILES, ["taken"])[0], self.file_ids >= 0
        times = pc.strptime(texts, "%Y-%m-%dT%H:%M:%S", "s", error_is_null=True).to_numpy()
        taken = np.full(len(self.ids), np.datetime64("NaT", "s"))
        np.fmin.at(taken, np.searchsorted(self.ids, self.file_ids[usable]), times[usable])
        return taken

    @cached_property
    def days_taken(self) -> tuple[Array, Array]:
        """The row and the day of each file that has a date. Identical files may have different dates."""
        texts = pc.utf8_slice_codeunits(self.table(FILES, ["taken"])[0], 0, len("2019-06-03"))
        days = pc.strptime(texts, "%Y-%m-%d", "s", error_is_null=True).to_numpy().astype("datetime64[D]")
        is_dated = (self.file_ids >= 0) & ~np.isnat(days)
        return np.searchsorted(self.ids, self.file_ids[is_dated]), days[is_dated]

    @cached_property
    def has_dates(self) -> bool:
        """Release 0.1.0 read no dates, so its versions have none."""
        return self._has(FILES, "taken")

    def _has(self, table: str, column: str) -> bool:
        return column in footer_of(self._partitions[0], table)[0].schema.to_arrow_schema().names

    def skipped(self) -> list[dict[str, str]]:
        if self.summary.partitions and not self.summary.skipped:
            return []
        table = self._partitions[-1].table(FILES, ["path", "problem"])
        chosen = table.filter(pc.not_equal(table["problem"], ""))
        return [
            {"path": printable(os.fsdecode(path)), "reason": problem}
            for path, problem in zip(*chosen.to_pydict().values(), strict=True)
        ]

    def _column(self, name: str) -> pa.ChunkedArray:
        return self.table(ROWS, [name])[0]


# A catalog is named by what it holds, so a worker may keep it from task to task.
open_catalog = lru_cache(maxsize=2)(Catalog)
