"""The owner's boxes, from the files' facts and from the decisions, by the ids of their tags and images."""

import json
from collections.abc import Iterator, Mapping
from itertools import chain

import pyarrow as pa

from tagprop.catalog.decisions.decided_labels import DecidedLabels
from tagprop.catalog.engine import Engine
from tagprop.catalog.vocabulary import Vocabulary
from tagprop.model.boxes import Box
from tagprop.sources.tables.formats.raw_table import in_batches
from tagprop.store.artifacts.examples import BOX_SCHEMA, Boxes
from tagprop.store.root import Store

MAX_BOXES_A_TAG = 50
_SCHEMA = pa.schema(
    {"content": pa.string(), "tag": pa.string(), "box": pa.list_(pa.float32()), "decided": pa.bool_()}
)


def collect_boxes(
    engine: Engine, vocabulary: Vocabulary, decided_labels: Mapping[str, DecidedLabels]
) -> None:
    """Make the table `boxes` from `files`. A region names a keyword by its last level alone."""
    decided = (
        (sha256, labels.tags[key][0], box, True)
        for sha256, labels in decided_labels.items()
        for key, box in labels.boxes.items()
    )
    batches = in_batches(chain(_in_files(engine), decided), 65_536)
    engine.put(
        "named_boxes", _SCHEMA, (pa.table(list(zip(*rows, strict=True)), schema=_SCHEMA) for rows in batches)
    )
    names = [tag for (tag,) in engine.rows("SELECT DISTINCT tag FROM named_boxes")]
    tag_ids = [vocabulary.ids_of([tag, *vocabulary.ending_in(tag)]) for tag in names]
    engine.put_table(
        "box_tags",
        pa.table([pa.array(names, pa.string()), pa.array(tag_ids, pa.list_(pa.int32()))], ["tag", "tag_ids"]),
    )
    engine.make(
        "boxes",
        "SELECT content, unnest(tag_ids) AS tag_id, box, decided FROM named_boxes JOIN box_tags USING (tag)",
    )
    engine.drop("named_boxes", "box_tags")


def write_boxes(store: Store, engine: Engine) -> str:
    """Store some of each tag's boxes on its examples, and name the artifact, or give "" if there are none.

    Where an image has several for one tag, a decision's counts, or else the largest.
    """
    if not engine.count("boxes"):
        return ""
    table = engine.table(f"""
        SELECT tag_id, id, box FROM (
            SELECT content, tag_id, arg_max(box, (decided, (box[3] - box[1]) * (box[4] - box[2]), box)) AS box
            FROM boxes GROUP BY content, tag_id
        ) JOIN ids USING (content) JOIN images USING (content)
        WHERE NOT test AND (tag_id IN given OR tag_id IN accepted) AND tag_id NOT IN rejected
        QUALIFY row_number() OVER (PARTITION BY tag_id ORDER BY content) <= {MAX_BOXES_A_TAG}
        ORDER BY tag_id, id
    """).cast(BOX_SCHEMA)
    if not (boxes := store.artifact_for(Boxes, table.to_pydict())).is_whole():
        boxes.write(table)
    return boxes.name


def _in_files(engine: Engine) -> Iterator[tuple[str, str, Box, bool]]:
    with_boxes = (
        """SELECT content, facts ->> 'boxes' FROM files WHERE problem = '' AND facts LIKE '%"boxes"%'"""
    )
    for sha256, text in engine.each(with_boxes):
        yield from ((sha256, tag, box, False) for tag, *box in json.loads(text or "[]"))
