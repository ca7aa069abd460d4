"""The commands for review: the web page, and the log of decisions."""

import sys
from collections import Counter
from typing import TYPE_CHECKING, Annotated

from typer import Option

from tagprop.errors import InputError
from tagprop.settings import Settings, locate
from tagprop.store.files.locations import Location

from . import options
from .opening import in_collection, open_to_decide
from .output import safe, show_table, tell, tell_what_is_logged

if TYPE_CHECKING:
    from tagprop.query.answers import Answers


def ui(
    images: options.Images = None,
    store: options.Store = None,
    port: Annotated[int | None, Option(metavar="N", help="Default: 8765.")] = None,
    host: Annotated[
        str | None, Option(metavar="ADDRESS", help="Default: loopback. Any other needs TAGPROP_UI_TOKEN.")
    ] = None,
    config: options.Config = None,
) -> None:
    """Serve a web page to search, teach, run and export. With IMAGES, it begins a new store."""
    from tagprop.views.web.commands import Launch
    from tagprop.views.web.server import serve

    tell_what_is_logged()
    settings = Settings.load(config, store=store, ui_port=port, ui_host=host)
    launch = Launch(images and locate(images), config)
    serve(settings, lambda url: print(f"The page is at {url} until you press Ctrl-C.", flush=True), launch)


def decisions(
    store: options.Store = None,
    export: Annotated[
        str | None, Option(metavar="FILE", help="Write the log into one new file, or with - print it.")
    ] = None,
    source: Annotated[
        str | None, Option("--import", metavar="FILE", help="Add the decisions of such a file.")
    ] = None,
    unmatched: Annotated[bool, Option("--unmatched", help="List those whose image is gone.")] = False,
    attach: Annotated[
        tuple[str, str] | None,
        Option(metavar="OLD IMAGE", help="Give an image the unmatched decisions of a path or a hash."),
    ] = None,
    part: Annotated[
        str | None,
        Option(metavar="IMAGE", help="Part an image from another that it was taken for an edit of."),
    ] = None,
    config: options.Config = None,
) -> None:
    """Count, export or import the decisions that were made in review, or say which image they belong to."""
    if unmatched or attach or part:
        if source or export:
            raise InputError("Give --import and --export a command of their own.")
        with open_to_decide(store, config) as answers:
            _match(answers, attach, part, unmatched)
        return
    from tagprop.catalog.decisions.entries import as_lines
    from tagprop.catalog.decisions.importing import read_import
    from tagprop.catalog.decisions.log import DecisionLog
    from tagprop.query.answers import Answers
    from tagprop.query.current import try_keeping_current
    from tagprop.query.review.matching import take_in
    from tagprop.store.root import Store
    from tagprop.store.snapshot import Snapshot

    tell_what_is_logged()
    settings = Settings.load(config, store=store)
    root = Store(Location(settings.require_store()))
    published = root.latest()  # The log outlives the store, so there may be none.
    log = DecisionLog(
        root.location, settings.decisions or (published.settings["decisions"] if published else None)
    )
    if source:
        found, torn = read_import(Location(locate(source)))
        if torn:
            tell(f"Warning: {torn}")
        if published:
            answers = Answers(Snapshot(root, published), settings)
            added, absent = take_in(answers.review, found)
            try_keeping_current(answers)
        else:
            added, absent = log.add(found), 0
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
        target.write(as_lines(entries := log.read()))
        tell(f"Wrote {len(entries):,} entries to {target}.")
    elif not source:
        print(safe(f"The log is in {log.location}."))
        show_table(["Action", "Entries"], Counter(decision.action for decision in log.read()).items())


def _match(answers: "Answers", attach: tuple[str, str] | None, part: str | None, unmatched: bool) -> None:
    from tagprop.query.review import matching

    if part:
        n_others = matching.separate(answers.review, answers.images.id_at(in_collection(answers, part)))
        tell(f"Parted it from {n_others:,} other. Each decision stays with the picture that it was made on.")
    if attach:
        matching.attach(answers.review, attach[0], answers.images.id_at(in_collection(answers, attach[1])))
        tell("Attached. `tagprop undo` takes that back.")
    if unmatched:
        rows = [
            [
                entry["path"],
                "; ".join(entry["accepted"]),
                "; ".join(entry["rejected"]),
                "yes" * entry["done"],
                entry["image"],
            ]
            for entry in matching.unmatched(answers.review)
        ]
        show_table(["Last path", "Accepted", "Rejected", "Done", "Hash"], rows, text_columns=5)
