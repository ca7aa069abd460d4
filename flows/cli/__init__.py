"""The `tagprop` command. Each command imports what it needs when it runs, to start at once."""

import sys
from typing import Annotated

import typer

import tagprop
from tagprop.errors import InputError, RunError

from ..environment import collect_garbage_less_often
from . import exporting, faces, keeping, reading, reviewing, running, teaching
from .listing import ListingCommand
from .output import use_utf8_when_redirected

collect_garbage_less_often()  # On import, since that is all that a local worker does with this module.

app = typer.Typer(
    name="tagprop",
    help="Tag a large image collection in its owner's own vocabulary.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for _command in (
    running.demo,
    running.run,
    reading.tags,
    reading.status,
    running.evaluate,
    exporting.export,
    reading.annotate,
    reading.search,
    reading.explain,
    reading.audit,
    reading.duplicates,
    teaching.accept,
    teaching.reject,
    teaching.questions,
    teaching.checks,
    faces.faces,
    teaching.rename,
    teaching.undo,
    reviewing.ui,
    reviewing.decisions,
    running.schedule,
    keeping.health,
    keeping.verify,
    keeping.rollback,
):
    app.command(cls=ListingCommand)(_command)


def _show_version(wanted: bool) -> None:
    if wanted:
        print(tagprop.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    use_utf8_when_redirected()
    try:
        app()
    except (InputError, RunError, OSError) as error:
        print(f"Error: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
