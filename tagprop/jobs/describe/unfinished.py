"""The chunks of the segments that lack some descriptors, with their rows' files, a batch at a time."""

from collections.abc import Iterator

import pyarrow as pa

from tagprop.catalog.engine import Engine
from tagprop.jobs.context import Context
from tagprop.jobs.describe.chunks import Chunk, Kept
from tagprop.jobs.scan.reading import kept_readings
from tagprop.store.manifest import Manifest
from tagprop.store.root import Store
from tagprop.store.segments import segment_vectors

MAX_ROWS_A_BATCH = 131_072
_KEPT = pa.schema({"content": pa.string(), "kept_output": pa.int64(), "kept_row": pa.int64()})

Lacking = dict[
    tuple[int, int], list[str]
]  # The config hashes, by the segment's position and the chunk's number.


def lacking_config_hashes(store: Store, draft: Manifest) -> Lacking:
    lacking: Lacking = {}
    for position, segment in enumerate(draft.segments):
        for config_hash in draft.config_hashes():
            if not (vectors := segment_vectors(store, segment, config_hash)).is_whole():
                for number in set(range(len(segment.chunking))) - vectors.finished_outputs():
                    lacking.setdefault((position, number), []).append(config_hash)
    return lacking


def batches_of(
    context: Context, engine: Engine, draft: Manifest, lacking: Lacking, n_vector_files: int
) -> Iterator[list[Chunk]]:
    """The engine has the inventory's tables, `segments` and `ids`."""
    outputs = _load_kept(context, engine, draft)
    wanted = [(*key, draft.segments[key[0]].block_rows) for key in lacking]
    engine.put_table("lacking", pa.table(list(zip(*wanted, strict=True)), ["segment", "chunk", "block_rows"]))
    engine.make(
        "work",
        """FROM (
            SELECT segment, place // block_rows AS chunk, id, content FROM segments
            JOIN (SELECT DISTINCT segment, block_rows FROM lacking) USING (segment)
        ) SEMI JOIN lacking USING (segment, chunk)""",
    )
    of_file = "(SELECT content, row AS row_{0} FROM vector_rows WHERE file = {0}) USING (content)"
    vector_rows = {f"row_{file}": of_file.format(file) for file in range(n_vector_files)}
    # One join at a time, as several do not share the engine's memory well.
    paths = "(SELECT content, path FROM merged) USING (content)"
    for join in (paths, "kept USING (content)", *vector_rows.values()):
        engine.make("work", f"FROM work LEFT JOIN {join}")
    path = "if(id IN (SELECT id FROM ids), path, NULL) AS path"  # An image may have a newer row.
    columns = ", ".join([f"segment, chunk, id, {path}, content, kept_output, kept_row", *vector_rows])
    query = f"SELECT {columns} FROM work ORDER BY id"
    batch, n_rows = [], 0
    for (position, number), rows in engine.groups(query, ["segment", "chunk"]):
        kept = {output: outputs[output] for output in rows["kept_output"].drop_null().unique().to_pylist()}
        batch.append(Chunk(draft.segments[position], number, lacking[position, number], rows, kept))
        if (n_rows := n_rows + len(rows)) >= MAX_ROWS_A_BATCH:
            yield batch
            batch, n_rows = [], 0
    engine.drop("work")
    if batch:
        yield batch


def _load_kept(context: Context, engine: Engine, draft: Manifest) -> list[Kept]:
    """Make the table `kept`, of where scans have left the encoders' vectors. Gives each `kept_output`."""
    outputs: list[Kept] = []
    engine.put("kept", _KEPT)
    for readings, output in kept_readings(context, draft) if draft.provenance else ():
        sha256s = [output.readings[row].sha256 for row in output.described]
        engine.append(
            "kept", pa.table([sha256s, [len(outputs)] * len(sha256s), output.described], schema=_KEPT)
        )
        outputs.append(Kept(readings, output.number, 0, output.runtimes))
    engine.make("kept", "SELECT DISTINCT ON (content) * FROM kept")
    return outputs
