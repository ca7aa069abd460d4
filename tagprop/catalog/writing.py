"""Writing a catalog, one range of ids at a time. A partition that the store has already is left as it is."""

import hashlib
from collections import deque
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import COLUMNS
from tagprop.compiled import Array
from tagprop.store.artifacts.catalog import FILES, ROW_SCHEMA, ROWS, Catalog, CatalogPartition, CatalogSummary
from tagprop.store.artifacts.files import FILE_SCHEMA
from tagprop.store.lookup import ROW_GROUP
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
    return _sealed(store, summary.model_copy(update={"partitions": partitions, "skipped": skipped}))


def write_renumbered(store: Store, engine: Engine, catalog: Catalog, new_ids: Array) -> Catalog:
    """The same catalog, with another id for each row. Only the rows that move, and those near, are read."""
    before, after = id_ranges(catalog.ids), id_ranges(np.sort(new_ids))
    n_kept = 0
    for old, new in zip(before, after, strict=False):
        if old != new or not np.array_equal(catalog.ids[old], new_ids[old]):
            break
        n_kept += 1
    kept, others = catalog.summary.partitions[:n_kept], catalog.summary.partitions[n_kept:]
    for name, key, schema in (("moving_files", FILES, FILE_SCHEMA), ("moving_rows", ROWS, ROW_SCHEMA)):
        engine.put(name, schema, (store.piece(partition).table(key) for partition in others))
    engine.put_table("moves", pa.table({"id": catalog.ids, "new_id": new_ids}))
    files, rows = (
        f"SELECT {name}.* REPLACE (new_id AS id) FROM {name} JOIN moves USING (id)"
        for name in ("moving_files", "moving_rows")
    )
    partitions, _ = _write_partitions(store, engine, files, rows)
    return _sealed(store, catalog.summary.model_copy(update={"partitions": kept + partitions}))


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
                pool.submit(_write_partition, store, *tables_of(ids[span.start], ids[span.stop - 1]))
            )
            if len(writing) > _WRITERS:
                partitions.append(writing.popleft().result())
        partitions += [future.result() for future in writing]
    has_skipped = engine.count("sorted_files WHERE id < 0")
    return partitions, _write_partition(store, *tables_of(-1, -1)) if has_skipped else ""


def _sealed(store: Store, summary: CatalogSummary) -> Catalog:
    catalog = store.artifact_for(Catalog, summary.model_dump(exclude_defaults=True))
    if not catalog.is_whole():
        catalog.seal(0, summary)
    return catalog


def _write_partition(store: Store, files: pa.Table, rows: pa.Table) -> str:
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
        partition.seal(1, None)
    return partition.name
