"""The `export` command."""

import sys
from typing import Annotated, Any

from typer import Option

from tagprop.errors import InputError, RunError
from tagprop.settings import Settings

from . import options
from .opening import open_answers
from .output import safe, show_json, tell


def export(
    store: options.Store = None,
    kind: Annotated[
        str | None,
        Option("--format", metavar="NAME", help="One of {formats}. Default: by the name of --out, or csv."),
    ] = None,
    out: Annotated[
        str | None,
        Option(metavar="PATH", help="Default: standard output, proposals.parquet, or beside the images."),
    ] = None,
    top: options.Top = None,
    include_tagged: Annotated[
        bool, Option("--include-tagged", help="Add the tags that training images may lack.")
    ] = False,
    min_precision: options.MinPrecision = None,
    tags: Annotated[
        list[str] | None, Option("--tag", metavar="TAG", help="Only this tag's rows. May be repeated.")
    ] = None,
    folder: Annotated[str, Option(metavar="PATH", help="Only images below this folder.")] = "",
    per_image: Annotated[bool, Option("--per-image", help="Tables: one row for each image.")] = False,
    since: Annotated[
        int | None, Option(metavar="VERSION", help="Tables: only images whose proposals have changed.")
    ] = None,
    dry_run: Annotated[bool, Option("--dry-run", help="XMP: list the changes without making them.")] = False,
    undo: Annotated[bool, Option("--undo", help="XMP: remove what earlier exports added.")] = False,
    stem_names: Annotated[bool, Option("--stem-names", help="XMP: write a.xmp, and not a.jpg.xmp.")] = False,
    tool: Annotated[
        str | None, Option("--for", metavar="TOOL", help="XMP: digikam, darktable, immich or lightroom.")
    ] = None,
    strict: Annotated[bool, Option("--strict", help="No effect: a skipped sidecar always fails.")] = False,
    as_json: Annotated[bool, Option("--json", help="Print what was written and skipped, as JSON.")] = False,
    config: options.Config = None,
) -> None:
    """Write the tags that are probably right, and the accepted ones, as a table, or into XMP sidecars."""
    from tagprop.export.protocol import Output, Request
    from tagprop.export.registry import format_for
    from tagprop.export.tables import FileFormat, is_standard_output
    from tagprop.jobs.watch import after_export
    from tagprop.store.failed_exports import failure_in

    n_tags = options.parse_top(top)
    particular: dict[str, Any] = {"since": since, "dry_run": dry_run, "undo": undo, "stem_names": stem_names}
    particular["tool"] = Settings.load(photo_tool=tool).photo_tool if tool else None
    particular["per_image"] = per_image
    chosen = format_for(kind, out, particular)
    if as_json and isinstance(chosen, FileFormat) and is_standard_output(out or chosen.default_out):
        raise InputError("--json sums up an export to a file. For rows as JSON, give --format jsonl.")
    answers = open_answers(store, config)
    request = Request(answers, out, n_tags, include_tagged, min_precision, tags or (), folder, **particular)
    result = chosen.write(
        request, Output(sys.stdout.buffer, tell if as_json else lambda line: print(safe(line)), tell)
    )
    if as_json:
        show_json(result)
    failure = failure_in(result)
    if not dry_run:
        settings = Settings.load(config, store=store)
        after_export(
            settings, chosen.name, answers.folder(folder), failure, lambda text: tell(f"Warning: {text}")
        )
    if failure:
        raise RunError(failure)
