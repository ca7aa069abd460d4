"""Writing a catalog, one range of ids at a time. A partition that the store has already is left as it is."""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import COLUMNS
from tagprop.store.catalog.catalog import FILES, Catalog, CatalogPartition, CatalogSummary
from tagprop.store.catalog.files import FILE_SCHEMA
from tagprop.store.artifacts.rows import ROW_SCHEMA, ROWS
from tagprop.store.lookup import ROW_GROUP, footer_checksums
from tagprop.store.partitions import id_ranges
from tagprop.store.pieces import parquet_of
from tagprop.store.root import Store

_WRITERS = 2
# Ids, hashes and paths never repeat, and to find that out would take most of the time.
_ENCODING = {"use_dictionary": False, "write_statistics": ["id"], "row_group_size": ROW_GROUP}


def write_catalog(store: Store, engine: Engine, summary: CatalogSummary) -> Catalog:
    """From the tables `files` and `images`, and `ids`, which has the id of each content."""
    files = f"""SELECT {COLUMNS} FROM (
        SELECT files.* REPLACE (if(problem = '', ids.id, -1) AS id) FROM files LEFT JOIN ids USING (content)
    )"""
    rows = f"""SELECT {", ".join(ROW_SCHEMA.names)} FROM (
        SELECT images.* REPLACE (shown AS path), id FROM images JOIN ids USING (content)
    )"""
    partitions, skipped = _write_partitions(store, engine, files, rows)
    return sealed(store, summary.model_copy(update={"partitions": partitions, "skipped": skipped}))


def _write_partitions(store: Store, engine: Engine, files: str, rows: str) -> tuple[list[str], str]:
    """The names of one for each range of ids, and of any for the skipped files."""
    engine.make("sorted_files", f"{files} ORDER BY id, path")
    engine.make("sorted_rows", f"{rows} ORDER BY id")

    def tables_of(first: int, last: int) -> list[pa.Table]:
        where = f"WHERE id BETWEEN {first} AND {last}"
        return [engine.table(f"FROM {name} {where}") for name in ("sorted_files", "sorted_rows")]

    [ids] = engine.arrays("SELECT id FROM sorted_rows")
    partitions, writing = list[str](), deque[Future[str]]()
    with ThreadPoolExecutor(_WRITERS) as pool:
        for span in id_ranges(ids):
            writing.append(
                pool.submit(write_partition, store, *tables_of(ids[span.start], ids[span.stop - 1]))
            )
            if len(writing) > _WRITERS:
                partitions.append(writing.popleft().result())
        partitions += [future.result() for future in writing]
    has_skipped = engine.count("sorted_files WHERE id < 0")
    return partitions, write_partition(store, *tables_of(-1, -1)) if has_skipped else ""


def sealed(store: Store, summary: CatalogSummary) -> Catalog:
    catalog = store.artifact_for(Catalog, summary.model_dump(exclude_defaults=True))
    if not catalog.is_whole():
        catalog.seal(0, summary)
    return catalog


def write_partition(store: Store, files: pa.Table, rows: pa.Table) -> str:
    encoded = {
        key: parquet_of(table.cast(schema).combine_chunks(), **_ENCODING)
        for key, table, schema in ((FILES, files, FILE_SCHEMA), (ROWS, rows, ROW_SCHEMA))
    }
    sha256s = [hashlib.sha256(data).hexdigest() for data in encoded.values()]
    partition = store.artifact_for(CatalogPartition, sha256s)
    if not partition.is_whole():
        part = partition.part(0)
        for key, data in encoded.items():
            part.write(key, data)
        part.finish()
        partition.seal(1, footer_checksums(encoded))
    return partition.name
