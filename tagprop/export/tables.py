"""What the formats that are tables share: the rows, and where they may be written."""

import os
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from tagprop.errors import InputError
from tagprop.export.protocol import Format, Output, Request
from tagprop.export.silence import explain_silence
from tagprop.query.answers import Answers
from tagprop.query.changes import tables_of
from tagprop.settings import locate
from tagprop.sources.decoding.contents import MEDIA_SUFFIXES
from tagprop.sources.folders.listing import suffix_of
from tagprop.store.files.locations import Location, printable
from tagprop.store.files.replacing import replacing

STANDARD_OUTPUT = "-"


class FileFormat(Format):
    """A format that writes one file, or standard output."""

    default_out: str

    @contextmanager
    def opened(self, request: Request, output: Output) -> Iterator[tuple[IO[bytes], str]]:
        """Gives where to write, and its name for messages."""
        if is_standard_output(out := request.out or self.default_out):
            yield output.stream, "standard output" if out == STANDARD_OUTPUT else locate(out)
            return
        _check_target(Location(target := locate(out)), request.answers)
        with replacing(Location(target)) as sink:
            yield sink, target


@dataclass
class TableFormat(FileFormat):
    name: str
    default_out: str
    write_tables: Callable[[pa.Schema, Iterator[pa.Table], IO[bytes]], None]
    suffixes: Collection[str] = ()
    options = ("since", "per_image")

    def write(self, request: Request, output: Output) -> dict[str, Any]:
        version, n_rows = request.answers.snapshot.manifest.version, 0
        proposals = request.proposals()
        schema, tables = tables_of(request.answers, proposals, request.since, request.per_image)

        def counted() -> Iterator[pa.Table]:
            nonlocal n_rows
            for table in tables:
                n_rows += len(table)
                yield table

        out = request.out or self.default_out
        with self.opened(request, output) as (sink, target):
            self.write_tables(schema, counted(), sink)
        is_misnamed = self.suffixes and Path(out).suffix.lower() not in ("", *self.suffixes)
        kind = f", as {self.name}" if is_misnamed else ""
        output.tell(f"Wrote {n_rows:,} rows of version {version} to {target}{kind}.")
        if not n_rows and request.since is None:
            output.tell(explain_silence(proposals))
        return {
            "format": self.name,
            "version": version,
            "out": printable(target),
            "rows": n_rows,
            "skipped": [],
        }


def is_standard_output(out: str) -> bool:
    """Under any name, such as /dev/stdout. Where that is a file, the shell may have asked to add to it."""
    with suppress(OSError):
        return out == STANDARD_OUTPUT or os.path.samestat(Path(locate(out)).stat(), os.fstat(1))
    return False


def _check_target(location: Location, answers: Answers) -> None:
    settings, log = answers.snapshot.manifest.settings, answers.review.log.location
    inputs = [Location(url) for url in (settings["tags"], settings["vocabulary"]) if url]
    suffixes = {suffix_of(location.url), suffix_of(_resolved(location).url)}
    if suffixes & MEDIA_SUFFIXES or _resolved(location) in map(_resolved, inputs):
        raise InputError(
            f"{location} is an image, the tag table or the list of words, which an export must not replace."
        )
    if log and _resolved(location).parent == _resolved(log) and _resolved(location).name.endswith(".jsonl"):
        raise InputError(f"{location} would be a file of the log of decisions. Give --out another folder.")
    if _resolved(location) == _resolved(answers.snapshot.store.current_proposals):
        raise InputError(f"{location} is the store's own table, which is always current. Give --out another.")
    if location.is_local and Path(location.url).is_dir():
        raise InputError(f"{location} is a folder. Give --out the name of a file.")


def _resolved(location: Location) -> Location:
    return Location(os.path.realpath(location.url)) if location.is_local else location
