"""From the engine's tables to the rows of the catalog's partitions."""

from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import COLUMNS
from tagprop.catalog.labelling import Labelling
from tagprop.store.catalog import writing
from tagprop.store.catalog.catalog import Catalog
from tagprop.store.catalog.tables import NO_ID, Partition
from tagprop.store.records import fingerprint

VERSION = 4  # Raise it with any change to how files, tags and decisions become a catalog.


class PartitionPlan(NamedTuple):
    kept: list[Partition]  # Those of the earlier catalog whose inputs are unchanged.
    n_new: int
    new: Iterator[writing.PartitionRows]


def plan_partitions(engine: Engine, labelling: Labelling, earlier: Catalog | None) -> PartitionPlan:
    """The engine has `files` and `images`, and `ids`, which has the id of each content."""
    engine.put_texts("marked_done", "content", labelling.done)
    engine.view(
        "files_by_id",
        f"""SELECT files.* REPLACE (if(problem = '', ids.id, {NO_ID}) AS id)
        FROM files LEFT JOIN ids USING (content)""",
    )
    known = {partition.inputs: partition for partition in earlier.summary.partitions} if earlier else {}
    inputs = _inputs(engine, labelling.rules)
    kept = [known[key] for key in inputs.values() if key in known]
    wanted = {id_range: key for id_range, key in inputs.items() if key not in known}
    return PartitionPlan(kept, len(wanted), _rows(engine, wanted) if wanted else iter(()))


def _inputs(engine: Engine, rules: str) -> dict[range, str]:
    """For the ids of each partition, a fingerprint of its files and of its images' decided labels."""
    # DuckDB's hash of a list passes over zeros, so tags' ids are hashed as text.
    labels = "hash(decided_labels::VARCHAR, content IN (FROM marked_done))"
    checksums = engine.rows(f"""
        SELECT {_range_start()} AS first, sum(hashed)::VARCHAR, max(id) FROM (
            SELECT id, hash({COLUMNS}, len(tags), len(partial)) AS hashed FROM files_by_id
            UNION ALL SELECT id, {labels} FROM decided_labels JOIN ids USING (content)
        ) GROUP BY first ORDER BY first
    """)
    starts, by_range = writing.partition_starts(checksums[-1][2]), defaultdict(list)
    for first, checksum, _ in checksums:
        number = bisect(starts, first)
        by_range[range(starts[number - 1], starts[number])].append(checksum)
    return {ids: fingerprint(VERSION, rules, of_range) for ids, of_range in by_range.items()}


def _rows(engine: Engine, wanted: dict[range, str]) -> Iterator[writing.PartitionRows]:
    firsts = [first for ids in wanted for first in ids[:: writing.NARROW_RANGE]]
    engine.put_table("wanted_ranges", pa.table({"first": firsts}))
    is_wanted = f"{_range_start()} IN (FROM wanted_ranges)"
    engine.make("wanted_ids", f"FROM ids WHERE {is_wanted}")
    engine.make(
        "sorted_files",
        f"""SELECT {COLUMNS} FROM (
            SELECT files.* REPLACE (wanted_ids.id AS id) FROM files JOIN wanted_ids USING (content)
            WHERE problem = '' UNION ALL SELECT * REPLACE ({NO_ID} AS id) FROM files WHERE problem != ''
        ) ORDER BY id, path""",
    )
    engine.make(
        "sorted_images",
        """SELECT id, content, shown AS path, test, complete, content IN (FROM marked_done) AS marked_done,
            words AS truth, given, accepted, unseen AS accepted_in_bulk, rejected
        FROM images JOIN wanted_ids USING (content) ORDER BY id""",
    )
    for ids, inputs in wanted.items():
        where = f"WHERE id >= {ids.start} AND id < {ids.stop}"
        yield writing.PartitionRows(
            engine.table(f"FROM sorted_files {where}"), engine.table(f"FROM sorted_images {where}"), inputs
        )


def _range_start() -> str:
    """SQL for the first id of the narrow range that a row's id lies in. Each partition is some of those."""
    return f"if(id = {NO_ID}, id, id - id % {writing.NARROW_RANGE})"
