"""Proposals as a table for other programs."""

import csv
import io
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tagprop.collection.folders import suffix_of
from tagprop.collection.images import IMAGE_SUFFIXES
from tagprop.errors import InputError
from tagprop.query.proposals import SCHEMA, Proposals
from tagprop.query.review import Review
from tagprop.settings import Settings
from tagprop.store.locations import Location
from tagprop.store.snapshot import Snapshot

MOST_ROWS_OF_ALL = 50_000_000
CHANGES_SCHEMA = SCHEMA.append(pa.field("change", pa.string()))
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "\n", "＝", "＋", "－", "＠")


def checked_proposals(
    snapshot: Snapshot, top: int | None, include_tagged: bool, min_precision: float, settings: Settings | None
) -> Proposals:
    n_tags = len(snapshot.catalog.vocabulary)
    proposals = Proposals(
        snapshot, top or n_tags, include_tagged, min_precision, Review(snapshot, settings).current()
    )
    if (
        top is None
        and not min_precision
        and (size := int(proposals.wanted.sum()) * n_tags) > MOST_ROWS_OF_ALL
    ):
        raise InputError(
            f"Every tag of every image makes {size:,} rows, past the limit of "
            f"{MOST_ROWS_OF_ALL:,}. Use --top N."
        )
    return proposals


def proposal_tables(
    snapshot: Snapshot,
    top: int | None,
    include_tagged: bool,
    since: int | None,
    min_precision: float = 0,
    settings: Settings | None = None,
) -> Iterator[pa.Table]:
    """At least one table, so that an empty result has its columns too. A `top` of None is every tag."""
    proposals = checked_proposals(snapshot, top, include_tagged, min_precision, settings)
    if since is None:
        yield SCHEMA.empty_table()
        yield from proposals
    else:
        earlier = Snapshot(snapshot.store, snapshot.store.manifest(since))
        yield CHANGES_SCHEMA.empty_table()
        yield from _changes(
            Proposals(earlier, top or len(earlier.catalog.vocabulary), include_tagged, min_precision),
            proposals,
        )


def _tag_lists(table: pa.Table) -> dict[str, int]:
    """A hash for each path stands in for its ordered tags, which would not fit in memory for millions."""
    grouped = (
        table.group_by("path", use_threads=False).aggregate([("tag", "list"), ("rank", "list")]).to_pydict()
    )
    lists = zip(grouped["path"], grouped["tag_list"], grouped["rank_list"], strict=True)
    return {path: hash((*tags, *ranks)) for path, tags, ranks in lists}


def _changes(earlier: Iterable[pa.Table], current: Iterable[pa.Table]) -> Iterator[pa.Table]:
    before = {path: tags for table in earlier for path, tags in _tag_lists(table).items()}
    for table in current:
        kinds = {}
        for path, tags in _tag_lists(table).items():
            old = before.pop(path, None)
            if old != tags:
                kinds[path] = "added" if old is None else "changed"
        changed = table.filter(pc.is_in(table["path"], pa.array(list(kinds), pa.string())))
        yield changed.append_column(
            "change", pa.array([kinds[path] for path in changed["path"].to_pylist()], pa.string())
        )
    yield pa.Table.from_pylist([{"path": path, "change": "removed"} for path in before], CHANGES_SCHEMA)


def write_parquet(tables: Iterator[pa.Table], sink: IO[bytes]) -> int:
    rows = 0
    with pq.ParquetWriter(sink, next(tables).schema, compression="zstd") as writer:
        for table in tables:
            writer.write_table(table)
            rows += len(table)
    return rows


def parquet_bytes(table: pa.Table) -> bytes:
    sink = io.BytesIO()
    pq.write_table(table, sink)
    return sink.getvalue()


def write_csv(tables: Iterator[pa.Table], sink: IO[bytes]) -> int:
    rows = 0
    text = io.TextIOWrapper(sink, "utf-8", newline="")
    try:
        writer = csv.writer(text, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
        header = next(tables).column_names
        text.write(",".join(header) + "\n")
        for table in tables:
            writer.writerows(map(_as_text, row) for row in zip(*table.to_pydict().values(), strict=True))
            rows += len(table)
    finally:
        text.detach()
    return rows


def _as_text(cell: object) -> object:
    """A leading apostrophe keeps a spreadsheet from running a tag or a file name as a formula."""
    if not isinstance(cell, str):
        return cell
    # A spreadsheet that expects ";" between cells ignores the quotes and starts a new cell there.
    parts = cell.split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)


@contextmanager
def replacing(location: Location, snapshot: Snapshot) -> Iterator[IO[bytes]]:
    """A file that takes the place of any older one only once it is whole."""
    if suffix_of(location.url) in IMAGE_SUFFIXES or location.url == snapshot.manifest.settings["tags"]:
        raise InputError(f"{location} is an image or the tag table, which an export must not replace.")
    if location.is_local and Path(location.url).is_dir():
        raise InputError(f"{location} is a folder. Give --out the name of a file.")
    partial = location.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if location.is_local:
            Path(location.url).parent.mkdir(parents=True, exist_ok=True)
        with location.filesystem.open(partial.url, "wb") as sink:
            yield sink
        location.filesystem.mv(partial.url, location.url)
    finally:
        partial.remove()
