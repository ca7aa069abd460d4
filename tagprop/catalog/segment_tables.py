"""The store's segments in the engine."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.store.manifest import Segment
from tagprop.store.root import Store
from tagprop.store.segments import segment_items

_SCHEMA = pa.schema(
    {
        "id": pa.int32(),
        "image_id": pa.int32(),
        "content": pa.string(),
        "segment": pa.int32(),
        "place": pa.int64(),
    }
)


def load_segments(store: Store, engine: Engine, segments: Sequence[Segment]) -> None:
    """Make the table `segments`: each item's id, image and content, its segment's position, and its row."""
    engine.put("segments", _SCHEMA)
    for position, segment in enumerate(segments):
        if segment_items(store, segment).is_whole():
            add_segment(store, engine, segment, position)


def add_segment(store: Store, engine: Engine, segment: Segment, position: int) -> None:
    n_before = 0
    for items in segment_items(store, segment).batches(["id", "image_id", "content"]):
        columns = [*items.columns, np.full(len(items), position), n_before + np.arange(len(items))]
        engine.append("segments", pa.table(columns, schema=_SCHEMA))
        n_before += len(items)


def find_ids(engine: Engine, unusable: Iterable[int]) -> None:
    """Make the table `ids`, which has the latest usable id of each content in `segments`."""
    engine.put_table("unusable", pa.table({"id": pa.array(list(unusable), pa.int32())}))
    engine.make(
        "ids",
        """SELECT content, max(id) AS id FROM segments ANTI JOIN unusable USING (id)
        WHERE id = image_id GROUP BY content""",
    )
