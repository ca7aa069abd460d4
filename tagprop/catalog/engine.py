"""DuckDB, which joins a run's tables on the driver. Past its budget it spills to a local folder."""

import ctypes
import itertools
import logging
import os
import platform
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import duckdb
import numpy as np
import pyarrow as pa

from tagprop.compiled import Array
from tagprop.errors import RunError
from tagprop.store import sql
from tagprop.store.artifact import Batches
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.schema import Table
from tagprop.store.files.locations import EXAMPLES, some_of

Result = TypeVar("Result")

MAX_BUDGETS = 4
_LOG = logging.getLogger("tagprop")
ROWS_PER_BATCH = 65_536


class Engine:
    """A DuckDB connection with a budget of memory. Users' text reaches SQL only as a parameter or a table.

    >>> with temporary_engine() as engine:
    ...     engine.put_texts("words", "tag", ["sea", "sky", "sea"])
    ...     engine.rows("SELECT count(*) FROM words WHERE tag = ?", "sea")
    [(2,)]
    """

    def __init__(self, folder: Path) -> None:
        _return_free_memory()
        self._folder, self._connection = folder, sql.connect(folder / "spilled")
        self._numbers = itertools.count()
        self._viewed: list[sql.LocalFile] = []  # A copy of a file lasts only while it is held.

    def close(self) -> None:
        self._connection.close()
        _return_free_memory()

    @contextmanager
    def scratch(self) -> Iterator[Self]:
        """Tables that are made inside hide those of the same name, and are dropped at the end."""
        self.run("DROP SCHEMA IF EXISTS scratch CASCADE; CREATE SCHEMA scratch")  # A failure leaves it there.
        self.run("SET search_path = 'scratch,main'")
        yield self
        self.run("RESET search_path; DROP SCHEMA scratch CASCADE")

    def has(self, name: str) -> bool:
        """Whether a table or view exists. Inside `scratch`, only those that were made there count."""
        query = "FROM information_schema.tables WHERE table_name = ? AND table_schema = current_schema()"
        return bool(self.rows(query, name))

    def run(self, statement: str, *parameters: Any) -> None:
        self._call(lambda: self._connection.execute(statement, parameters))

    def make(self, name: str, query: str, *parameters: Any) -> None:
        self.run(f"CREATE OR REPLACE TABLE {name} AS {query}", *parameters)

    def drop(self, *names: str) -> None:
        for name in names:
            self.run(f"DROP TABLE {name}")

    def put(self, name: str, schema: pa.Schema, tables: Iterable[pa.Table] = ()) -> None:
        """Make a table from Arrow tables, which are consumed one at a time."""
        self.put_table(name, schema.empty_table())
        for table in tables:
            self.append(name, table)

    def put_table(self, name: str, table: pa.Table) -> None:
        self._run_on(table, f"CREATE OR REPLACE TABLE {name} AS FROM given")

    def put_paths(self, name: str, paths: Iterable[str]) -> None:
        self.put_table(name, pa.table({"path": pa.array(map(os.fsencode, paths), pa.binary())}))

    def put_texts(self, name: str, column: str, texts: Iterable[str]) -> None:
        self.put_table(name, pa.table({column: pa.array(list(texts), pa.string())}))

    def append(self, name: str, table: pa.Table) -> None:
        self._run_on(table, f"INSERT INTO {name} BY NAME FROM given")

    def view(self, name: str, query: str) -> None:
        self.run(f"CREATE OR REPLACE VIEW {name} AS {query}")

    def view_of_batches(self, name: str, stored: Batches) -> None:
        """The artifact must have a batch."""
        self._viewed += (files := [sql.local_file(stored, key) for key in stored.batch_keys()])
        self.view(name, sql.reading(files))

    def view_of_catalog(self, name: str, catalog: Catalog, table: Table) -> None:
        """The catalog must have a file."""
        self._viewed += (files := catalog.tables.files_of(table))
        self.view(name, sql.reading(files))

    def rows(self, query: str, *parameters: Any) -> list[tuple[Any, ...]]:
        return self._call(lambda: self._connection.execute(query, parameters).fetchall())

    def value(self, query: str, *parameters: Any) -> Any:
        [(value,)] = self.rows(query, *parameters)
        return value

    def count(self, source: str) -> int:
        return self.value(f"SELECT count(*) FROM {source}")

    def table(self, query: str) -> pa.Table:
        return self._call(lambda: self._connection.sql(query).to_arrow_table())

    def arrays(self, query: str) -> list[Array]:
        return [column.to_numpy() for column in self.table(query).columns]

    def batches(self, query: str) -> Iterator[pa.Table]:
        """A query's result in batches. It is stored first, as an open query keeps its joins in memory."""
        name = f"result_{next(self._numbers)}"
        self.make(name, query)
        for first in range(0, self.count(name), ROWS_PER_BATCH):
            yield self.table(f"FROM {name} WHERE rowid >= {first} AND rowid < {first + ROWS_PER_BATCH}")
        self.drop(name)

    def groups(self, query: str, keys: list[str]) -> Iterator[tuple[tuple[int, ...], pa.Table]]:
        """Group consecutive rows by the integer columns `keys`. Yields each key with the other columns.

        Each group is a copy, as a slice would take its whole batch along to a worker.
        """

        def runs(table: pa.Table) -> Iterator[tuple[tuple[int, ...], pa.Table]]:
            numbers = np.stack([table[key].to_numpy() for key in keys], axis=1)
            starts = np.flatnonzero(np.diff(numbers, axis=0).any(axis=1)) + 1
            for rows in np.split(np.arange(len(table)), starts):
                yield tuple(numbers[rows[0]].tolist()), table.drop_columns(keys).take(rows)

        every_run = itertools.chain.from_iterable(map(runs, self.batches(query)))
        for key, parts in itertools.groupby(every_run, itemgetter(0)):
            yield key, pa.concat_tables(table for _, table in parts)

    def each(self, query: str) -> Iterator[tuple[Any, ...]]:
        for table in self.batches(query):
            yield from zip(*table.to_pydict().values(), strict=True)

    def some_of(self, query: str) -> str:
        """For a message: how many texts a query gives, with the first few. Empty if it gives none."""
        examples = [text for (text,) in self.rows(f"{query} LIMIT {EXAMPLES}")]
        return some_of(examples, self.count(f"({query})")) if examples else ""

    def _call(self, work: Callable[[], Result]) -> Result:
        try:
            return self._with_retry(work)
        except RuntimeError as error:
            # DuckDB's word for Ctrl-C. A run would take it for a passing fault, and try again.
            if str(error) == "Query interrupted":
                raise KeyboardInterrupt from None
            raise
        except (duckdb.IOException, duckdb.OutOfMemoryException) as error:
            raise RunError(
                f"The list of files could not be worked on in {self._folder}: {str(error).splitlines()[0]} "
                "If that disk is full, name another folder in DASK_TEMPORARY_DIRECTORY."
            ) from None

    def _with_retry(self, work: Callable[[], Result]) -> Result:
        """If DuckDB misjudges what to spill and runs out of memory, try once more with a larger budget."""
        try:
            return work()
        except duckdb.OutOfMemoryException as error:
            _LOG.debug("The engine takes more than its budget: %s", error)
        self._connection.execute(f"SET memory_limit = '{MAX_BUDGETS * sql.MAX_MEGABYTES}MB'")
        try:
            return work()
        finally:
            with suppress(duckdb.OutOfMemoryException):
                self._connection.execute(f"SET memory_limit = '{sql.MAX_MEGABYTES}MB'")

    def _run_on(self, table: pa.Table, statement: str) -> None:
        self._connection.register("given", table)
        try:
            self.run(statement)
        finally:
            self._connection.unregister("given")


@contextmanager
def temporary_engine() -> Iterator[Engine]:
    """An engine for work outside a run, which has no workspace to spill to."""
    if parent := os.environ.get("DASK_TEMPORARY_DIRECTORY"):
        Path(parent).mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="tagprop-", dir=parent) as folder,
        closing(Engine(Path(folder))) as engine,
    ):
        yield engine


def _return_free_memory() -> None:
    """DuckDB, Arrow and NumPy each have an allocator, and none can use what the others have freed."""
    pa.default_memory_pool().release_unused()
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
