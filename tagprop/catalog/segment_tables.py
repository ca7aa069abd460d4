"""The store's segments in the engine."""

from collections.abc import Iterable, Sequence

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.store.manifest import Segment
from tagprop.store.root import Store
from tagprop.store.segments import segment_rows

_NO_ROWS = "SELECT 0 AS id, '' AS content, 0 AS segment, 0::BIGINT AS place WHERE false"


def load_segments(store: Store, engine: Engine, segments: Sequence[Segment]) -> None:
    """Make the view `segments`: each image's id and content, its segment's position, and its row."""
    queries = [_NO_ROWS]
    for position, segment in enumerate(segments):
        if (rows := segment_rows(store, segment)).is_whole():
            engine.view_of_batches(f"rows_{position}", rows)
            queries.append(f"SELECT id, content, {position}, row_number() OVER () - 1 FROM rows_{position}")
    engine.view("segments", " UNION ALL ".join(queries))


def find_ids(engine: Engine, unusable: Iterable[int]) -> None:
    """Make the table `ids`, which has the latest usable id of each content in `segments`."""
    engine.put_table("unusable", pa.table({"id": pa.array(list(unusable), pa.int32())}))
    engine.make(
        "ids", "SELECT content, max(id) AS id FROM segments ANTI JOIN unusable USING (id) GROUP BY content"
    )
