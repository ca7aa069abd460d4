"""Reading the catalog's tables: by SQL for questions about all images, and by id for a few of them."""

import re
import tempfile
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tagprop.compiled import Array, Ids
from tagprop.store import sql
from tagprop.store.arrays import Footer, footer_of, ranges
from tagprop.store.artifact import Artifact, Record
from tagprop.store.cache import cached_read
from tagprop.store.catalog.schema import SCHEMAS, Table
from tagprop.store.files.locations import Location

NO_ID = -1  # That of a file which is skipped.
WORDS_FILE = "words.txt"  # A partition's `distinct_words`.


class Totals(Record):
    """The counts of a catalog or of one partition, whose lists by tag end with the last tag that it uses."""

    n_images: int
    n_test: int
    n_tagged_test: int
    n_training: int
    n_teaching: int
    n_done_training: int
    n_labelled: int  # The training images that have any tag.
    n_example_images: int
    training_counts: list[int]  # For each tag, the training images that have it.
    test_counts: list[int]  # For each tag, the tagged test images that have it.
    example_counts: list[int]  # For each tag, all of its examples.
    fact_counts: list[int]  # For each column of `facts`, the images that have it.


class CatalogPartition(Artifact[Totals]):
    """The tables of one range of ids. It is named by what it holds, so versions share it."""

    kind = "catalog-partition"

    def file(self, table: Table) -> sql.LocalFile:
        return sql.local_file(self, f"{table}.parquet")

    @property
    def tables(self) -> "Tables":
        """For SQL on this partition alone."""
        return Tables(self.location.parent, [Partition(name=self.name, first_id=0, stop_id=0)])


class Partition(Record):
    """A catalog's entry for one of its partitions."""

    name: str
    first_id: int
    stop_id: int
    checksums: dict[str, str] = {}  # Of the queries in `CHECKSUMMED`.
    inputs: str = ""  # A fingerprint of what it was made from, by which a later run knows that it can stay.


@dataclass(frozen=True)
class Tables:
    """Some partitions, in the order of their ids."""

    folder: Location  # The folder of the store's artifacts.
    partitions: Sequence[Partition]

    def open(self, partition: Partition) -> CatalogPartition:
        return CatalogPartition(self.folder / partition.name)

    def files_of(self, table: Table) -> list[sql.LocalFile]:
        return [self.open(partition).file(table) for partition in self.partitions]

    def without(self, other: "Tables") -> "Tables":
        """The partitions that another version does not have. All differences between the two lie in them."""
        shared = {partition.name for partition in other.partitions}
        return Tables(
            self.folder, [partition for partition in self.partitions if partition.name not in shared]
        )

    def mentioning(self, texts: Sequence[str]) -> "Tables":
        """The partitions whose `distinct_words` hold all of some texts. A search by words scans no others."""
        return Tables(
            self.folder,
            [
                partition
                for partition in self.partitions
                if all(text.encode() in _words(self.open(partition)) for text in texts)
            ],
        )

    def sql(self, query: str, **values: Any) -> pa.Table:
        """The result of a query on `files`, `images`, `facts` and `labels`. It must be small.

        Users' text reaches a query only through `values`. An Arrow table among them becomes a view of that
        name, and so do other `Tables`, as in `earlier_images`. Any other value is a `$parameter`.
        """
        words, parameters = set(re.findall(r"\w+", query)), {}
        by_prefix, files = {"": self}, list[sql.LocalFile]()
        with _connection().cursor() as cursor, _naming_damage(files):
            for name, value in values.items():
                if isinstance(value, Tables):
                    by_prefix[f"{name}_"] = value
                elif isinstance(value, pa.Table):
                    cursor.register(name, value)
                else:
                    parameters[name] = value
            definitions = []
            for prefix, tables in by_prefix.items():
                for table in (table for table in SCHEMAS if prefix + table in words):
                    files += (of_table := tables.files_of(table))
                    if of_table:
                        definitions.append(f"{prefix}{table} AS NOT MATERIALIZED ({sql.reading(of_table)})")
                    else:
                        cursor.register(prefix + table, SCHEMAS[table].empty_table())
            return cursor.sql(_with_definitions(query, definitions), params=parameters).to_arrow_table()

    def checksums(self, *queries: str) -> list[str]:
        """A number for each query's rows, which must all differ. Those of two partitions combine by XOR."""
        combined = "coalesce(bit_xor(md5_number(concat_ws(',', *COLUMNS(*)))), 0)::VARCHAR"
        of_each = ", ".join(f"(SELECT {combined} FROM ({query}))" for query in queries)
        return self.sql(f"SELECT [{of_each}]")[0][0].as_py()

    def rows_of(self, table: Table, ids: Ids) -> "TableRows":
        """A table's rows of some images, whose ids ascend. Only their row groups are read."""
        found, owners = [], [np.empty(0, np.int64)]
        ids = ids.astype(np.int32, copy=False)
        in_partitions = np.searchsorted(ids, self._id_spans)
        for number in np.flatnonzero(np.diff(in_partitions)).tolist():
            partition = self.open(self.partitions[number])
            for group, (first, stop) in enumerate(np.searchsorted(ids, _footer(partition, table).spans)):
                if first == stop:
                    continue
                stored, wanted = _column(partition, table, group, "id").to_numpy(), ids[first:stop]
                starts = np.searchsorted(stored, wanted, "left")
                counts = np.searchsorted(stored, wanted, "right") - starts
                found.append(_Found(partition, group, pa.array(ranges(starts, counts))))
                owners.append(np.repeat(np.arange(first, stop), counts))
        return TableRows(table, found, np.concatenate(owners))

    def ids_with_keys(self, query: str, keys: Array) -> Ids:
        """Find the images, ascending, that have any of some 32-bit keys. The query gives each key and id.

        Each partition's keys are cached, which makes a look-up a hundred times quicker than a scan in SQL.
        """
        by_partition = (
            _keys(self.open(entry), query) for entry in self.partitions if entry.first_id != NO_ID
        )
        found = (ids[np.isin(stored, keys.astype(np.uint32), kind="sort")] for stored, ids in by_partition)
        return np.unique(np.concatenate([np.empty(0, np.int32), *found]))

    def image_columns(self, first_id: int, stop_id: int, names: list[str]) -> Iterator[list[Array]]:
        """Some columns of `images`, for each row group that may have ids of a range."""
        for entry in self.partitions:
            if entry.first_id >= stop_id or entry.stop_id <= max(first_id, 0):
                continue
            partition = self.open(entry)
            for group, (first, stop) in enumerate(_footer(partition, "images").spans):
                if first < stop_id and stop > first_id:
                    columns = (_column(partition, "images", group, name) for name in names)
                    yield [column.to_numpy(zero_copy_only=False) for column in columns]

    @cached_property
    def _id_spans(self) -> Array:
        spans = [(partition.first_id, partition.stop_id) for partition in self.partitions]
        return np.array(spans, np.int32).reshape(-1, 2)


class _Found(NamedTuple):
    partition: CatalogPartition
    group: int
    rows: pa.Array


class TableRows(NamedTuple):
    """Some rows of one table, in the order of their ids. A column is read when it is asked for."""

    table: Table
    found: list[_Found]
    owners: Array  # For each row, the position of its image among the ids that were asked for.

    def column(self, name: str) -> pa.ChunkedArray:
        taken = [
            _column(partition, self.table, group, name).take(rows) for partition, group, rows in self.found
        ]
        return pa.chunked_array(taken, SCHEMAS[self.table].field(name).type)


def _with_definitions(query: str, definitions: list[str]) -> str:
    """Put some tables first in a query's WITH clause. Views would nearly double a small query's time."""
    if not definitions:
        return query
    clause, query = f"WITH {', '.join(definitions)}", query.lstrip()
    if query.startswith("WITH "):
        return f"{clause}, {query.removeprefix('WITH ')}"
    return f"{clause} {query}"


@cache
def _connection() -> duckdb.DuckDBPyConnection:
    return sql.connect(Path(tempfile.gettempdir(), f"tagprop-{uuid.uuid4().hex}"))


@contextmanager
def _naming_damage(files: list[sql.LocalFile]) -> Iterator[None]:
    """A file may be lost or damaged after this process has verified it."""
    try:
        yield
    except (duckdb.Error, pa.ArrowException, OSError):
        for file in files:
            file.verify()
        raise


@cached_read
def _keys(partition: CatalogPartition, query: str) -> tuple[Array, Ids]:
    keys, ids = partition.tables.sql(query).columns
    return keys.to_numpy().astype(np.uint32), ids.to_numpy()


@cached_read
def _words(partition: CatalogPartition) -> bytes:
    return partition.read_verified(WORDS_FILE, 0)


@cached_read
def _footer(partition: CatalogPartition, table: Table) -> Footer:
    with _naming_damage([file := partition.file(table)]):
        return footer_of(pq.read_metadata(file.path), "id")


@cached_read
def _column(partition: CatalogPartition, table: Table, group: int, name: str) -> pa.Array:
    file, metadata = partition.file(table), _footer(partition, table).metadata
    with (
        _naming_damage([file]),
        pq.ParquetFile(file.path, metadata=metadata, page_checksum_verification=True) as parquet,
    ):
        return parquet.read_row_group(group, [name], use_threads=False)[0].combine_chunks()
