"""The commands that ask the owner, and those that record what the owner says."""

import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from tagprop.errors import InputError
from tagprop.settings import Settings, locate
from tagprop.store.files.locations import Location

from . import options
from .opening import in_collection, open_to_decide
from .output import line_in_words, safe, show_checks, show_json, show_table, tell

if TYPE_CHECKING:
    from tagprop.catalog.decisions.entries import OwnersAction
    from tagprop.query.answers import Answers

Tag = Annotated[str, Argument(metavar="TAG", help="It may be new.")]
Paths = Annotated[list[str], Argument(metavar="IMAGE...", help="Images of the collection.")]
WholeEvent = Annotated[bool, Option("--event", help="Decide for all the images of their events.")]
AsCsv = Annotated[bool, Option("--csv", help="Print a sheet with a column for your answers.")]
Sheet = Annotated[str | None, Option(metavar="FILE", help="Record such a sheet's answers.")]

_STEPS_SHOWN = 20


def accept(
    tag: Tag,
    images: Paths,
    event: WholeEvent = False,
    box: Annotated[
        str | None, Option(metavar="X0,Y0,X1,Y1", help="Where the tag is, as fractions of the upright image.")
    ] = None,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Give images a tag."""
    if box is not None and (event or images[1:]):
        raise InputError("--box is for one image.")
    with open_to_decide(store, config) as answers:
        _decide(answers, tag, images, "accept", event, None if box is None else box.split(","))


def reject(
    tag: Tag,
    images: Paths,
    event: WholeEvent = False,
    store: options.Store = None,
    config: options.Config = None,
) -> None:
    """Say that images do not have a tag."""
    with open_to_decide(store, config) as answers:
        _decide(answers, tag, images, "reject", event)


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
    if not found["progress"]["settled"]:
        tell("Answer in `tagprop ui`, with `tagprop accept` and `reject`, or with --csv and then --answers.")


def checks(
    store: options.Store = None,
    count: Annotated[int, Option(metavar="N", help="Proposals to ask about.")] = 50,
    as_csv: AsCsv = False,
    answers: Sheet = None,
    accept_above: Annotated[
        float | None,
        Option(
            metavar="P", help="Accept the proposals that are this likely, of tags that your answers back."
        ),
    ] = None,
    preview: Annotated[bool, Option("--preview", help="Only show what --accept-above would do.")] = False,
    tags: Annotated[
        list[str] | None,
        Option("--tag", metavar="TAG", help="Accept only this tag, whatever its answers. May be repeated."),
    ] = None,
    without: Annotated[
        list[str] | None, Option(metavar="TAG", help="Do not accept this tag. May be repeated.")
    ] = None,
    as_json: options.Json = False,
    config: options.Config = None,
) -> None:
    """Draw proposals to check. Your answers set the probabilities, and show how many proposals are right."""
    from tagprop.query import bulk

    if accept_above is None and (preview or tags or without):
        raise InputError("--preview, --tag and --without need --accept-above P.")
    with open_to_decide(store, config) as opened:
        figures: dict[str, Any] = {}
        if answers:
            _record_sheet(opened, answers, config)
            figures = opened.checked_precision()
            if not as_json:
                show_checks(figures)
        if accept_above is not None:
            if preview:
                by_tag = bulk.preview_above(opened, accept_above, tags, without or ())
            else:
                _, by_tag = bulk.accept_above(opened, accept_above, tags, without or ())
            figures["tags"] = by_tag
            if not as_json:
                _show_tags_above(by_tag)
            _tell_what_is_accepted(by_tag, preview)
        if not figures:
            _show_asked(opened.checks(count), as_csv, as_json)
            if line := opened.checked_precision()["line"]:
                tell(line_in_words(line))
            tell("Answer from the top and pass over none: in `tagprop ui`, or with --csv and then --answers.")
        elif as_json:
            show_json(figures)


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


def _decide(
    answers: "Answers",
    tag: str,
    images: list[str],
    action: "OwnersAction",
    for_events: bool,
    box: list[str] | None = None,
) -> None:
    from tagprop.query.review.deciding import describe_step

    is_new = answers.review.current().find(tag) is None
    paths = [in_collection(answers, image) for image in images]
    if for_events:
        step = describe_step(answers.decide_events(list(map(answers.images.id_at, paths)), tag, action))
    else:
        step = describe_step(answers.decide_at([(path, tag, action, box) for path in paths]))
    tell(f"{step['summary']}{' The tag is new.' * is_new} `tagprop undo` takes that back.")


def _record_sheet(answers: "Answers", file: str, config: Path | None) -> None:
    from tagprop.export.sheet import read_sheet

    choices = read_sheet(Location(locate(file)), Settings.load(config).encoding, answers)
    known = set(answers.vocabulary())
    tell(f"Recorded {len(answers.decide_at(choices)):,} answers.")
    if new := [tag for tag in answers.vocabulary() if tag not in known]:
        tell(f"New tags: {', '.join(new)}. If that is a slip, `tagprop undo` takes the sheet back.")


def _show_tags_above(by_tag: Sequence[dict[str, Any]]) -> None:
    """Each tag's count and answers, and below them its sample, with the tags that are left out last."""
    for tag in sorted(by_tag, key=lambda tag: bool(tag["left_out"])):
        heading = f"{tag['tag']} on {tag['count']:,}."
        if tag["left_out"]:
            heading = f"Left out: {heading} {tag['left_out']}"
        elif tag["answers"]:
            heading += f" You accepted it on {tag['right']:,} of {tag['answers']:,} near or above the line."
        print(safe(heading))
        for picture in tag["sample"]:
            print(f"  {picture['probability']:4.0%}  {safe(picture['path'])}")


def _tell_what_is_accepted(by_tag: Sequence[dict[str, Any]], is_preview: bool) -> None:
    n_accepted = sum(tag["count"] for tag in by_tag if not tag["left_out"])
    if is_preview:
        tell(f"Nothing was changed. Without --preview, this accepts {n_accepted:,} proposals.")
    else:
        tell(f"Accepted {n_accepted:,} proposals.{' `tagprop undo` takes them back.' * bool(n_accepted)}")
    if n_left_out := sum(tag["count"] for tag in by_tag if tag["left_out"]):
        tell(f"Left out: {n_left_out:,} proposals. --tag TAG accepts a tag all the same.")


def _show_asked(asked: Sequence[dict[str, Any]], as_csv: bool, as_json: bool) -> None:
    from tagprop.export.sheet import write_sheet

    if as_json:
        show_json(asked)
    elif as_csv:
        write_sheet(asked, sys.stdout.buffer)
    else:
        rows = [[entry["tag"], entry["path"], f"{entry['probability']:.0%}"] for entry in asked]
        show_table(["Is this tag right", "Image", "Probability"], rows, text_columns=2)
