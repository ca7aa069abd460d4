"""From the engine's tables to the stored catalog."""

from collections.abc import Iterator
from itertools import pairwise

from tagprop.catalog.engine import Engine
from tagprop.catalog.file_tables import COLUMNS
from tagprop.catalog.labelling import Labelling
from tagprop.store.catalog import writing
from tagprop.store.catalog.catalog import Catalog, CatalogSummary
from tagprop.store.catalog.tables import NO_ID
from tagprop.store.root import Store


def write_catalog(store: Store, engine: Engine, summary: CatalogSummary, labelling: Labelling) -> Catalog:
    """The engine has the tables `files` and `images`, and `ids`, which has the id of each content."""
    engine.put_texts("marked_done", "content", labelling.done)
    engine.make(
        "sorted_files",
        f"""SELECT {COLUMNS} FROM (
            SELECT files.* REPLACE (if(problem = '', ids.id, {NO_ID}) AS id)
            FROM files LEFT JOIN ids USING (content)
        ) ORDER BY id, path""",
    )
    engine.make(
        "sorted_images",
        """SELECT id, content, shown AS path, test, complete, content IN (FROM marked_done) AS marked_done,
            words AS truth, given, accepted, unseen AS accepted_in_bulk, rejected
        FROM images JOIN ids USING (content) ORDER BY id""",
    )
    return writing.write_catalog(store.artifacts_folder, summary, labelling.checks, _partitions(engine))


def _partitions(engine: Engine) -> Iterator[writing.PartitionRows]:
    starts = writing.partition_starts(engine.value(f"SELECT coalesce(max(id), {NO_ID}) FROM sorted_files"))
    for first, stop in pairwise(starts):
        where = f"WHERE id >= {first} AND id < {stop}"
        yield writing.PartitionRows(
            engine.table(f"FROM sorted_files {where}"), engine.table(f"FROM sorted_images {where}")
        )
