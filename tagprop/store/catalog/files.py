"""The files that a run found, and their form in Parquet."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields
from operator import attrgetter
from typing import Any

import pyarrow as pa

ROW_GROUP = 65536
FILE_SCHEMA = pa.schema(
    {
        "path": pa.binary(),  # A file's name need not be UTF-8.
        "size": pa.int64(),
        "stamp": pa.string(),
        "content": pa.string(),
        "problem": pa.string(),
        "embedded": pa.string(),
        "sidecars": pa.string(),
        "tags": pa.list_(pa.string()),
        "test": pa.bool_(),
        "id": pa.int32(),
        "taken": pa.string(),
        "partial": pa.list_(pa.string()),
        "answered": pa.bool_(),
        "edits": pa.string(),
        "facts": pa.string(),
    }
)


@dataclass(slots=True)
class File:
    """A row of FILE_SCHEMA. `stamp` is the time or ETag at hashing, or empty to have it read again."""

    path: str
    size: int = 0
    stamp: str = ""
    sha256: str = ""
    problem: str = ""
    embedded: str = ""  # The keywords inside it, as JSON.
    sidecars: str = ""  # The size, stamp and keywords of each, as JSON.
    tags: Sequence[str] = ()
    test: bool = False
    id: int = -1
    taken: str | None = None  # Its date. Empty if it has none, and None until it is read.
    partial: Sequence[str] = ()  # Those of its tags that alone do not make it tagged, such as a face's name.
    answered: bool = False  # Whether one of those answers a proposal.
    edits: str = ""  # The keywords that the scans saw the owner add or delete, as JSON.
    facts: str = ""  # As JSON, from all its sources. `facts.py` lists them.


def as_table(records: Sequence[Any], record_type: type, schema: pa.Schema) -> pa.Table:
    """Dataclasses whose fields are in the order of the schema's columns."""
    columns = []
    for field, column in zip(fields(record_type), schema, strict=True):
        values = map(attrgetter(field.name), records)
        columns.append(
            pa.array(list(map(os.fsencode, values) if column.type == pa.binary() else values), column.type)
        )
    return pa.table(columns, schema=schema)


def files_in(table: pa.Table) -> Iterator[File]:
    for batch in table.to_batches(ROW_GROUP):
        paths, *others = batch.to_pydict().values()
        yield from map(File, map(os.fsdecode, paths), *others)
