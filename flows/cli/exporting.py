"""The `export` command."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Option

from tagprop.errors import InputError

from . import options
from .output import safe, tell

if TYPE_CHECKING:
    from tagprop.export.xmp import SidecarExport


def export(
    store: options.Store = None,
    kind: Annotated[
        Literal["parquet", "csv", "xmp"],
        Option("--format", case_sensitive=False, help="A table, or sidecars."),
    ] = "csv",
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
    stem_names: Annotated[
        bool, Option("--stem-names", help="XMP: name new sidecars a.xmp, as Lightroom does.")
    ] = False,
    config: options.Config = None,
) -> None:
    """Write the proposed tags and the accepted ones as a table, or into XMP sidecars."""
    from tagprop.export import tables as exports
    from tagprop.settings import Settings, locate
    from tagprop.store.locations import Location
    from tagprop.store.snapshot import Snapshot

    if top != "all" and not (top.isdecimal() and int(top)):
        raise InputError(f"--top must be a positive number or 'all', and is {top!r}.")
    if since is not None if kind == "xmp" else dry_run or undo or stem_names:
        raise InputError(
            "--since is for tables, and --dry-run, --undo and --stem-names are for --format xmp."
        )
    settings = Settings.load(config, store=store)
    snapshot = Snapshot.published(settings.require_store())
    count = None if top == "all" else int(top)
    if kind == "xmp":
        from tagprop.export.xmp import SidecarExport

        proposals = (
            None
            if undo
            else exports.checked_proposals(snapshot, count, include_tagged, min_precision, settings)
        )
        _write_sidecars(
            SidecarExport(snapshot, proposals, Location(locate(out)) if out else None, stem_names, dry_run)
        )
        return
    tables = exports.proposal_tables(snapshot, count, include_tagged, since, min_precision, settings)
    write = exports.write_csv if kind == "csv" else exports.write_parquet
    if out == "-" or (out is None and kind == "csv"):
        rows, target = write(tables, sys.stdout.buffer), "standard output"
    else:
        target = locate(out or "proposals.parquet")
        with exports.replacing(Location(target), snapshot) as sink:
            rows = write(tables, sink)
    tell(f"Wrote {rows:,} rows of version {snapshot.manifest.version} to {target}.")
    if not rows and since is None and not (include_tagged or min_precision):
        tell("Every image is a training image. --include-tagged gives the tags that they may lack.")


def _write_sidecars(job: "SidecarExport") -> None:
    counts: Counter[str] = Counter()
    for action, path, reason in job.run():
        counts[action] += 1
        if action == "skip":
            tell(f"Warning: skipped {path}: {reason}")
        elif job.dry_run and action != "unchanged":
            print(safe(f"{action} {path}"))
    words = {
        "create": "created",
        "update": "updated",
        "delete": "deleted",
        "unchanged": "unchanged",
        "skip": "skipped",
    }
    summary = ", ".join(f"{counts[action]:,} {word}" for action, word in words.items())
    tell(f"Dry run. Sidecars would be: {summary}." if job.dry_run else f"Sidecars: {summary}.")
