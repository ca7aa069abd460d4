"""The commands that ask the owner, and those that record what the owner says."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from . import options
from .opening import in_collection, open_to_decide
from .output import show_checks, show_json, show_table, tell

if TYPE_CHECKING:
    from tagprop.catalog.decisions.entries import OwnersAction
    from tagprop.query.answers import Answers

Tag = Annotated[str, Argument(metavar="TAG", help="It may be new.")]
Paths = Annotated[list[str], Argument(metavar="IMAGE...", help="Images of the collection.")]
AsCsv = Annotated[bool, Option("--csv", help="Print a sheet with a column for your answers.")]
Sheet = Annotated[str | None, Option(metavar="FILE", help="Record such a sheet's answers.")]

_STEPS_SHOWN = 20


def accept(tag: Tag, images: Paths, store: options.Store = None, config: options.Config = None) -> None:
    """Give images a tag."""
    with open_to_decide(store, config) as answers:
        _decide(answers, tag, images, "accept")


def reject(tag: Tag, images: Paths, store: options.Store = None, config: options.Config = None) -> None:
    """Say that images do not have a tag."""
    with open_to_decide(store, config) as answers:
        _decide(answers, tag, images, "reject")


def questions(
    tag: Tag,
    store: options.Store = None,
    count: Annotated[int, Option(metavar="N", help="Images to ask about.")] = 12,
    description: Annotated[
        str | None, Option(metavar="TEXT", help="What it looks like. This is kept.")
    ] = None,
    as_csv: AsCsv = False,
    answers: Sheet = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """List the images whose answers would teach a tag most."""
    with open_to_decide(store, config) as opened:
        if description is not None:
            opened.deciding.define(tag, description)
        if answers:
            _record_sheet(opened, answers, config)
    found = opened.teaching(tag, count)
    _show_asked(found["questions"], as_csv, as_json)
    tell("So far {accepted:,} fit and {rejected:,} do not. {statement}".format(**found["progress"]))
    tell("Answer in `tagprop ui`, with `tagprop accept` and `reject`, or with --csv and then --answers.")


def checks(
    store: options.Store = None,
    count: Annotated[int, Option(metavar="N", help="Proposals to ask about.")] = 50,
    as_csv: AsCsv = False,
    answers: Sheet = None,
    accept_above: Annotated[
        float | None, Option(metavar="P", help="Accept, unseen, every proposal that is at least this likely.")
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Draw proposals to check. Your answers set the probabilities, and show how many proposals are right."""
    with open_to_decide(store, config) as opened:
        if answers:
            _record_sheet(opened, answers, config)
            (show_json if as_json else show_checks)(opened.checked_precision())
        if accept_above is not None:
            n_accepted = len(opened.accept_above(accept_above))
            tell(f"Accepted {n_accepted:,} proposals.{' `tagprop undo` takes them back.' * bool(n_accepted)}")
        elif not answers:
            _show_asked(opened.checks(count), as_csv, as_json)
            tell("Answer from the top and pass over none: in `tagprop ui`, or with --csv and then --answers.")


def rename(
    tag: Annotated[str, Argument(metavar="TAG")],
    new_name: Annotated[str, Argument(metavar="NAME", help="If another tag has it, the two become one.")],
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Rename a tag, or merge it into another. Your own files are not changed."""
    with open_to_decide(store, config) as answers:
        is_changed = answers.deciding.rename(tag, new_name)
    tell(
        f"{answers.deciding.steps(1)[0]['summary']} `tagprop undo` takes that back."
        if is_changed
        else "That is its name."
    )


def undo(
    step: Annotated[str | None, Argument(metavar="[STEP]", help="Default: the latest.")] = None,
    store: options.Store = None,
    as_list: Annotated[bool, Option("--list", help="Only show the latest steps.")] = False,
    config: options.Config = None,
) -> None:
    """Take back one step: some decisions that were made together, or a rename."""
    with open_to_decide(store, config) as answers:
        if as_list:
            steps = [list(found.values()) for found in answers.deciding.steps(_STEPS_SHOWN)]
            show_table(["Step", "Time", "What"], steps, 3)
        else:
            tell(f"Undone: {answers.deciding.undo(step)['summary']}")


def _decide(answers: "Answers", tag: str, images: list[str], action: "OwnersAction") -> None:
    is_new = answers.review.current().find(tag) is None
    answers.decide_at([(in_collection(answers, image), tag, action) for image in images])
    [step] = answers.deciding.steps(1)
    tell(f"{step['summary']}{' The tag is new.' * is_new} `tagprop undo` takes that back.")


def _record_sheet(answers: "Answers", file: str, config: Path | None) -> None:
    from tagprop.export.sheet import read_sheet
    from tagprop.settings import Settings, locate
    from tagprop.store.locations import Location

    choices = read_sheet(Location(locate(file)), Settings.load(config).encoding, answers)
    known = set(answers.vocabulary())
    tell(f"Recorded {len(answers.decide_at(choices)):,} answers.")
    if new := [tag for tag in answers.vocabulary() if tag not in known]:
        tell(f"New tags: {', '.join(new)}. If that is a slip, `tagprop undo` takes the sheet back.")


def _show_asked(asked: Sequence[dict[str, Any]], as_csv: bool, as_json: bool) -> None:
    from tagprop.export.sheet import write_sheet

    if as_json:
        show_json(asked)
    elif as_csv:
        write_sheet(asked, sys.stdout.buffer)
    else:
        rows = [[entry["tag"], entry["path"], f"{entry['probability']:.0%}"] for entry in asked]
        show_table(["Is this tag right", "Image", "Probability"], rows, text_columns=2)
