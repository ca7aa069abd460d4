"""The commands for review: the web page, and the log of decisions."""

import sys
from collections import Counter
from typing import Annotated

from typer import Option

from tagprop.errors import InputError

from . import options
from .output import safe, show_table, tell


def ui(
    store: options.Store = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8765.")] = None,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Default: loopback. Any other needs TAGPROP_UI_TOKEN.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Serve a web page to search, see why a tag was proposed, and accept or reject it."""
    from tagprop.settings import Settings
    from tagprop.views.web.server import serve

    settings = Settings.load(config, store=store, ui_port=port, ui_host=host)
    serve(settings, lambda url: print(f"The page is at {url} until you press Ctrl-C.", flush=True))


def decisions(
    store: options.Store = None,
    export: Annotated[
        str | None, Option(metavar="FILE", help="Write the log into one new file, or with - print it.")
    ] = None,
    source: Annotated[
        str | None, Option("--import", metavar="FILE", help="Add the decisions of such a file.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Count, export or import the decisions that were made in review."""
    from tagprop.catalog.decisions.log import DecisionLog, as_lines, read_file
    from tagprop.query.review import Review
    from tagprop.settings import Settings, locate
    from tagprop.store.locations import Location
    from tagprop.store.root import Store
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store)
    root = Store(Location(settings.require_store()))
    published = root.latest()  # The log outlives the store, so there may be none.
    log = DecisionLog(
        root.location, settings.decisions or (published.settings["decisions"] if published else None)
    )
    if source:
        found = read_file(Location(locate(source)))
        added, absent = (
            Review(Snapshot(root, published), settings).take_in(found) if published else (log.add(found), 0)
        )
        tell(f"Added {added:,} of the file's {len(found):,} entries to {log.location}.")
        if absent:
            tell(f"Images that the store lacks, whose decisions wait for them: {absent:,}.")
    elif not published and not log.read():
        raise InputError(f"There is no store at {root.location}, and no decision in {log.location}.")
    if export == "-":
        sys.stdout.buffer.write(as_lines(log.read()))
    elif export:
        target = Location(locate(export))
        if target.exists():
            raise InputError(f"{target} exists, and an export replaces nothing. Give a new name.")
        target.write(as_lines(entries := log.read()), durable=True)
        tell(f"Wrote {len(entries):,} entries to {target}.")
    elif not source:
        print(safe(f"The log is in {log.location}."))
        show_table(["Action", "Entries"], Counter(decision.action for decision in log.read()).items())
