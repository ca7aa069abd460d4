"""The `checks` command."""

import sys
from typing import Annotated

from typer import Option

from . import options
from .output import show_checks, show_json, show_table, tell


def checks(
    store: options.Store = None,
    count: Annotated[int, Option(metavar="N", help="Proposals to ask about.")] = 50,
    as_csv: Annotated[bool, Option("--csv", help="Print a sheet with a column for your answers.")] = False,
    answers: Annotated[
        str | None,
        Option(metavar="FILE", help="Record such a sheet's answers, and show the precision."),
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Draw proposals to check. Your answers set the probabilities, and show how many proposals are right."""
    from tagprop.export.sheet import read_sheet, write_sheet
    from tagprop.query.answers import Answers
    from tagprop.settings import Settings, locate
    from tagprop.store.locations import Location
    from tagprop.store.snapshot import Snapshot

    settings = Settings.load(config, store=store)
    opened = Answers(Snapshot.published(settings.require_store()), settings)
    if answers:
        choices = read_sheet(Location(locate(answers)), settings.encoding, opened)
        tell(f"Recorded {len(opened.decide_at(choices)):,} answers. {opened.probabilities.statement}")
        (show_json if as_json else show_checks)(opened.checked_precision())
        return
    drawn = opened.checks(count)
    if as_json:
        show_json(drawn)
    elif as_csv:
        write_sheet(drawn, sys.stdout.buffer)
    else:
        rows = [[check["tag"], check["path"], f"{check['probability']:.0%}"] for check in drawn]
        show_table(["Is this tag right", "Image", "Probability"], rows, text_columns=2)
    tell(opened.probabilities.statement)
    tell("Answer from the top and pass over none: in `tagprop ui`, or with --csv and then --answers.")
