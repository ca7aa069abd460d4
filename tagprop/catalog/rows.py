"""From images to the catalog: tags become labels, and the rows are written."""

import hashlib

import numpy as np
import pyarrow as pa

from tagprop.catalog.decisions.verdicts import Verdicts
from tagprop.catalog.images import Image
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.compiled import Array
from tagprop.store.artifacts.catalog import (
    FILES,
    ROW_SCHEMA,
    ROWS,
    Catalog,
    CatalogPartition,
    CatalogSummary,
    Row,
)
from tagprop.store.artifacts.files import FILE_SCHEMA, ROW_GROUP, File, as_table
from tagprop.store.locations import printable
from tagprop.store.partitions import id_ranges
from tagprop.store.pieces import parquet_of
from tagprop.store.root import Store


def row_of(row_id: int, sha256: str, image: Image, vocabulary: Vocabulary) -> Row:
    given = vocabulary.ids_of(image.owner_tags)
    if image.verdicts and set(given) <= set(vocabulary.ids_of(image.verdicts.added)):
        given = []  # Its other keywords are outside the vocabulary.
    is_complete = bool(given) or image.is_done
    implied = vocabulary.with_ancestors(given) or ()
    # Untagged rows share one empty tuple, as a large collection has millions of them.
    row = Row(row_id, sha256, printable(image.path), image.test, is_complete, implied, implied)
    if image.verdicts:
        decided = vocabulary.decided(image.verdicts.tags.values())
        row.accepted, row.rejected = (
            sorted(tag_id for tag_id in decided if decided[tag_id] == holds) for holds in (True, False)
        )
        row.unseen = vocabulary.ids_of(image.verdicts.unseen.values())
        if row.complete and not row.test:
            standing = vocabulary.with_ancestors({*given, *row.accepted} - set(row.rejected))
            row.tag_ids = [tag_id for tag_id in standing if tag_id not in row.rejected]
            row.given = [tag_id for tag_id in implied if tag_id in given or tag_id in standing]
    return row


def checks_of(verdicts: Verdicts, vocabulary: Vocabulary) -> list[tuple[int, float, int, bool | None]]:
    """The tag id, the chance, the rank and any answer of each check that was drawn of one image."""
    decided = vocabulary.decided(verdicts.tags.values())
    asked = {tag_id: drawn for tag, *drawn in verdicts.asked.values() for tag_id in vocabulary.ids_of([tag])}
    return [
        (tag_id, chance, int(rank), decided.get(tag_id)) for tag_id, (chance, rank) in sorted(asked.items())
    ]


def write_catalog(store: Store, files: list[File], rows: list[Row], summary: CatalogSummary) -> Catalog:
    return _write(store, as_table(files, File, FILE_SCHEMA), as_table(rows, Row, ROW_SCHEMA), summary)


def write_renumbered(store: Store, catalog: Catalog, new_ids: Array) -> Catalog:
    """The same catalog, with another id for each row."""
    files, rows = catalog.table(FILES), catalog.table(ROWS)
    old_ids = files["id"].to_numpy()
    file_ids = np.where(old_ids < 0, old_ids, new_ids[np.searchsorted(catalog.ids, old_ids)])
    files = files.set_column(files.schema.get_field_index("id"), "id", pa.array(file_ids, pa.int32()))
    rows = rows.set_column(0, "id", pa.array(new_ids, pa.int32())).take(np.argsort(new_ids))
    return _write(store, files, rows, catalog.summary)


def _write(store: Store, files: pa.Table, rows: pa.Table, summary: CatalogSummary) -> Catalog:
    """The files of each row stay in the order of their paths."""
    files = files.take(np.argsort(files["id"].to_numpy(), kind="stable"))
    file_ids, ids, partitions = files["id"].to_numpy(), rows["id"].to_numpy(), []
    for span in id_ranges(ids):
        first, stop = np.searchsorted(file_ids, [ids[span.start], ids[span.stop - 1] + 1])
        partitions.append(_write_partition(store, files[first:stop], rows[span]))
    n_skipped = np.searchsorted(file_ids, 0)
    skipped = _write_partition(store, files[:n_skipped], rows[:0]) if n_skipped else ""
    summary = summary.model_copy(update={"partitions": partitions, "skipped": skipped})
    catalog = store.artifact_for(Catalog, summary.model_dump(exclude_defaults=True))
    if not catalog.is_whole():
        catalog.seal(0, summary)
    return catalog


def _write_partition(store: Store, files: pa.Table, rows: pa.Table) -> str:
    encoded = {
        key: parquet_of(table.cast(schema).combine_chunks(), row_group_size=ROW_GROUP)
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
