"""Tables of files in the engine. They have the catalog's columns, and `shown`, which is the path as text."""

import os
from collections.abc import Iterable, Sequence

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.files import FILE_SCHEMA, File, as_table, files_in
from tagprop.store.files.locations import printable

SCHEMA = FILE_SCHEMA.append(pa.field("shown", pa.string()))
COLUMNS = ", ".join(FILE_SCHEMA.names)
CHANGES = ("added", "changed", "moved", "deleted", "retagged")


def with_shown(table: pa.Table) -> pa.Table:
    try:
        shown = table["path"].cast(pa.string())
    except pa.ArrowInvalid:
        shown = pa.array([printable(os.fsdecode(path)) for path in table["path"].to_pylist()], pa.string())
    return table.append_column("shown", shown)


def table_of(files: Sequence[File]) -> pa.Table:
    return with_shown(as_table(files, File, FILE_SCHEMA))


def load_files(engine: Engine, catalog: Catalog | None) -> str:
    """The name of a table with a catalog's files, which is empty without one. Each is loaded once."""
    name = catalog.name.replace("-", "_") if catalog else "no_files"
    if engine.has(name):
        return name
    if not catalog:
        engine.put(name, SCHEMA)
        return name
    engine.view_of_catalog(f"{name}_stored", catalog, "files")
    not_text = engine.table(f"SELECT path FROM {name}_stored WHERE try(decode(path)) IS NULL")
    engine.put_table(f"{name}_odd", with_shown(not_text))
    engine.view(
        name,
        f"""SELECT stored.*, coalesce(try(decode(path)), shown) AS shown
        FROM {name}_stored stored LEFT JOIN {name}_odd USING (path)""",
    )
    return name


def files_from(engine: Engine, source: str) -> Iterable[File]:
    """The files of a table or subquery, sorted by path."""
    for table in engine.batches(f"SELECT {COLUMNS} FROM {source} ORDER BY path"):
        yield from files_in(table)


def differences(engine: Engine, earlier: str) -> tuple[str, str]:
    """The names of two tables: the usable files that only `earlier` has, and those that only `files` has.

    A file with other content, other tags or another split is in both. Each pair of tables is made once.
    """
    gone, come, row_hash = f"{earlier}_gone", f"{earlier}_come", "hash(path, content, test, tags)"
    if not engine.has(gone):
        before, after = f"FROM {earlier} WHERE problem = ''", "FROM files WHERE problem = ''"
        engine.make(f"{earlier}_hashes", f"SELECT {row_hash} AS hashed {before}")
        engine.view(come, f"FROM ({after}) ANTI JOIN {earlier}_hashes ON {row_hash} = hashed")
        # On most nights files are only added, and the earlier ones need not be read again.
        has_all = engine.count(f"({after})") - engine.count(come) == engine.count(f"{earlier}_hashes")
        hashes = f"(SELECT {row_hash} AS hashed {after})"
        engine.make(gone, f"FROM ({before} AND {not has_all}) ANTI JOIN {hashes} ON {row_hash} = hashed")
    return gone, come


def changed_files(engine: Engine, earlier: str) -> dict[str, int]:
    """How many of `files` were added, changed, moved, deleted and tagged again."""
    gone, come = differences(engine, earlier)
    [counts] = engine.rows(f"""
        WITH pairs AS MATERIALIZED (
            SELECT old.content AS was, new.content AS now, old.test != new.test
                OR NOT (list_has_all(old.tags, new.tags) AND list_has_all(new.tags, old.tags)) AS retagged
            FROM {gone} old LEFT JOIN {come} new USING (path)
        ), moves AS (
            SELECT count(DISTINCT content) AS n FROM {come} ANTI JOIN {gone} USING (path)
            WHERE content IN (SELECT was FROM pairs WHERE now IS NULL)
        )
        SELECT (SELECT count(*) FROM {come}) - count(now) - (FROM moves), count(*) FILTER (was != now),
            (FROM moves), count(*) - count(now) - (FROM moves), count(*) FILTER (retagged AND now IS NOT NULL)
        FROM pairs
    """)
    return dict(zip(CHANGES, counts, strict=True))
