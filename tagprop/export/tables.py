"""What the formats that are tables share: the rows, and a file that is replaced in one step."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import pyarrow as pa

from tagprop.collection.folders import suffix_of
from tagprop.collection.images import IMAGE_SUFFIXES
from tagprop.errors import InputError
from tagprop.export.protocol import Output, Request
from tagprop.query.answers import Answers
from tagprop.query.changes import tables_of
from tagprop.settings import locate
from tagprop.store.locations import Location

STANDARD_OUTPUT = "-"


@dataclass(frozen=True)
class TableFormat:
    name: str
    default_out: str
    write_tables: Callable[[pa.Schema, Iterator[pa.Table], IO[bytes]], None]
    options = ("since",)

    def write(self, request: Request, output: Output) -> None:
        snapshot, n_rows = request.answers.snapshot, 0
        schema, tables = tables_of(request.answers, request.proposals(), request.since)

        def counted() -> Iterator[pa.Table]:
            nonlocal n_rows
            for table in tables:
                n_rows += len(table)
                yield table

        out = request.out or self.default_out
        if out == STANDARD_OUTPUT:
            self.write_tables(schema, counted(), output.stream)
        else:
            _check_target(Location(locate(out)), request.answers)
            with _replacing(Location(locate(out))) as sink:
                self.write_tables(schema, counted(), sink)
        target = "standard output" if out == STANDARD_OUTPUT else locate(out)
        output.tell(f"Wrote {n_rows:,} rows of version {snapshot.manifest.version} to {target}.")
        if not n_rows and request.since is None and not (request.include_tagged or request.min_precision):
            output.tell(
                "Every image is a training image. --include-tagged gives the tags that they may lack."
            )


def _check_target(location: Location, answers: Answers) -> None:
    settings, log = answers.snapshot.manifest.settings, answers.review.log.location
    inputs = [Location(url) for url in (settings["tags"], settings.get("vocabulary")) if url]
    if suffix_of(location.url) in IMAGE_SUFFIXES or _resolved(location) in map(_resolved, inputs):
        raise InputError(
            f"{location} is an image, the tag table or the list of words, which an export must not replace."
        )
    if log and _resolved(location).parent == _resolved(log) and _resolved(location).name.endswith(".jsonl"):
        raise InputError(f"{location} would be a file of the log of decisions. Give --out another folder.")
    if location.is_local and Path(location.url).is_dir():
        raise InputError(f"{location} is a folder. Give --out the name of a file.")


def _resolved(location: Location) -> Location:
    return Location(str(Path(location.url).resolve())) if location.is_local else location


@contextmanager
def _replacing(location: Location) -> Iterator[IO[bytes]]:
    """A file that takes the place of any older one only once it is whole."""
    partial = location.parent / f".{uuid.uuid4().hex}.partial"
    try:
        if location.is_local:
            Path(location.url).parent.mkdir(parents=True, exist_ok=True)
        with location.filesystem.open(partial.url, "wb") as sink:
            yield sink
        location.filesystem.mv(partial.url, location.url)
    finally:
        partial.remove()
