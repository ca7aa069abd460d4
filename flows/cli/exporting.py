"""The `export` command."""

import sys
from typing import Annotated, Any

from typer import Option

from tagprop.errors import InputError

from . import options
from .opening import open_answers
from .output import safe, tell


def export(
    store: options.Store = None,
    kind: Annotated[str, Option("--format", metavar="NAME", help="One of {formats}.")] = "csv",
    out: Annotated[
        str | None,
        Option(metavar="PATH", help="Default: standard output, proposals.parquet, or beside the images."),
    ] = None,
    top: Annotated[str, Option(metavar="N|all", help="Tags for each image.")] = "5",
    include_tagged: Annotated[
        bool, Option("--include-tagged", help="Add the tags that training images may lack.")
    ] = False,
    min_precision: options.MinPrecision = 0,
    since: Annotated[
        int | None, Option(metavar="VERSION", help="Tables: only images whose proposals have changed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="XMP: list the changes without making them.")] = False,
    undo: Annotated[bool, Option("--undo", help="XMP: remove what earlier exports added.")] = False,
    stem_names: Annotated[bool, Option("--stem-names", help="XMP: write a.xmp, and not a.jpg.xmp.")] = False,
    tool: Annotated[
        str | None, Option("--for", metavar="TOOL", help="XMP: digikam, darktable, immich or lightroom.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Write the proposed tags and the accepted ones as a table, or into XMP sidecars."""
    from tagprop.export.protocol import Output, Request
    from tagprop.export.registry import format_taking
    from tagprop.settings import Settings

    if top != "all" and not (top.isdecimal() and int(top)):
        raise InputError(f"--top must be a positive number or 'all', and is {top!r}.")
    particular: dict[str, Any] = {"since": since, "dry_run": dry_run, "undo": undo, "stem_names": stem_names}
    particular["tool"] = Settings.load(photo_tool=tool).photo_tool if tool else None
    given = [name for name, value in particular.items() if value is not None and value is not False]
    chosen, answers = format_taking(kind, given), open_answers(store, config)
    request = Request(
        answers, out, None if top == "all" else int(top), include_tagged, min_precision, **particular
    )
    chosen.write(request, Output(sys.stdout.buffer, lambda line: print(safe(line)), tell))
    if not undo:
        tell(answers.now().statement())
