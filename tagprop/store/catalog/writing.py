"""Writing a catalog, one range of ids at a time. A partition that the store has already is left as it is."""

import hashlib
from collections.abc import Iterable, Mapping, Sequence
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from tagprop.store.artifact_folder import parquet_of
from tagprop.store.catalog.catalog import CHECKSUMMED, Catalog, CatalogSummary, Check, StoredSummary
from tagprop.store.catalog.facts import FACTS_QUERY, as_facts, distinct_words
from tagprop.store.catalog.schema import HASH_PREFIX, SCHEMAS, Table
from tagprop.store.catalog.tables import NO_ID, WORDS_FILE, CatalogPartition, Partition, Tables, Totals
from tagprop.store.files.locations import Location

WIDE_RANGE, NARROW_RANGE = 65_536, 2048  # Ids.
ROW_GROUP = 8192
# Ids, hashes and paths never repeat, and to find that out would take most of the time.
_ENCODING = {"use_dictionary": False, "write_statistics": ["id"], "row_group_size": ROW_GROUP}

_TAG_LISTS = ("truth", "given", "accepted", "accepted_in_bulk", "rejected")
LABELLED_SCHEMA = pa.schema(
    {"id": pa.int32(), "content": pa.string(), "path": pa.string()}
    | dict.fromkeys(["test", "complete", "marked_done"], pa.bool_())
    | dict.fromkeys(_TAG_LISTS, pa.list_(pa.int32()))
)

_IS_OPEN = "NOT complete AND NOT test"
_QUERIES: dict[Table, str] = {
    "images": f"""
        SELECT id, content, {HASH_PREFIX}, ('0x' || content[53:])::BIGINT, path, test,
            complete, complete AND NOT test, complete AND test, complete AND len(given) > 0,
            marked_done OR complete AND len(given) = 0,
            NOT test AND (complete OR len(given) + len(accepted) + len(rejected) > 0)
        FROM labelled ORDER BY id""",
    "facts": FACTS_QUERY,
    "labels": f"""
        SELECT id, tag_id, tag_id IN given, tag_id IN accepted, tag_id IN accepted_in_bulk,
            tag_id IN rejected, tag_id IN truth,
            CASE WHEN NOT ({_IS_OPEN}) THEN 0 WHEN tag_id IN rejected THEN -1
                WHEN tag_id IN given OR tag_id IN accepted THEN 1 ELSE 0 END AS partial_label,
            partial_label = 1 OR tag_id IN truth AND NOT test
        FROM (SELECT *, unnest(list_distinct(list_concat({", ".join(_TAG_LISTS)}))) AS tag_id FROM labelled)
        ORDER BY id, tag_id""",
}


class PartitionRows(NamedTuple):
    """What one partition is made from. Both tables are sorted by id, and an image's files by path."""

    files: pa.Table
    labelled: pa.Table  # A row for each image, in LABELLED_SCHEMA.
    inputs: str = ""  # A fingerprint of what the rows follow from.


def partition_starts(last_id: int) -> list[int]:
    """The first id of each partition, and then the end of the last. A new image moves none of them.

    The newest partitions are narrow, as they are written again with each new image, until they fill a wide
    one. The first is that of the skipped files.
    """
    newest = (last_id + 1) // WIDE_RANGE * WIDE_RANGE
    return [NO_ID, *range(0, newest, WIDE_RANGE), *range(newest, last_id + 1 + NARROW_RANGE, NARROW_RANGE)]


def write_catalog(
    folder: Location,
    summary: CatalogSummary,
    checks: Mapping[str, Sequence[tuple[int, float, int, bool]]],
    partitions: Iterable[Partition],
) -> Catalog:
    """`checks` has, by an image's hash, the other fields of each of its answered checks."""
    partitions = sorted(partitions, key=lambda partition: partition.first_id)
    catalog = Catalog.of_inputs(folder, summary.model_dump(), [entry.name for entry in partitions], checks)
    if not catalog.is_whole():
        tables = Tables(folder, partitions)
        stored = StoredSummary(
            **summary.model_dump(),
            partitions=partitions,
            checks=_checks_by_id(tables, checks),
            totals=_sum_of([tables.open(entry).summary for entry in partitions], len(summary.vocabulary)),
        )
        catalog.seal(0, stored)
    return catalog


def write_partition(folder: Location, rows: PartitionRows) -> Partition:
    """There must be at least one file."""
    files, labelled = _encoded(rows.files, SCHEMAS["files"]), _encoded(rows.labelled, LABELLED_SCHEMA)
    partition = CatalogPartition.of_inputs(
        folder, [hashlib.sha256(data).hexdigest() for data in (files, labelled)]
    )
    if not partition.is_whole():
        output, no_tables = partition.output(0), Tables(folder, [])
        output.write("files.parquet", files)
        for table, query in _QUERIES.items():
            derived = no_tables.sql(query, labelled=rows.labelled, found=rows.files)
            named = as_facts(derived) if table == "facts" else derived.rename_columns(SCHEMAS[table].names)
            output.write(f"{table}.parquet", _encoded(named, SCHEMAS[table]))
            if table == "facts":
                output.write(WORDS_FILE, distinct_words(named).encode())
        output.finish()
        partition.seal(1, _totals(partition.tables))
    return Partition(
        name=partition.name,
        first_id=rows.files["id"][0].as_py(),
        stop_id=rows.files["id"][-1].as_py() + 1,
        checksums=dict(zip(CHECKSUMMED, partition.tables.checksums(*CHECKSUMMED.values()), strict=True)),
        inputs=rows.inputs,
    )


def _encoded(table: pa.Table, schema: pa.Schema) -> bytes:
    return parquet_of(table.cast(schema).combine_chunks(), **_ENCODING)


def _checks_by_id(
    tables: Tables, checks: Mapping[str, Sequence[tuple[int, float, int, bool]]]
) -> list[Check]:
    if not checks:
        return []
    checked = pa.table({"content": list(checks)})
    found = tables.sql("SELECT id, content FROM images SEMI JOIN checked USING (content)", checked=checked)
    return sorted(
        Check(image["id"], *rest) for image in found.to_pylist() for rest in checks[image["content"]]
    )


def _totals(tables: Tables) -> Totals:
    [counts] = tables.sql("""
        FROM (
            SELECT count(*) AS n_images, count(*) FILTER (test) AS n_test,
                count(*) FILTER (tagged_test) AS n_tagged_test, count(*) FILTER (training) AS n_training,
                count(*) FILTER (teaches) AS n_teaching,
                count(*) FILTER (training AND done) AS n_done_training
            FROM images
        ), (
            SELECT count(*) FILTER (is_true) AS n_labelled, count(*) AS n_example_images
            FROM (SELECT bool_or(truth) AS is_true FROM labels WHERE example GROUP BY id)
        )
    """).to_pylist()
    tag_ids, *columns = tables.sql("""
        SELECT tag_id, count(*) FILTER (truth AND example), count(*) FILTER (truth AND NOT example),
            count(*) FILTER (example)
        FROM labels GROUP BY tag_id
    """).columns
    training, test, examples = (
        np.bincount(tag_ids.to_numpy(), column.to_numpy()).astype(int).tolist() for column in columns
    )
    [facts] = tables.sql(
        "SELECT count(COLUMNS(*)) FROM (SELECT * REPLACE (nullif(folder, '') AS folder) FROM facts)"
    ).to_pylist()
    by_tag = {"training_counts": training, "test_counts": test, "example_counts": examples}
    return Totals(**counts, **by_tag, fact_counts=list(facts.values()))


def _sum_of(of_partitions: list[Totals], n_tags: int) -> Totals:
    sums: dict[str, Any] = {}
    for name in Totals.model_fields:
        values = [getattr(totals, name) for totals in of_partitions]
        if isinstance(values[0], list):
            sums[name] = list(
                map(sum, zip_longest([0] * n_tags * (name != "fact_counts"), *values, fillvalue=0))
            )
        else:
            sums[name] = sum(values)
    return Totals(**sums)
